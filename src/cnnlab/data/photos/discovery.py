"""Deciding whether a folder's labels are in its names or in a sheet, and in which."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from cnnlab.data.photos.layout import class_folders, from_paths, side_folders
from cnnlab.data.photos.listing import SHEET_SUFFIXES, Listing
from cnnlab.data.photos.manifest import Manifest, side_named
from cnnlab.data.photos.sheet import columns_by_photo, from_sheet, survey
from cnnlab.errors import UserError, listing


def find_labels(
    root: Path, files: Listing, labels: str | Path | None, column: str | None, pattern: str | None
) -> Manifest:
    if labels is not None and pattern is not None:
        raise UserError("Give data.labels or data.pattern, not both.")
    sheets = [] if pattern is not None else _sheets(root, files, labels)
    if len(sheets) > 1:
        found = _from_a_sheet_for_each_side(root, sheets, files.photos, column)
    elif sheets:
        found = from_sheet(root / sheets[0], files.photos, column)
    else:
        found = from_paths(files.photos, pattern)
        for sheet in [file for file in files.others if file.lower().endswith(SHEET_SUFFIXES)][:5]:
            with suppress(UserError):  # It names no photos.
                _add_columns(found, columns_by_photo(root / sheet, files.photos))
    found.skipped |= {file: "not an image" for file in files.others if file not in sheets}
    return found


def _sheets(root: Path, files: Listing, labels: str | Path | None) -> list[str]:
    if labels is not None:
        typed = Path(labels).expanduser()
        if typed.as_posix() in files.others:
            return [typed.as_posix()]
        inside = [file for file in files.others if file.endswith(f"/{typed.as_posix()}")]
        return inside if inside and not typed.exists() else [str(typed.absolute())]
    sheets = [file for file in files.others if file.lower().endswith(SHEET_SUFFIXES)]
    sheets = [file for file in sheets if "submission" not in file.lower()]
    folders = class_folders(files.photos)
    if len(folders) < 2:
        return [sheet for sheet in sheets if survey(root / sheet, files.photos)[0]]
    for sheet in sheets[:5]:
        named, cells = survey(root / sheet, files.photos)
        text = "\n".join(cells).casefold()
        if 2 * named > len(files.photos) and not any(name.casefold() in text for name in folders):
            raise UserError(
                f"The classes could be the folders {listing(sorted(folders), 4)}, or a column of"
                f" {sheet}. Say which: data.labels={sheet} for the sheet, or"
                " data.pattern='([^/]+)/[^/]+$' for the folders."
            )
    return []


def _from_a_sheet_for_each_side(
    root: Path, sheets: list[str], photos: list[str], column: str | None
) -> Manifest:
    by_side = {_side_of(sheet): sheet for sheet in sheets}
    if None in by_side or "train" not in by_side or len(by_side) < len(sheets):
        raise UserError(f"Say which sheet holds the labels: data.labels= one of {listing(sheets)}.")
    folder_sides = side_folders(photos)[0]
    found = Manifest(f"labels from {listing(sheets)}")
    for side, sheet in by_side.items():
        own = [photo for photo in photos if folder_sides.get(photo.rpartition("/")[0]) == side]
        try:
            part = from_sheet(root / sheet, own or photos, column)
        except UserError:
            if side != "test":  # Kaggle's test sheets list the photos without their labels.
                raise
            continue
        found.labels |= part.labels
        _add_columns(found, part.columns)
        found.sides |= dict.fromkeys(part.labels, str(side))
        found.skipped = part.skipped | found.skipped
    unlabelled = dict.fromkeys(photos, f"no label in {listing(sheets)}")
    found.skipped = {
        f: why for f, why in (unlabelled | found.skipped).items() if f not in found.labels
    }
    return found


def _add_columns(found: Manifest, columns: dict[str, dict[str, str]]) -> None:
    for header, cells in columns.items():
        found.columns.setdefault(header, {}).update(cells)


def _side_of(sheet: str) -> str | None:
    path = PurePosixPath(sheet)
    words = [path.stem, *path.stem.split("_"), *reversed(path.parent.parts)]
    return next(filter(None, map(side_named, words)), None)
