"""A sheet of changes, laid over the labels that the source gave."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from cnnlab.data.photos.discovery import typed_sheets
from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.sheets.cells import tidy
from cnnlab.data.photos.sheets.label_column import find_labels
from cnnlab.data.photos.sheets.labelling import label_of_cells
from cnnlab.data.photos.sheets.opening import read_tables
from cnnlab.data.photos.sheets.sheet import Sheet
from cnnlab.errors import UserError, listing, plural

_LEAVE_OUT = ("left out", "leave out", "skip", "exclude", "drop", "delete", "remove", "ignore", "-")


def correct(found: Manifest, folder: Folder, typed: str | Path) -> None:
    file = Path(typed).expanduser().absolute()
    tables = read_tables(folder, str(file)) if file.is_file() else []
    if tables and all(
        each[0].header[:1] == ["image"] and len(each[0].rows) == 1 for each in tables
    ):
        found.note(f"{file.name} has no corrections yet.")
        return
    for sheet in typed_sheets(folder, typed, "data.corrections"):
        _lay_over(found, sheet)


def _lay_over(found: Manifest, sheet: Sheet) -> None:
    sheet.refuse_unclear_rows()
    classes = set(found.labels.values())
    counts: Counter[str] = Counter()
    for photo, label in _changes(sheet, classes).items():
        if not label:
            counts["left out"] += found.labels.pop(photo, None) is not None
            found.skipped[photo] = f"left out by {sheet.name}"
        elif found.labels.get(photo) != label:
            counts["given another label" if photo in found.labels else "newly labelled"] += 1
            found.labels[photo] = label
            found.skipped.pop(photo, None)
    found.layout += f", corrected by {sheet.name}"
    done = listing(f"{plural(n, 'photo')} {what}" for what, n in counts.items() if n)
    found.note(f"Corrections from {sheet.name}: {done or 'no label changed'}.")
    known = {name.casefold() for name in classes}
    if classes and (new := {c for c in found.labels.values() if c.casefold() not in known}):
        found.note(f"{sheet.name} brings classes that the source lacks: {listing(sorted(new), 8)}.")
    if lost := [cell for cell, p in zip(sheet.cells, sheet.photos, strict=True) if cell and not p]:
        reason = f"listed in {sheet.name}, but there is no such photo"
        found.skipped = dict.fromkeys(lost, reason) | found.skipped
        found.note(
            f"{plural(len(lost), 'row')} of {sheet.name} matched no photo: {listing(lost, 3)}."
        )
    if sides := {p: side for p, side in zip(sheet.photos, sheet.sides, strict=True) if p and side}:
        _place(found, sides, sheet.name)


def _place(found: Manifest, sides: dict[str, str], name: str) -> None:
    """A side for every photo is a supplied split. Fewer only pin their own photos."""
    if sides.keys() >= found.labels.keys():
        found.sides |= sides
        found.sides_from_sheet = True
        found.note(f"{name} gives the side of every photo.")
    elif pins := {photo: side for photo, side in sides.items() if photo in found.labels}:
        supplied = {"train", *found.sides.values()}
        found.sides |= {p: side if side in supplied else "train" for p, side in pins.items()}
        found.pins |= pins
        found.note(
            f"{name} gives the side of {plural(len(pins), 'photo')}. The rest are split as usual."
        )


def _changes(sheet: Sheet, classes: set[str]) -> dict[str, str]:
    """The new label of each photo. It is empty for one that is left out."""
    if not sheet.others and any(sheet.sides):
        return {}
    labels = find_labels(sheet, None)
    means = label_of_cells(sheet, replace(labels, is_typed=True))
    spelled = {tidy(name): name for name in classes} | {name: name for name in classes}
    changes: dict[str, str] = {}
    for photo, cell in zip(sheet.photos, labels.cells, strict=True):
        label = spelled.get(cell) or ("" if cell.lower() in _LEAVE_OUT else means[cell])
        if photo is None or (
            sheet.table.is_guess and not label
        ):  # An unsure model changes nothing.
            continue
        if changes.setdefault(photo, label) != label:
            raise UserError(
                f"{sheet.name} has two rows for {photo}: '{changes[photo]}' and '{label}'."
                " Keep one."
            )
    return changes
