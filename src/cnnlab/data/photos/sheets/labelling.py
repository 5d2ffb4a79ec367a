"""From sheets to a manifest."""

from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.sheets.label_column import (
    Labels,
    column_of_classes,
    find_labels,
    is_one_hot,
    labels_in,
    named_columns,
    possible_columns,
)
from cnnlab.data.photos.sheets.meanings import EXCEL_ERROR, read_meanings
from cnnlab.data.photos.sheets.sheet import Sheet
from cnnlab.errors import UserError, listing, plural
from cnnlab.tasks.naming import TAGS

_SIDES = ["train", "val", "test"]


def has_labels(sheet: Sheet, wanted: str | None) -> bool:
    """Whether the sheet says that it holds labels, so that no column has to be guessed."""
    return bool(named_columns(sheet, wanted)) or (wanted is None and is_one_hot(sheet))


def from_sheets(sheets: list[Sheet], wanted: str | None, known: set[str]) -> Manifest:
    """One manifest from sheets that agree, such as one for each side or folder."""
    sheets = sorted(
        sheets, key=lambda s: (not has_labels(s, wanted), s.side not in (None, "train"))
    )
    parts: dict[Sheet, Manifest] = {}
    notes = []
    for sheet in sheets:
        if labels := _labels_beside(sheet, parts, wanted, known):
            parts[sheet] = from_sheet(sheet, labels)
        else:
            notes.append(f"{sheet.name} has no labels, so it gave none.")
    tagged = next((part for part in parts.values() if part.task is TAGS), None)
    if tagged and any(part.task is not TAGS for part in parts.values()):
        # A small sheet need not show by itself that it holds tags.
        sheets[0].folder.tags = tagged.separator or "true"
        return from_sheets(sheets, wanted, known)
    found = _merged(parts)
    found.notes += notes
    found.used.update(sheet.table.file for sheet in sheets)
    names = listing((sheet.name for sheet in parts), 4)
    folder = sheets[0].folder
    for photo in folder.photos:
        if photo in found.labels:
            found.skipped.pop(photo, None)
        else:
            found.skipped.setdefault(photo, f"no label in {names}")
    found.sides = folder.sides | found.sides
    return found


def from_sheet(sheet: Sheet, labels: Labels) -> Manifest:
    sheet.refuse_unclear_rows()
    columns = [n for n in (sheet.folder_column, sheet.image) if n is not None]
    kind = f", {sheet.table.kind}" if sheet.table.kind else ""
    images = " and ".join(map(sheet.title, columns))
    found = Manifest(f"images from {images} and labels from {labels.where} of {sheet.name}{kind}")
    found.sides_from_sheet = any(sheet.sides)
    found.columns = sheet.by_photo(n for n in sheet.others if n not in labels.columns)
    meanings = read_meanings(sheet, labels, sheet.folder.tags)
    found.task, found.separator = meanings.task, meanings.separator
    if meanings.task is TAGS:
        found.layout = found.layout.replace(" and labels from ", " and tags from ", 1)
        found.layout += f", {meanings.how}" if meanings.how else ""
    twice: dict[str, str] = {}
    for name, photo, cell, label, side in zip(
        sheet.cells, sheet.photos, labels.cells, meanings.labels, sheet.sides, strict=True
    ):
        if photo is None:
            if name:
                found.skipped[name] = f"listed in {sheet.name}, but there is no such photo"
            continue
        if side:
            found.sides[photo] = side
        if not label:
            said = f": its cell says {cell}" if cell else ""
            found.skipped[photo] = f"no label in {sheet.name}{said}"
        elif not _same(found.labels.setdefault(photo, label), label):
            twice[photo] = f"{found.labels[photo]} and {label}"
    for photo, both in twice.items():
        del found.labels[photo]
        found.skipped[photo] = f"labelled both {both} in {sheet.name}"
    if twice and sheet.folder.tags == "auto":
        found.note(
            f"{plural(len(twice), 'photo has', 'photos have')} rows with different labels in"
            f" {sheet.name}. If those are tags, say data.tags=true."
        )
    if "NA" in meanings.labels:
        found.note(f"NA in {sheet.name} is read as a class. An empty cell means no label.")
    if errors := sorted(filter(EXCEL_ERROR.fullmatch, set(labels.cells))):
        found.note(f"{sheet.name} has errors for labels ({listing(errors)}), which are no class.")
    return found


def _labels_beside(
    sheet: Sheet, earlier: dict[Sheet, Manifest], wanted: str | None, known: set[str]
) -> Labels | None:
    """A sheet's labels, in the light of the sheets before it. None if it only lists photos."""
    if has_labels(sheet, wanted):
        return find_labels(sheet, wanted)
    classes = known.union(*(part.classes() for part in earlier.values()))
    extras = {header for part in earlier.values() for header in part.columns}
    if (earlier or wanted is None) and (n := column_of_classes(sheet, classes, extras)) is not None:
        return labels_in(sheet, n)
    if not earlier:
        return find_labels(sheet, wanted)
    # Kaggle's test sheets have the training sheet's columns, but for the label.
    if all(sheet.header[n] in extras for n in possible_columns(sheet)):
        return None
    return find_labels(sheet, wanted)


def _merged(parts: dict[Sheet, Manifest]) -> Manifest:
    sheets = list(parts)
    first = next(iter(parts.values()))
    found = Manifest(_layout(parts), task=first.task, separator=first.separator)
    source: dict[str, Sheet] = {}
    crossing = set()
    for sheet, part in parts.items():
        for photo, label in part.labels.items():
            if not _same(found.labels.setdefault(photo, label), label):
                raise UserError(
                    f"{photo} is {found.labels[photo]} in {source[photo].name} and {label} in"
                    f" {sheet.name}. Say which sheet holds the labels: data.labels= one of"
                    f" {listing(each.key for each in sheets)}."
                )
            source.setdefault(photo, sheet)
            # One sheet called test.csv is all the data there is, and no side.
            if side := part.sides.get(photo) or (sheet.side if len(parts) > 1 else None):
                if found.sides.setdefault(photo, side) != side:
                    crossing.add(photo)
                found.sides[photo] = max(found.sides[photo], side, key=_SIDES.index)
        found.add_columns(part.columns)
        found.skipped = part.skipped | found.skipped
        found.notes += part.notes
        found.sides_from_sheet |= part.sides_from_sheet
    if crossing and all(side != "train" for side in found.sides.values()):
        raise UserError(
            f"{listing((s.name for s in sheets), 6)} put the same photos on different sides. Say"
            f" which sheet to use: data.labels= one of {listing(s.key for s in sheets)}."
        )
    if crossing:
        found.note(
            f"{plural(len(crossing), 'photo is', 'photos are')} listed for two sides, and not"
            f" trained on: {listing(sorted(crossing), 3)}."
        )
    return found


def _layout(parts: dict[Sheet, Manifest]) -> str:
    """The sheets that are read alike are named together."""
    alike: dict[tuple[str, str], list[str]] = {}
    for sheet, part in parts.items():
        before, _, after = part.layout.rpartition(f" of {sheet.name}")
        alike.setdefault((before, after), []).append(sheet.name)
    return "; ".join(f"{a} of {listing(names, 4)}{b}" for (a, b), names in alike.items())


def _same(one: str, other: str) -> bool:
    return one == other or (len(one) > 2 and one.casefold() == other.casefold())
