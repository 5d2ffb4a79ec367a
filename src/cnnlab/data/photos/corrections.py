"""A sheet of changes, laid over the labels that the source gave."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from cnnlab.data.photos.discovery import typed_sheets
from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.reviewed import bring, locate
from cnnlab.data.photos.sheets.cells import tidy
from cnnlab.data.photos.sheets.label_column import find_labels
from cnnlab.data.photos.sheets.meanings import read_meanings
from cnnlab.data.photos.sheets.opening import read_tables
from cnnlab.data.photos.sheets.review_sheet import OWN_SHEET, REPLACED, Row, is_review_sheet
from cnnlab.data.photos.sheets.sheet import Sheet
from cnnlab.errors import UserError, listing, plural
from cnnlab.tasks.naming import TAGS
from cnnlab.tasks.tags import BETWEEN

_LEAVE_OUT = ("left out", "leave out", "skip", "exclude", "drop", "delete", "remove", "ignore", "-")


def set_aside(folder: Folder, fixes: Path, reviewed: list[Row]) -> list[str]:
    """Corrections that are kept among the photos are not one of the source's sheets."""
    replaced, aside = {row.image for row in reviewed if row.decision == REPLACED}, []
    for name in list(folder.others):
        is_namesake = name.endswith(fixes.name) and fixes.is_file()
        if name in replaced or (is_namesake and folder.file(name).samefile(fixes)):
            aside.append(name)
            folder.others.remove(name)
        elif name.endswith(".csv") and is_review_sheet(folder.file(name)):
            folder.notes.append(f"{name} is from a review, and counts only as data.corrections.")
            folder.others.remove(name)
    return aside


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


def correct_by_review(found: Manifest, folder: Folder, rows: list[Row], name: str) -> None:
    """Its sides are an earlier run's, and so no supplied split: folds still take every photo."""
    rows = [row for row in rows if row.decision != REPLACED]
    photos = locate((row.image for row in rows if not row.folder), folder.photos)
    bring(folder, rows)
    photos |= {row.image: row.image for row in rows if row.folder and row.image in folder.elsewhere}
    placed = {photos[row.image]: row for row in rows if row.image in photos}
    changes = {photo: row.label for photo, row in placed.items() if row.label != row.was}
    lost = [row.image for row in rows if row.label != row.was and row.image not in photos]
    _change(found, changes, lost, name)
    found.corrected = {p: row for p, row in placed.items() if row.decision or p in changes}
    found.sides |= {p: row.split for p, row in placed.items() if row.supplied and row.split}
    _pin(found, {photo: row.split for photo, row in placed.items() if row.split}, name)


def _lay_over(found: Manifest, sheet: Sheet) -> None:
    sheet.refuse_unclear_rows()
    lost = [cell for cell, p in zip(sheet.cells, sheet.photos, strict=True) if cell and not p]
    _change(found, _changes(sheet, found), lost, sheet.name)
    sides = {p: side for p, side in zip(sheet.photos, sheet.sides, strict=True) if p and side}
    if sides and sides.keys() >= found.labels.keys():  # A side for every photo is a supplied split.
        found.sides |= sides
        found.sides_from_sheet = True
        found.note(f"{sheet.name} gives the side of every photo.")
    else:
        _pin(found, sides, sheet.name)


def _change(found: Manifest, changes: dict[str, str], lost: list[str], name: str) -> None:
    classes = found.classes()
    counts: Counter[str] = Counter()
    for photo, label in changes.items():
        if label != (was := found.labels.get(photo, "")):
            found.corrected.setdefault(photo, Row(photo, label, was, OWN_SHEET))
        if not label:
            counts["left out"] += found.labels.pop(photo, None) is not None
            found.skipped[photo] = f"left out by {name}"
        elif label != was:
            counts["given another label" if was else "newly labelled"] += 1
            found.labels[photo] = label
            found.skipped.pop(photo, None)
    found.layout += f", corrected by {name}"
    done = listing(f"{plural(n, 'photo')} {what}" for what, n in counts.items() if n)
    found.note(f"Corrections from {name}: {done or 'no label changed'}.")
    known = {each.casefold() for each in classes}
    if classes and (new := {c for c in found.classes() if c.casefold() not in known}):
        found.note(f"{name} brings classes that the source lacks: {listing(sorted(new), 8)}.")
    if lost:
        reason = f"listed in {name}, but there is no such photo"
        found.skipped = dict.fromkeys(lost, reason) | found.skipped
        found.note(f"{plural(len(lost), 'row')} of {name} matched no photo: {listing(lost, 3)}.")


def _pin(found: Manifest, sides: dict[str, str], name: str) -> None:
    if pins := {photo: side for photo, side in sides.items() if photo in found.labels}:
        supplied = {"train", *(found.sides.get(photo) for photo in found.labels)}
        found.sides |= {p: side if side in supplied else "train" for p, side in pins.items()}
        found.pins |= pins
        rest = " The rest are split as usual." if len(pins) < len(found.labels) else ""
        found.note(f"{name} gives the side of {plural(len(pins), 'photo')}.{rest}")


def _changes(sheet: Sheet, found: Manifest) -> dict[str, str]:
    """The new label of each photo. It is empty for one that is left out."""
    if not sheet.others and any(sheet.sides):
        return {}
    labels = find_labels(sheet, None)
    setting = "false" if found.labels else sheet.folder.tags
    if found.task is TAGS:  # They may be written as in the source, or as in a run's own sheets.
        setting = found.separator + BETWEEN if found.separator else "true"
    meanings = read_meanings(sheet, replace(labels, is_typed=True), setting, is_final=True)
    if meanings.task is TAGS:
        found.as_tags()
    known = set(found.labels.values())
    spelled = {tidy(name): name for name in known} | {name: name for name in known}
    changes: dict[str, str] = {}
    for photo, cell, meant in zip(sheet.photos, labels.cells, meanings.labels, strict=True):
        label = spelled.get(cell) or ("" if cell.lower() in _LEAVE_OUT else meant)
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
