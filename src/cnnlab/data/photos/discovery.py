"""Deciding what gives a folder's labels: a known format, its sheets, or else its names."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath

from cnnlab.data.photos.beside_folders import (
    agreeing_with_folders,
    covers,
    lie_in_one_folder,
    may_outrank_folders,
    with_folders,
)
from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.formats import tiny_imagenet
from cnnlab.data.photos.formats.class_names import name_classes
from cnnlab.data.photos.layout import BY_FOLDER, from_folders, from_paths
from cnnlab.data.photos.manifest import Manifest, NoClasses
from cnnlab.data.photos.sheets.label_column import possible_columns
from cnnlab.data.photos.sheets.labelling import from_sheets, has_labels
from cnnlab.data.photos.sheets.opening import MAYBE_SHEETS, SPREADSHEETS, open_sheets
from cnnlab.data.photos.sheets.sheet import Sheet, best_sheet
from cnnlab.errors import UserError, listing

_PROSE = re.compile(r"readme|licen[cs]e|requirements|changelog|citation", re.IGNORECASE)
_ABOUT_LABELS = re.compile(r"label|class|annot|truth|meta|export|train|val|test", re.IGNORECASE)
_PHOTO_NAME = re.compile(rb"\.(jpe?g|png|tiff?|bmp|webp|dcm)", re.IGNORECASE)


def discover(folder: Folder, column: str | None, pattern: str | None) -> Manifest:
    if pattern is None and (found := tiny_imagenet.read(folder)):
        return found
    sheets, problems = _survey(folder)
    if pattern is not None:
        found = from_paths(folder.photos, pattern)
    else:
        for file, error in problems.items():
            if _may_hold_labels(folder, file):
                instead = f" To use the folders as the classes, say {BY_FOLDER}."
                raise UserError(f"{error}{instead if _class_folders(folder) else ''}")
        try:
            found = _choose(folder, sheets, column)
        except NoClasses as error:
            raise NoClasses(" ".join([*map(str, problems.values()), str(error)])) from error
    for file, problem in problems.items():
        found.note(f"{file} is not used. {problem}")
        found.used.add(file)
    _take_the_rest(found, [sheet for sheet in sheets if sheet.table.file not in found.used])
    return found


def from_typed_sheet(folder: Folder, typed: str | Path, column: str | None) -> Manifest:
    """The sheet that `data.labels` names, or the sheets of that name in several folders."""
    return from_sheets(typed_sheets(folder, typed, "data.labels"), column, set())


def typed_sheets(folder: Folder, typed: str | Path, key: str) -> list[Sheet]:
    """`book.xlsx:final` is one worksheet."""
    match = re.fullmatch(r"(.*\.xls[xm]):(.+)", str(typed), re.IGNORECASE)
    path, worksheet = Path(match[1] if match else typed).expanduser(), match[2] if match else None
    files = [file for file in folder.others if file == path.as_posix()]
    if not files and path.is_file():
        here = [f for f in folder.others if f.endswith(path.name) and folder.file(f).samefile(path)]
        files = here[:1] or [str(path.absolute())]
    files = files or [file for file in folder.others if file.endswith(f"/{path.as_posix()}")]
    if not files:
        raise UserError(f"The label sheet {path.absolute()} does not exist. Check {key}.")
    sheets = [sheet for file in files for sheet in open_sheets(folder, file)]
    if not sheets:
        raise UserError(
            f"{path.name} has no column that names the photos in data.path, which are named like"
            f" {listing(folder.photos, 2)}."
        )
    if chosen := [sheet for sheet in sheets if worksheet in (None, sheet.table.worksheet)]:
        return chosen
    raise UserError(
        f"{path.name} has no visible worksheet '{worksheet}' that names the photos. Choices:"
        f" {listing(sheet.table.worksheet for sheet in sheets)}"
    )


def _survey(folder: Folder) -> tuple[list[Sheet], dict[str, UserError]]:
    """The sheets that name photos, and what is wrong with the others."""
    sheets = list(filter(None, (best_sheet([table], folder) for table in folder.tables)))
    problems = {}
    stems = {PurePosixPath(photo).stem for photo in folder.photos} if folder.others else set()
    for file in folder.others:
        path = PurePosixPath(file)
        is_sheet = path.suffix.lower() in SPREADSHEETS
        is_text = path.suffix.lower() in MAYBE_SHEETS and not _PROSE.search(path.stem)
        # A file named after a photo holds its boxes or its caption.
        if not (is_sheet or is_text) or path.stem in stems or path.stem in folder.index.photos:
            continue
        try:
            opened = open_sheets(folder, file)
        except UserError as error:
            if is_sheet or _may_hold_labels(folder, file):
                problems[file] = error
            continue
        sheets += [s for s in opened if (is_sheet or _is_list(s)) and not _numbers_things(s)]
    return sheets, problems


def _is_list(sheet: Sheet) -> bool:
    """Prose may mention a photo, and a column of bare numbers may be anything."""
    named = [cell for cell, photos in zip(sheet.cells, sheet.matches, strict=True) if photos]
    if all(map(str.isdigit, named)):
        return len(named) > 1 and (sheet.side is not None or bool(possible_columns(sheet)))
    return len(named) > 2 or 2 * len(named) > len(sheet.cells)


def _numbers_things(sheet: Sheet) -> bool:
    """A table of numbers and class names would seem to label 1.jpg and 2.jpg."""
    is_numbered = all(cell.isdigit() for cell in sheet.cells if cell) and bool(sheet.others)
    return is_numbered and all(len(set(sheet.raw[n])) == len(sheet.cells) for n in sheet.others)


def _may_hold_labels(folder: Folder, file: str) -> bool:
    with folder.file(file).open("rb") as stream:
        start = stream.read(100_000).replace(b"\0", b"")
    return bool(_ABOUT_LABELS.search(PurePosixPath(file).stem) or _PHOTO_NAME.search(start))


def _class_folders(folder: Folder) -> Manifest | None:
    try:
        return from_folders(folder.photos)
    except UserError:  # Two levels could be the classes, which a sheet may settle.
        return None


def _choose(folder: Folder, sheets: list[Sheet], column: str | None) -> Manifest:
    usable = [s for s in sheets if not s.table.is_guess and "submission" not in s.name.lower()]
    by_folder = _class_folders(folder) if usable else None
    if by_folder and column is None:
        usable = list(filter(may_outrank_folders, usable))
    certain = [sheet for sheet in usable if has_labels(sheet, column)]
    possible = [sheet for sheet in usable if column is not None or possible_columns(sheet)]
    if by_folder and lie_in_one_folder(certain or possible, by_folder):
        by_folder = None
    if certain:
        has_sides = any(sheet.side for sheet in certain)
        chosen = [sheet for sheet in usable if sheet in certain or (sheet.side and has_sides)]
    elif by_folder and column is None:
        chosen = agreeing_with_folders(possible, by_folder)
    else:
        chosen = possible
        if possible and column is None:
            _refuse_three_readings(folder, possible[0])
    if not chosen:
        return _last_resort(folder, sheets, usable, column)
    chosen.sort(key=lambda sheet: -sum(map(bool, sheet.photos)))
    if not by_folder:
        return from_sheets(chosen, column, set())
    classes = set(by_folder.labels.values())
    found = from_sheets(chosen, column, classes)
    if classes.isdisjoint(found.labels.values()):
        name_classes(found, folder)
    return with_folders(found, by_folder, chosen, column)


def _refuse_three_readings(folder: Folder, sheet: Sheet) -> None:
    """A column that is only guessed does not settle a doubt between levels of folders."""
    try:
        from_folders(folder.photos)
    except UserError as error:
        raise UserError(
            f"{error} For a column of the sheet, say data.labels={sheet.key}"
        ) from error


def _last_resort(
    folder: Folder, sheets: list[Sheet], usable: list[Sheet], column: str | None
) -> Manifest:
    """The paths; or else any sheet with a second column; or else a model's predictions."""
    try:
        return from_paths(folder.photos, None)
    except NoClasses as error:
        if last := [s for s in usable if s.others] or [s for s in sheets if s.table.is_guess]:
            return from_sheets(last, column, set())
        opened = {sheet.table.file for sheet in sheets}
        if unused := [
            f for f in folder.others if f.lower().endswith(SPREADSHEETS) and f not in opened
        ]:
            raise NoClasses(
                f"No column of {listing(unused, 3)} could be read as the photos' names, which are"
                f" like {listing(folder.photos, 2)}, and no folders give their classes. Write"
                " these names in the sheet, or give another with data.labels=FILE."
            ) from error
        raise


def _take_the_rest(found: Manifest, sheets: list[Sheet]) -> None:
    """Sheets that gave no labels may still give sides and subjects. Each gets a note."""
    sided = [sheet for sheet in sheets if sheet.side and not sheet.others]
    listed = Counter(photo for sheet in sided for photo in set(filter(None, sheet.photos)))
    has_sides = bool(found.sides)
    gives_sides = not has_sides and set(listed.values()) == {1}
    idle = []
    for sheet in sheets:
        found.used.add(sheet.table.file)
        if not sheet.table.is_guess:
            found.columns = sheet.by_photo(sheet.others) | found.columns
        if sheet in sided and gives_sides:
            found.sides |= dict.fromkeys(filter(None, sheet.photos), str(sheet.side))
            found.layout += f"; {sheet.side} photos from {sheet.name}"
        elif (
            not has_sides
            and any(sheet.sides)
            and covers(sheet.folder, set(filter(None, sheet.photos)))
        ):
            found.sides |= {p: s for p, s in zip(sheet.photos, sheet.sides, strict=True) if p and s}
            found.sides_from_sheet = True
            found.layout += f"; the split from {sheet.name}"
        else:
            idle.append(sheet)
    if labelled := [s for s in idle if has_labels(s, None) and "submission" not in s.name.lower()]:
        found.note(
            f"The labels in {listing((s.name for s in labelled), 5)} are not used."
            f" data.corrections={labelled[0].folder.file(labelled[0].table.file)} lays a sheet"
            " over these labels."
        )
    if rest := [sheet.name for sheet in idle if sheet not in labelled]:
        found.note(f"No labels are taken from {listing(rest, 5)}.")
