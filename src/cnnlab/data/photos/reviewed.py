"""A review's sheet beside its source: the photos that its rows mean, and those that it brings."""

from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from cnnlab.data.folders import as_folder
from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.sheets.photo_index import PhotoIndex
from cnnlab.data.photos.sheets.review_sheet import Row
from cnnlab.errors import UserError


def is_place_of(folder: str, path: Path) -> bool:
    """Whether a sheet's folder is this one, or has moved here."""
    old = Path(folder)
    return old.resolve() == path.resolve() if old.exists() else old.name == path.name


def without_brought(paths: list[Path], rows: list[Row]) -> tuple[list[Path], list[Row]]:
    """A folder that the sheet brings is no source, even if `data.path` says where it now is."""
    folders = {row.folder for row in rows} - {""}
    places = {old: path for old in folders for path in paths if is_place_of(old, path)}
    if not (own := [path for path in paths if path not in places.values()]):
        return paths, rows
    return own, [_moved(row, places) for row in rows]


def _moved(row: Row, places: dict[str, Path]) -> Row:
    return row._replace(folder=str(places[row.folder])) if row.folder in places else row


class Brought:
    """The files of the photos from other folders. A zip is checked and unpacked once."""

    def __init__(self) -> None:
        self._root_of = cache(lambda folder: as_folder(Path(folder)).absolute())

    def file_of(self, row: Row) -> Path:
        return self._root_of(row.folder) / row.image.partition("/")[2]


def bring(folder: Folder, rows: list[Row]) -> None:
    """Add the photos that were labelled in other folders, and none of their neighbours."""
    brought, files = Brought(), {}
    for row in filter(lambda row: row.folder, rows):
        if Path(row.folder).exists():
            files[row.image] = brought.file_of(row)
        elif row.label:
            raise UserError(
                f"The corrections label photos in {row.folder}, which does not exist. Add its new"
                " place to data.path, or change the sheet's column `folder`."
            )
    found = {photo: str(file) for photo, file in files.items() if file.is_file()}
    folder.photos = list(dict.fromkeys([*folder.photos, *found]))
    folder.elsewhere |= found


def locate(names: Iterable[str], photos: Collection[str]) -> dict[str, str]:
    """The photo of each name that has one. Folders may have been joined or renamed since."""
    names, known = list(names), set(photos)
    found = {name: name for name in names if name in known}
    if lost := [name for name in names if name not in known]:
        first, index = next(iter(photos), "").partition("/")[0], PhotoIndex(list(photos))
        for name in lost:
            matches = [f"{first}/{name}"] if f"{first}/{name}" in known else index.find(name)
            if len(matches) == 1 and matches[0] not in found:
                found[name] = matches[0]
    return found
