"""Copying photos into a folder for each answer. No file is moved, changed or overwritten."""

import filecmp
import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cnnlab.errors import UserError
from cnnlab.inference.answers import apart_from
from cnnlab.inference.card import Card
from cnnlab.inference.rows import COLUMNS, Row
from cnnlab.spreadsheet import read_csv, write_csv
from cnnlab.tasks.naming import task_of
from cnnlab.tasks.tags import NO_TAGS

_HEADER = [COLUMNS[0], "copied_to", *COLUMNS[1:]]
_SHEET = "sorted.csv"
# Windows' rules hold everywhere, as the folder may be on a shared disk or a stick.
_FORBIDDEN = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_NUMBER = re.compile(r"( \(\d+\))+$")


class SortedFolder:
    def __init__(self, home: Path, inbox: Path, card: Card) -> None:
        if home.exists() and not home.is_dir():
            raise UserError(f"output: {home} is a file, and no folder to sort into.")
        self.home, self._inbox, self._task, classes = home, inbox, task_of(card), card.classes
        others = {word: apart_from(classes, word) for word in ("unsure", "unknown", "unreadable")}
        self._unreadable = others["unreadable"]
        self._folders = _folder_names([*others.values(), *classes, NO_TAGS])
        self.sheet, self._rows = next(_sheets(home))
        self._copies: dict[str, Path] = {}
        self.copied: set[Path] = set()  # A photo with several tags has several copies.

    def not_yet_sorted(self, names: list[str]) -> list[str]:
        """A copy counts in any of the folders, so one that was moved by hand stays where it is."""
        by_name = defaultdict(list)
        for file in sorted(self.home.glob("*/*")):
            by_name[_plain_name(file)].append(file)
        for name in names:
            photo = self._inbox / name
            alike = by_name[_plain_name(photo)]
            if copy := next((each for each in alike if _is_copy(each, photo)), None):
                self._copies[name] = alike.pop(alike.index(copy))
        listed = {row["image"] for row in self._rows}
        return [name for name in names if name not in self._copies or _text(name) not in listed]

    def add(self, rows: Iterable[Row]) -> None:
        """The sheet keeps its earlier rows, and is written even if the work is cut short."""
        added: list[Row] = []
        try:
            for row in rows:
                answers = self._task.names_in(row["predicted"] or self._unreadable) or [NO_TAGS]
                earlier = self._copies.get(row["image"])
                for copy in [earlier] if earlier else (self._copy(row, each) for each in answers):
                    place = copy and copy.relative_to(self.home).as_posix()
                    added.append(row | {"copied_to": place})
        finally:
            again = {(_text(row["image"]), _text(row["copied_to"] or "")) for row in added}
            kept = [row for row in self._rows if (row["image"], row["copied_to"]) not in again]
            if added:
                cells = ([row[key] for key in _HEADER] for row in kept + added)
                write_csv(self.sheet, _HEADER, cells)

    def _copy(self, row: Row, answer: str) -> Path | None:
        photo = self._inbox / row["image"]
        if not os.access(photo, os.R_OK):  # Its row says so.
            return None
        folder = self.home / self._folders[answer]
        if not folder.resolve().is_relative_to(self.home.resolve()):
            raise UserError(f"{folder} is a link that leads out of {self.home}. Remove it.")
        folder.mkdir(parents=True, exist_ok=True)
        names = (folder / name for name in _numbered(photo.stem, photo.suffix))
        copy = next(each for each in names if not os.path.lexists(each))
        with photo.open("rb") as source, copy.open("xb") as target:
            try:
                shutil.copyfileobj(source, target)
                target.flush()
            except BaseException:
                with suppress(OSError):  # Windows deletes no open file.
                    target.close()
                copy.unlink()
                raise
        taken = photo.stat()
        os.utime(copy, ns=(taken.st_atime_ns, taken.st_mtime_ns))
        self.copied.add(photo)
        return copy


def _folder_names(answers: list[str]) -> dict[str, str]:
    """A folder of its own for each answer, also on a disk that ignores case."""
    safe = {}
    for answer in answers:
        name = _FORBIDDEN.sub("_", answer.encode(errors="replace")[:200].decode(errors="ignore"))
        safe[answer] = f"_{name}" if _DEVICE.match(name) or not name else name
    folders, taken = {}, {_SHEET}
    for answer in sorted(dict.fromkeys(answers), key=lambda answer: safe[answer] != answer):
        folders[answer] = next(n for n in _numbered(safe[answer]) if n.casefold() not in taken)
        taken.add(folders[answer].casefold())
    return folders


def _sheets(home: Path) -> Iterator[tuple[Path, list[Row]]]:
    """Those that can be added to. One with other columns or another encoding is the user's."""
    for file in (home / name for name in _numbered(*os.path.splitext(_SHEET))):  # noqa: PTH122
        if not os.path.lexists(file):
            yield file, []
        with suppress(OSError, ValueError, AttributeError):
            if (rows := read_csv(file)) and list(rows[0]) == _HEADER and not file.is_symlink():
                yield file, rows


def _numbered(stem: str, suffix: str = "") -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def _plain_name(file: Path) -> str:
    return _NUMBER.sub("", file.stem) + file.suffix


def _is_copy(file: Path, photo: Path) -> bool:
    with suppress(OSError):
        return filecmp.cmp(file, photo, shallow=False)
    return False


def _text(name: str) -> str:
    """As a sheet holds a name that is not UTF-8."""
    return name.encode(errors="replace").decode()
