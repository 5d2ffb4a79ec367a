"""Label sheets, as Excel, pandas and Kaggle write them."""

import re
import unicodedata
from collections import defaultdict
from itertools import compress
from pathlib import Path

from cnnlab.data.photos.cells import Table, readings
from cnnlab.data.photos.layout import side_folders
from cnnlab.data.photos.manifest import Manifest, column_key, side_named
from cnnlab.data.photos.subjects import names_subjects
from cnnlab.errors import UserError, listing, unknown

_LABEL_HEADER = re.compile(r"(labels?|class(es)?|category|target|breed|species|tags?)(_?name)?")
_IMAGE_HEADER = re.compile(r"(image|img|file|photo|picture)s?_?(name|path|id)?|path|name|id")
_YES = ("1", "true")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}


class _PhotoIndex:
    """The photos that a cell may mean: by path or name, in any case, with or without suffix."""

    def __init__(self, photos: list[str]) -> None:
        self._exact = set(photos)
        self._folders = {name for photo in photos for name in _plain(photo).split("/")[:-1]}
        self._by_tail: dict[str, list[str]] = defaultdict(list)
        for photo in photos:
            parts = _plain(photo).split("/")
            stem = parts[-1].rpartition(".")[0] or parts[-1]
            for name in {parts[-1], stem}:
                for start in range(len(parts)):
                    self._by_tail["/".join([*parts[start:-1], name])].append(photo)
            if stem.isdigit() and stem != stem.lstrip("0"):  # Excel drops the zeros of 007.
                self._by_tail[f"#{stem.lstrip('0') or 0}"].append(photo)

    def find(self, cell: str) -> list[str]:
        if cell in self._exact:
            return [cell]
        parts = _plain(cell).split("/")
        for start in range(len(parts)):  # A path may begin on another machine.
            if found := self._by_tail.get("/".join(parts[start:])):
                # But cat/1.jpg is not dog/1.jpg, and test/1.jpg is not train/1.jpg.
                if start == len(parts) - 1 > 0 and parts[-2] in self._folders:
                    return [photo for photo in found if f"/{parts[-2]}/" in f"/{_plain(photo)}"]
                wanted = next(filter(None, map(side_named, parts[:start][::-1][:2])), None)
                return [
                    photo
                    for photo in found
                    if not wanted or set(map(side_named, photo.split("/")[:-1])) <= {None, wanted}
                ]
        return self._by_tail.get(f"#{cell}", [])


def from_sheet(sheet: Path, photos: list[str], label_column: str | None) -> Manifest:
    index = _PhotoIndex(photos)
    rows, image_column = _best_reading(sheet, index)
    header, rows = _split_header(rows, image_column, index)
    columns = {n: [row[n] for row in rows] for n in range(len(header)) if n != image_column}
    sides = _take_sides(sheet, header, columns) or [None] * len(rows)
    source, labels = _labels(sheet, header, columns, label_column)
    folder_sides = side_folders(photos)[0]

    found = Manifest(f"labels from {source} of {sheet.name}")
    found.sides_from_sheet = any(sides)
    others = {n: header[n] for n in columns if columns[n] is not labels}
    for row, label, side in zip(rows, labels, sides, strict=True):
        cell = row[image_column]
        if not cell or cell == header[image_column]:
            continue
        matches = index.find(cell)
        if len(matches) > 1:  # Kaggle numbers its training and test photos alike.
            wanted = side or side_named(sheet.stem) or "train"
            on_side = [m for m in matches if folder_sides.get(m.rpartition("/")[0]) == wanted]
            if len(on_side) != 1:
                raise UserError(
                    f"'{cell}' in {sheet.name} could be {' or '.join(matches[:3])}. Write the"
                    " folder in the sheet too, or point data.path at one of the folders."
                )
            matches = on_side
        if not matches:
            found.skipped[cell] = f"listed in {sheet.name}, but there is no such photo"
        elif label.lower() not in _MISSING:
            photo = matches[0]
            if found.labels.setdefault(photo, label).casefold() != label.casefold():
                found.skipped[photo] = (
                    f"labelled both {found.labels[photo]} and {label} in {sheet.name}"
                )
            if side := side or folder_sides.get(photo.rpartition("/")[0]):
                found.sides[photo] = side
            _note_cells(found.columns, photo, row, others)
    found.labels = {p: label for p, label in found.labels.items() if p not in found.skipped}
    for photo in photos:
        if photo not in found.labels:
            found.skipped.setdefault(photo, f"no label in {sheet.name}")
    return found


def columns_by_photo(sheet: Path, photos: list[str]) -> dict[str, dict[str, str]]:
    """What a sheet says of each photo, where something else gives the labels."""
    index = _PhotoIndex(photos)
    columns: dict[str, dict[str, str]] = {}
    rows, image_column = _best_reading(sheet, index)
    header, rows = _split_header(rows, image_column, index)
    others = {n: name for n, name in enumerate(header) if n != image_column}
    for row in rows:
        if len(matches := index.find(row[image_column])) == 1:
            _note_cells(columns, matches[0], row, others)
    return columns


def _note_cells(
    columns: dict[str, dict[str, str]], photo: str, row: list[str], headers: dict[int, str]
) -> None:
    for n, name in headers.items():
        if row[n].lower() not in _MISSING:
            columns.setdefault(name, {})[photo] = row[n]


def survey(sheet: Path, photos: list[str]) -> tuple[int, set[str]]:
    """How many of its rows name a photo, and all that its cells say."""
    index = _PhotoIndex(photos)
    try:
        rows, column = _best_reading(sheet, index)
    except UserError:
        return 0, set()
    return sum(bool(index.find(row[column])) for row in rows), {
        cell for row in rows for cell in row
    }


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").casefold()


def _best_reading(sheet: Path, index: _PhotoIndex) -> tuple[Table, int]:
    """The separator or worksheet, and the column in it, that name the most photos."""
    best: tuple[tuple[int, bool, bool], Table, int] = ((0, True, True), [], 0)
    for table in readings(sheet):
        rows = [row for row in table if any(row)]
        width = max(map(len, rows), default=0)
        rows = [row + [""] * (width - len(row)) for row in rows]
        for column in range(width):
            cells = [row[column] for row in rows[:2000] if sum(map(bool, row)) > 1]
            named = {cell for cell in cells if index.find(cell)}
            # A row number can match 1.jpg too, so file names and then headers outrank a count.
            spelled_out = any(not cell.isdigit() for cell in named)
            headed = any(_IMAGE_HEADER.fullmatch(column_key(cell)) for cell in cells[:5])
            score = (len(named) * (10 if spelled_out else 3 if headed else 1), spelled_out, headed)
            if named and score > best[0]:
                best = (score, rows, column)
    if not best[1]:
        raise UserError(
            f"{sheet.name} has no column that names the photos in data.path with a label beside it."
        )
    return best[1], best[2]


def _split_header(rows: Table, image_column: int, index: _PhotoIndex) -> tuple[list[str], Table]:
    """The header is the last row above the data that is not itself a row for a missing photo."""
    first = next(n for n, row in enumerate(rows) if index.find(row[image_column]))
    values = {cell for row in rows[first:] for cell in row if cell}
    for at in reversed(range(first)):
        row = rows[at]
        if sum(map(bool, row)) < 2:
            continue
        is_data = re.search(r"\.\w{3,4}$", row[image_column]) or (
            not _IMAGE_HEADER.fullmatch(column_key(row[image_column])) and values.intersection(row)
        )
        if not is_data:
            return row, rows[at + 1 :]
        first = at
    return [f"column {n + 1}" for n in range(len(rows[0]))], rows[first:]


def _take_sides(sheet: Path, header: list[str], columns: dict[int, list[str]]) -> list[str | None]:
    """Remove the column that gives the split, if there is one, and return each row's side."""
    for n, cells in columns.items():
        key, named = column_key(header[n]), {cell: side_named(cell) for cell in set(cells) if cell}
        if key == "is_valid":
            return ["val" if cell.lower() in _YES else "train" for cell in columns.pop(n)]
        strange = sorted(cell for cell, side in named.items() if not side and cell != header[n])
        if any(named.values()) and not strange and not _LABEL_HEADER.fullmatch(key):
            return [named.get(cell) for cell in columns.pop(n)]
        if any(named.values()) and key in ("split", "set", "subset", "usage", "partition"):
            raise UserError(
                f"The column '{header[n]}' of {sheet.name} has the value '{strange[0]}'. A split"
                " takes train, val and test."
            )
    return []


def _labels(
    sheet: Path, header: list[str], columns: dict[int, list[str]], wanted: str | None
) -> tuple[str, list[str]]:
    """Where the labels are, in words, and one for each row."""
    if wanted is not None:
        chosen = [n for n in columns if column_key(header[n]) == column_key(wanted)]
        if not chosen:
            raise unknown("data.label_column", wanted, [header[n] for n in columns])
    else:
        # pandas' index has no header, or is called "Unnamed: 0".
        usable = [
            n
            for n in columns
            if any(columns[n]) and not re.match(r"unnamed|$", column_key(header[n]))
        ]
        chosen = [n for n in columns if _LABEL_HEADER.fullmatch(column_key(header[n]))]
        if not chosen and (marked := _one_hot({header[n]: columns[n] for n in usable})):
            return "the one-hot columns", marked
        repeating = [n for n in usable if len(set(columns[n])) < len(columns[n])]
        unlike_subjects = [n for n in repeating if not names_subjects(header[n])]
        chosen = chosen or unlike_subjects or repeating or usable
    if len(chosen) != 1:
        raise UserError(
            f"Cannot tell which column of {sheet.name} holds the class. Set data.label_column to"
            f" one of: {listing(header[n] for n in chosen or columns)}."
        )
    return f"the column '{header[chosen[0]]}'", columns[chosen[0]]


def _one_hot(columns: dict[str, list[str]]) -> list[str] | None:
    """Each row's class, where several columns of yes and no mark one in nearly every row."""
    flags = {
        name: [cell.lower() in _YES for cell in cells]
        for name, cells in columns.items()
        if {cell.lower() for cell in cells} <= {*_YES, "0", "false", ""}
    }
    marked = [list(compress(flags, row)) for row in zip(*flags.values(), strict=True)]
    counts = list(map(len, marked))
    is_one_hot = len(flags) > 1 and max(counts) == 1 and sum(counts) >= 0.9 * len(counts)
    return ["".join(names) for names in marked] if is_one_hot else None
