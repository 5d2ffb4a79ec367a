"""Weighing sheets against the class folders that they lie beside."""

import re

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.layout import BY_FOLDER
from cnnlab.data.photos.manifest import Manifest, column_key
from cnnlab.data.photos.sheets.label_column import column_of_classes, possible_columns
from cnnlab.data.photos.sheets.labelling import has_labels
from cnnlab.data.photos.sheets.opening import SPREADSHEETS
from cnnlab.data.photos.sheets.sheet import Sheet
from cnnlab.errors import UserError, listing, plural

# Beside class folders, these describe the photos, and are no rival classes.
_ATTRIBUTE = re.compile(
    r"(\w+_)?(age|sex|gender|site|location|view|device|source|size|format|year|group|id|blurry)"
)


def may_outrank_folders(sheet: Sheet) -> bool:
    if not sheet.matches_by_chance:
        return True
    if sheet.has_header:
        return has_labels(sheet, None)
    return sheet.side is not None or sheet.table.file.lower().endswith(SPREADSHEETS)


def lie_in_one_folder(sheets: list[Sheet], folders: Manifest) -> bool:
    """In a repository, one folder holds the sheets' photos, and the others hold figures."""
    named = {photo for sheet in sheets for photo in sheet.photos if photo}
    is_one = len(set(map(folders.labels.get, named))) == 1
    return is_one and len(named) > 0.9 * len(folders.labels)


def agreeing_with_folders(sheets: list[Sheet], folders: Manifest) -> list[Sheet]:
    """The sheets with a column of the folders' classes. A rival to the folders gets a question."""
    classes = set(folders.labels.values())
    agreeing = [s for s in sheets if column_of_classes(s, classes, set()) is not None]
    for sheet in [] if agreeing else filter(_has_more_than_attributes, sheets):
        if covers(sheet.folder, set(filter(None, sheet.photos))) and not _repeats(sheet, folders):
            raise _sheet_or_folders(sheet, classes)
    return agreeing


def with_folders(
    found: Manifest, folders: Manifest, sheets: list[Sheet], column: str | None
) -> Manifest:
    """Sheets beside class folders outrank them, complete them, or are too few rows to count."""
    sheet = sheets[0]
    if found.task is not folders.task and covers(sheet.folder, set(found.labels)):
        return found  # A folder cannot say that a photo has several tags.
    found.share_task_with(folders)
    both = [photo for photo in found.labels if photo in folders.labels]
    pairs = {(found.labels[photo], folders.labels[photo]) for photo in both}
    classes = {name.casefold() for name in folders.labels.values()}
    names = {name.casefold() for name in found.labels.values()}
    folder_of = dict(pairs)
    is_code = all(map(str.isdigit, names)) and not names <= classes and column is None
    if is_code and len(pairs) == len(folder_of) == len(set(folder_of.values())) == len(names) > 1:
        found.labels = {photo: folder_of[label] for photo, label in found.labels.items()}
        found.layout += ", with class names from the folders"
    elif 2 * len(names & classes) < min(len(names), len(classes)) or not names & classes:
        if covers(sheet.folder, set(found.labels)) or column is not None:
            found.note(
                f"The folders {listing(sorted(set(folders.labels.values())), 4)} are not the"
                f" classes, as {sheet.name} gives them. For the folders, say {BY_FOLDER}."
            )
            return found
        raise _sheet_or_folders(sheet, set(folders.labels.values()))
    elif both and not covers(sheet.folder, set(found.labels)) and column is None:
        return folders
    if changed := [p for p in both if found.labels[p].casefold() != folders.labels[p].casefold()]:
        found.note(
            f"For {plural(len(changed), 'photo')} the sheet's label is used, and is not the"
            f" folder's name: {listing(changed, 3)}."
        )
    listed = {photo for each in sheets for photo in each.photos}
    rest = {p: c for p, c in folders.labels.items() if p not in found.labels and p not in listed}
    if rest:
        found.labels |= rest
        found.skipped = {file: why for file, why in found.skipped.items() if file not in rest}
        found.layout += f"; class folders for {plural(len(rest), 'other photo')}"
    return found


def covers(folder: Folder, photos: set[str]) -> bool:
    return 2 * len(photos) > sum(folder.sides.get(photo) != "test" for photo in folder.photos)


def _has_more_than_attributes(sheet: Sheet) -> bool:
    keys = (column_key(sheet.header[n]) for n in possible_columns(sheet))
    return not all(map(_ATTRIBUTE.fullmatch, keys))


def _repeats(sheet: Sheet, folders: Manifest) -> bool:
    """Whether a column says what the folders say, in other words."""
    classes = [folders.labels.get(photo or "") for photo in sheet.photos]
    for n in sheet.others:
        pairs = {pair for pair in zip(sheet.column(n), classes, strict=True) if pair[1]}
        if len(pairs) == len(dict(pairs)) == len({name for _, name in pairs}) > 1:
            return True
    return False


def _sheet_or_folders(sheet: Sheet, folders: set[str]) -> UserError:
    return UserError(
        f"The classes could be the folders {listing(sorted(folders), 4)}, or a column of"
        f" {sheet.name}. Say which: data.labels={sheet.table.file} for the sheet, or {BY_FOLDER}"
        " for the folders."
    )
