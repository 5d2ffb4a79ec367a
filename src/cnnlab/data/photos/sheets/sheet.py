"""A table whose header and image column are known, and the photo that each row names."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, zip_longest
from pathlib import PurePosixPath

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.listing import PHOTO_SUFFIXES
from cnnlab.data.photos.manifest import column_key, side_named
from cnnlab.data.photos.sheets.cells import Rows, Table, tidy
from cnnlab.data.photos.sheets.photo_index import PhotoIndex
from cnnlab.errors import UserError

_IMAGE_HEADER = re.compile(r"(image|img|file|photo|picture)s?_?(file_?)?(name|path|id|url)?s?|path")
_ID_HEADER = re.compile(rf"{_IMAGE_HEADER.pattern}|name|id")
_SPLIT_HEADER = re.compile(r"(data_?)?(split|set)|subset|usage|partition")
_NUMBER = re.compile(r"([-+]?[\d.,]+(e[-+]?\d+)?|nan)?", re.IGNORECASE)
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_SAMPLED_CELLS = 20_000
LABEL_HEADER = re.compile(r"(labels?|class(es)?|category|target|breed|species|tags?)(_?names?)?")
YES = ("1", "true", "yes", "x")


@dataclass(eq=False)
class Sheet:
    table: Table
    folder: Folder
    header: list[str]
    raw: list[tuple[str, ...]]  # By column.
    image: int
    has_header: bool = True
    _tidied: dict[int, list[str]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """What `data.labels` calls it."""
        return ":".join(filter(None, (self.table.file, self.table.worksheet)))

    @property
    def name(self) -> str:
        file, worksheet = PurePosixPath(self.table.file), self.table.worksheet
        short = file.name if file.is_absolute() else str(file)
        return f"{short} (worksheet '{worksheet}')" if worksheet else short

    @property
    def others(self) -> list[int]:
        """The columns that give neither the photo nor its side."""
        return [n for n in range(len(self.header)) if n not in (self.image, self.side_column)]

    def column(self, n: int) -> list[str]:
        if n not in self._tidied:
            cells = {cell: tidy(cell) for cell in set(self.raw[n])}
            self._tidied[n] = list(map(cells.__getitem__, self.raw[n]))
        return self._tidied[n]

    def title(self, n: int) -> str:
        return f"the column '{self.header[n]}'" if self.has_header else self.header[n]

    @cached_property
    def side(self) -> str | None:
        """The side that the worksheet, the file or its folder is named for."""
        file = PurePosixPath(self.table.file)
        words = [self.table.worksheet, *re.split(r"[\W_]+", file.stem)]
        if len(named := set(filter(None, map(side_named, words)))) > 1:  # As in train_val.txt.
            return side_named(self.table.worksheet)
        folders = [] if file.is_absolute() else reversed(file.parent.parts)
        return next(filter(None, [*named, *map(side_named, folders)]), None)

    @cached_property
    def side_column(self) -> int | None:
        for n, name in enumerate(self.header):
            key = column_key(name)
            if n == self.image or LABEL_HEADER.fullmatch(key) or name in self.table.labels:
                continue
            cells = set(self.raw[n]) - {name}
            if key == "is_valid":
                return n
            if len(cells) < 30 and any(map(side_named, cells)):
                strange = sorted(cell for cell in cells if cell.strip() and not side_named(cell))
                if not strange:
                    return n
                if _SPLIT_HEADER.fullmatch(key):
                    raise UserError(
                        f"The column '{name}' of {self.name} has the value '{strange[0]}'. A split"
                        " takes train, val and test."
                    )
        return None

    @cached_property
    def sides(self) -> list[str | None]:
        """What the split column says of each row."""
        if (n := self.side_column) is None:
            return [None] * len(self.raw[self.image])
        if column_key(self.header[n]) == "is_valid":
            return ["val" if cell.lower() in YES else "train" for cell in self.column(n)]
        return list(map(side_named, self.column(n)))

    @cached_property
    def folder_column(self) -> int | None:
        """Where names repeat in several folders, the column that says which folder is meant."""
        names, index = self.column(self.image), self.folder.index
        rows = [r for r in range(0, len(names), len(names) // 300 + 1) if names[r]]
        unclear = [r for r in rows if len(index.find(names[r])) > 1]
        if not unclear:
            return None
        settled = {
            n: sum(len(index.find(_joined(self.column(n)[r], names[r]))) == 1 for r in unclear)
            for n in self.others
        }
        # A label can name a folder by chance, so another column that does as well comes first.
        is_label = {n: bool(LABEL_HEADER.fullmatch(column_key(self.header[n]))) for n in settled}
        best = max(settled, key=lambda n: (settled[n], not is_label[n]), default=None)
        return best if best is not None and 2 * settled[best] > len(unclear) else None

    @cached_property
    def cells(self) -> list[str]:
        """What each row calls its photo. A repeated header counts as an empty row."""
        names = ["" if c == self.header[self.image] else c for c in self.column(self.image)]
        if self.folder_column is None:
            return names
        return list(map(_joined, self.column(self.folder_column), names, strict=True))

    @cached_property
    def matches(self) -> list[list[str]]:
        """The photos that each row may mean."""
        index, sides = self.folder.index, self.folder.sides
        beside = self.table.file.rpartition("/")[0] + "/"
        found = [
            [beside + cell] if beside + cell in index.photos else index.find(cell) if cell else []
            for cell in self.cells
        ]
        # A sheet is about its own folder or side, so a row for a lost photo labels no namesake.
        homes = (
            lambda photo: photo.startswith(beside),
            lambda photo: self.side is not None and sides.get(photo) == self.side,
        )
        for is_home in homes:
            at_home = [list(filter(is_home, photos)) for photos in found]
            if sum(map(bool, at_home)) > 0.8 * sum(map(bool, found)):
                found = [
                    photos if photos == [cell] and "/" in cell else own
                    for cell, photos, own in zip(self.cells, found, at_home, strict=True)
                ]
        for row, (photos, side) in enumerate(zip(found, self.sides, strict=True)):
            if len(photos) > 1:  # Kaggle numbers its training and test photos alike.
                found[row] = [p for p in photos if sides.get(p) == (side or "train")] or photos
        return found

    @cached_property
    def photos(self) -> list[str | None]:
        """The photo of each row that names exactly one."""
        return [photos[0] if len(photos) == 1 else None for photos in self.matches]

    @cached_property
    def matches_by_chance(self) -> bool:
        """A table of bare numbers, such as epochs and losses, matches 1.jpg and 2.jpg too."""
        if _ID_HEADER.fullmatch(column_key(self.header[self.image])):
            return False
        return all(_NUMBER.fullmatch(cell.strip()) for cells in self.raw for cell in cells)

    def refuse_unclear_rows(self) -> None:
        self._refuse_two_columns_of_numbers()
        for cell, photos in zip(self.cells, self.matches, strict=True):
            if len(photos) > 1:
                raise UserError(
                    f"'{cell}' in {self.name} could be {' or '.join(photos[:3])}. Write the"
                    " folder in the sheet too, or point data.path at one of the folders."
                )

    def _refuse_two_columns_of_numbers(self) -> None:
        """A counter called `id` matches numbered photos as well as their own numbers do."""
        names, find = self.column(self.image), self.folder.index.find
        is_counter = all(map(str.isdigit, names)) and _counts_rows([[name] for name in names], 0)
        if not is_counter or _IMAGE_HEADER.fullmatch(column_key(self.header[self.image])):
            return
        for n in self.others:
            cells = set(self.column(n))
            if len(cells) < len(names) or _counts_rows([[cell] for cell in self.column(n)], 0):
                continue
            if sum(bool(find(cell)) for cell in cells) > max(3, 0.8 * len(names)):
                raise UserError(
                    f"Both {self.title(self.image)} and {self.title(n)} of {self.name} could name"
                    " the photos in data.path. Give the right one the header `image`."
                )

    def by_photo(self, columns: Iterable[int]) -> dict[str, dict[str, str]]:
        """The cells of these columns that hold something, by header and photo."""
        found = {}
        for n in columns:
            missing = {cell for cell in set(self.column(n)) if cell.lower() in _MISSING}
            pairs = zip(self.photos, self.column(n), strict=True)
            if cells := {photo: cell for photo, cell in pairs if photo and cell not in missing}:
                found[self.header[n]] = cells
        return found


def best_sheet(readings: list[Table], folder: Folder) -> Sheet | None:
    """Of the ways to read one table, the one with a column that names the most photos."""
    for most in (_SAMPLED_CELLS, 100 * _SAMPLED_CELLS):
        scored = [
            (score, table, column)
            for table in readings
            for column, score in _scores(table, folder.index, most).items()
        ]
        if scored:
            _, table, column = max(scored, key=lambda each: each[0])
            header, rows = _split_header(table, column, folder.index)
            raw = list(zip_longest(*rows, fillvalue=""))
            names = header or [f"column {n + 1}" for n in range(len(raw))]
            raw += [("",) * len(rows)] * (len(names) - len(raw))
            names += [""] * (len(raw) - len(names))
            return Sheet(table, folder, names, raw, column, has_header=bool(header))
    return None


def _scores(table: Table, index: PhotoIndex, most: int) -> dict[int, tuple[int, ...]]:
    """How well each column names photos, judged by about `most` cells."""
    width = max(map(len, table.rows), default=0)
    step = len(table.rows) // max(50, most // max(width, 1)) + 1
    top, sample = table.rows[:20], table.rows[::step]
    columns = {n: list(filter(None, map(tidy, cells))) for n, cells in _columns(sample)}
    if table.image:
        columns = {n: columns.get(n, []) for n in [table.header.index(table.image)]}
    has_files = any(
        2 * sum(cell.lower().endswith(PHOTO_SUFFIXES) for cell in cells) > len(cells)
        for cells in columns.values()
    )
    keys = {n: set(map(column_key, cells)) for n, cells in _columns(top)}
    scores: dict[int, tuple[int, ...]] = {}
    for n, cells in columns.items():
        if not (named := [cell for cell in set(cells) if index.find(cell)]):
            continue
        headed = sum(any(map(h.fullmatch, keys.get(n, ()))) for h in (_ID_HEADER, _IMAGE_HEADER))
        # Numbers match 1.jpg by chance: row counters beside the real names, and measurements.
        spelled_out = not all(map(str.isdigit, named))
        counts = not spelled_out and _counts_rows(table.rows, n)
        if counts and has_files:
            continue
        if not (spelled_out or headed) and len(set(cells)) < 0.9 * len(cells):
            continue
        weight = 10 if spelled_out else 1 + 2 * headed
        # Under the wrong separator, `cat;images/1.jpg` would pass for a path.
        is_clean = not any(re.search(r"[,;\t|]", cell) for cell in named)
        is_clear = sum(len(index.find(cell)) == 1 for cell in named) / len(named)
        rough = round(10 * len(named) / len(sample))  # Readings are sampled at different steps.
        exact = len(named) if step == 1 else 0
        scores[n] = (rough * weight, exact * weight, is_clean, round(10 * is_clear), width > 1)
        scores[n] += (headed, not counts)
    return scores


def _joined(folder: str, name: str) -> str:
    return folder.rstrip("/\\") + "/" + name if folder and name else name


def _columns(rows: Rows) -> Iterable[tuple[int, tuple[str, ...]]]:
    return enumerate(zip_longest(*rows, fillvalue=""))


def _counts_rows(rows: Rows, n: int) -> bool:
    numbers = [int(row[n]) for row in rows if n < len(row) and row[n].isdecimal()]
    steps = Counter(b - a for a, b in pairwise(numbers))
    return steps[1] + steps[-1] > 0.8 * steps.total()


def _split_header(table: Table, image: int, index: PhotoIndex) -> tuple[list[str], Rows]:
    """The header is the last row above the data that is not itself a row for a missing photo."""
    rows = table.rows
    if table.image:
        return table.header, rows[1:]
    names = [tidy(row[image]) if image < len(row) else "" for row in rows]
    first = next(n for n, name in enumerate(names) if name and index.find(name))
    width = sum(map(bool, rows[first]))
    for at in reversed(range(min(first + 1, 20, len(rows) - 1))):
        if _ID_HEADER.fullmatch(column_key(names[at])) and sum(map(bool, rows[at])) >= min(
            width, 2
        ):
            return [cell.strip() for cell in rows[at]], rows[at + 1 :]
    values = {cell for row in rows[first : first + 2000] for cell in row if cell}
    for at in reversed(range(first)):
        if sum(map(bool, rows[at])) < min(width, 2):
            continue
        if not (re.search(r"\.\w{3,4}$|\d", names[at]) or values.intersection(rows[at])):
            return [cell.strip() for cell in rows[at]], rows[at + 1 :]
        first = at
    return [], rows[first:]
