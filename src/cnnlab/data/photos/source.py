"""From what the user typed to a manifest."""

import re
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cnnlab.data.folders import as_folder, zip_name_encoding
from cnnlab.data.photos.companions import find_companions
from cnnlab.data.photos.corrections import correct, correct_by_review, set_aside
from cnnlab.data.photos.discovery import discover, from_typed_sheet
from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.formats.class_names import name_classes
from cnnlab.data.photos.formats.hugging_face import unpack_shards
from cnnlab.data.photos.layout import from_known_classes, from_one_folder
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.photos.manifest import Manifest, NoClasses
from cnnlab.data.photos.reviewed import without_brought
from cnnlab.data.photos.several import add_part, join_folders, short_names
from cnnlab.data.photos.sheets.opening import SPREADSHEETS
from cnnlab.data.photos.sheets.review_sheet import is_review_sheet, read_review_sheet
from cnnlab.data.text import codec_name
from cnnlab.errors import UserError, listing, plural

MAX_CLASSES = 5_000
_LIST = re.compile(r"(label|annotation|export)[^/]*\.(json|txt|xml)$", re.IGNORECASE)
# Code page 437's lines, blocks and signs, which is what other code pages' letters look like in it.
_GARBLED = re.compile(r"[\u0391-\u03c9\u2190-\u25ff]")


@dataclass(frozen=True)
class Source:
    """The keys under `data` that say where the photos and their labels are."""

    paths: list[Path]
    labels: str | Path | None = None
    label_column: str | None = None
    pattern: str | None = None
    encoding: str = "utf-8"
    corrections: str | Path | None = None
    tags: str = "auto"


def read_source(source: Source) -> Manifest:
    if source.labels is not None and source.pattern is not None:
        raise UserError("Give data.labels or data.pattern, not both.")
    if not source.paths:
        raise UserError("Say where the photos are: data.path=FOLDER, or a zip of it.")
    if source.labels is not None and is_review_sheet(Path(source.labels)):
        raise UserError(f"{source.labels} comes from a review. Give it as data.corrections.")
    fixes = Path(source.corrections or "").expanduser()
    reviewed = read_review_sheet(fixes) if is_review_sheet(fixes) else []
    paths, reviewed = without_brought(source.paths, reviewed)
    folders = dict(zip(short_names(paths), (_open(path, source) for path in paths), strict=True))
    aside = [file for each in folders.values() for file in set_aside(each, fixes, reviewed)]
    if len(folders) > 1:
        folder = join_folders(folders)
        found = _read_several(folders, folder, source)
    else:
        (folder,) = folders.values()
        found = _read_one(folder, source)
    if source.tags not in ("auto", "false"):
        found.as_tags()
    if reviewed:
        correct_by_review(found, folder, reviewed, fixes.name)
    elif source.corrections is not None:
        correct(found, folder, source.corrections)
    found.correction_sheets = aside
    found.unify_spellings()
    _account_for_the_rest(found, folder)
    for path in source.paths:
        _check_zip_names(found, path, source.encoding)
    if (count := len(found.classes())) > MAX_CLASSES:
        raise UserError(f"Found {count:,} classes ({found.layout}); the limit is {MAX_CLASSES:,}.")
    return found


def _open(path: Path, source: Source) -> Folder:
    codec_name(source.encoding)
    if path.suffix.lower() == ".parquet" and path.is_file():
        folder = Folder(path.parent, [], [path.name])
    else:
        root = as_folder(path, source.encoding)
        files = list_folder(root)
        folder = Folder(root, files.photos, files.others, files.skipped)
    folder.encoding, folder.tags = source.encoding, source.tags
    if companions := find_companions(folder.root, folder.photos):
        folder.photos = [photo for photo in folder.photos if photo not in companions]
        folder.skipped |= companions
        roles = Counter(reason.split()[1] for reason in companions.values())
        counted = " and ".join(plural(count, role) for role, count in roles.items())
        folder.notes.append(f"Left out {counted} of other photos, such as {min(companions)}.")
    unpack_shards(folder)
    if not folder.photos:
        raise UserError(f"There are no photos in {path}.")
    return folder


def _read_one(folder: Folder, source: Source) -> Manifest:
    if source.labels is not None:
        return _from_typed_sheet(folder, source)
    try:
        return _tidied(discover(folder, source.label_column, source.pattern), folder)
    except NoClasses:
        if source.corrections is None:
            raise
    return _unlabelled(folder)


def _read_several(folders: dict[str, Folder], joined: Folder, source: Source) -> Manifest:
    """Each folder in its own layout, unless `data.labels` speaks of its photos."""
    found = Manifest("")
    if source.labels is not None:
        found = _tidied(from_typed_sheet(joined, source.labels, source.label_column), joined)
    in_sheet = {photo.partition("/")[0] for photo in found.labels}
    column = None if source.labels is not None else source.label_column
    parts: dict[str, Manifest | UserError] = {}
    for name, folder in folders.items():
        try:
            if name not in in_sheet:
                parts[name] = _tidied(discover(folder, column, source.pattern), folder)
        except NoClasses as error:
            parts[name] = error
        except UserError as error:
            raise UserError(f"In {name}: {error}") from error
    for name, part in parts.items():
        others = [p for n, p in parts.items() if n != name and isinstance(p, Manifest)]
        known = {label for other in (found, *others) for label in other.labels.values()}
        photos = folders[name].photos
        if isinstance(part, UserError) or "file names" in part.layout:
            is_lost = isinstance(part, UserError) or known.isdisjoint(part.labels.values())
            part = (from_known_classes(photos, known, name) if is_lost else None) or part
        if isinstance(part, UserError):
            part = from_one_folder(photos) or part
        if isinstance(part, UserError):
            if source.corrections is None:
                raise UserError(f"In {name}: {part}") from part
            part = _unlabelled(folders[name])
        add_part(found, name, part, list(folders))
    if source.labels is not None:
        _note_photos_without_a_row(found, source.labels)
    return found


def _from_typed_sheet(folder: Folder, source: Source) -> Manifest:
    assert source.labels is not None
    found = _tidied(from_typed_sheet(folder, source.labels, source.label_column), folder)
    _note_photos_without_a_row(found, source.labels)
    return found


def _note_photos_without_a_row(found: Manifest, sheet: str | Path) -> None:
    """A sheet of corrections, or last week's, would otherwise drop the rest without a word."""
    lacking = [file for file, why in found.skipped.items() if why.startswith("no label in")]
    classes = {name.casefold() for name in found.labels.values()}
    if any(classes.intersection(photo.casefold().split("/")[:-1]) for photo in lacking):
        found.note(
            f"{plural(len(lacking), 'photo is', 'photos are')} left out, with no label in"
            f" {Path(sheet).name}, though some lie in class folders. To keep those and lay the"
            f" sheet over them, say data.corrections={sheet} in place of data.labels."
        )
    elif lacking:
        found.note(
            f"{plural(len(lacking), 'photo is', 'photos are')} left out, with no label in"
            f" {Path(sheet).name}."
        )


def _tidied(found: Manifest, folder: Folder) -> Manifest:
    name_classes(found, folder)
    found.unify_spellings()
    found.drop_unlabelled_test_set()
    return found


def _unlabelled(folder: Folder) -> Manifest:
    skipped = dict.fromkeys(folder.photos, "no label in the corrections")
    return Manifest("photos without labels", sides=dict(folder.sides), skipped=skipped)


def _account_for_the_rest(found: Manifest, folder: Folder) -> None:
    found.root = folder.root
    found.elsewhere = {p: folder.elsewhere[p] for p in folder.photos if p in folder.elsewhere}
    found.sides = {photo: side for photo, side in found.sides.items() if photo in found.labels}
    found.notes = folder.notes + found.notes
    unused = [file for file in folder.others if file not in found.used]
    found.skipped |= dict.fromkeys(unused, "not an image") | folder.skipped
    found.skipped = {file: why for file, why in found.skipped.items() if file not in found.labels}
    if sheets := [f for f in unused if f.lower().endswith(SPREADSHEETS) or _LIST.search(f)]:
        found.skipped |= dict.fromkeys(sheets, "not used for labels")
        found.note(f"No labels are taken from {listing(sheets, 5)}.")


def _check_zip_names(found: Manifest, path: Path, encoding: str) -> None:
    """A zip does not say which code page its names are in, so say which one was taken."""
    if path.is_dir() or not zipfile.is_zipfile(path):
        return
    if (names_in := zip_name_encoding(path, encoding)) == "utf-8":
        return
    advice = (
        "name their code page: data.encoding=gbk (Chinese), cp932 (Japanese), cp949 (Korean),"
        " cp866 (Cyrillic) or cp850 (Western Europe)."
    )
    garbled = sorted({c for p, c in found.labels.items() if c in p and _GARBLED.search(c)})
    if garbled and names_in != encoding:
        raise UserError(
            f"The names in {path.name} are not UTF-8, and come out as {listing(garbled, 3)}. Unpack"
            f" it and give the folder, or {advice}"
        )
    found.note(f"The names in {path.name} were read as {names_in}. If they look wrong, {advice}")
