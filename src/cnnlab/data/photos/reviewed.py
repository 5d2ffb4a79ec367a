"""A review's sheet beside its source: the photos that its rows mean, and those that it brings."""

from collections.abc import Collection, Iterable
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
    return own, [
        r._replace(folder=str(places[r.folder])) if r.folder in places else r for r in rows
    ]


def brought_files(rows: Iterable[Row]) -> dict[str, Path]:
    rows = [row for row in rows if row.folder]
    folders = {row.folder for row in rows if Path(row.folder).exists()}
    roots = {folder: as_folder(Path(folder)).absolute() for folder in folders}
    return {
        row.image: roots.get(row.folder, Path(row.folder)) / row.image.partition("/")[2]
        for row in rows
    }


def bring(folder: Folder, rows: list[Row]) -> None:
    """Add the photos that were labelled in other folders, and none of their neighbours."""
    for place in {row.folder for row in rows if row.folder and row.label}:
        if not Path(place).exists():
            raise UserError(
                f"The corrections label photos in {place}, which does not exist. Add its new place"
                " to data.path, or change the sheet's column `folder`."
            )
    files = {photo: str(file) for photo, file in brought_files(rows).items() if file.is_file()}
    folder.photos = list(dict.fromkeys([*folder.photos, *files]))
    folder.elsewhere |= files


def locate(names: Iterable[str], photos: Collection[str]) -> dict[str, str]:
    """The photo of each name that has one. Folders may have been joined or renamed since."""
    names, known = list(names), set(photos)
    found = {name: name for name in names if name in known}
    if lost := [name for name in names if name not in known]:
        first = next(iter(photos)).partition("/")[0]
        index = PhotoIndex([photo for photo in photos if photo not in found])
        for name in lost:
            matches = [f"{first}/{name}"] if f"{first}/{name}" in index.photos else index.find(name)
            if len(matches) == 1:
                found[name] = matches[0]
    return found
