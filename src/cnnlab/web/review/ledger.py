"""The decisions. The sheet is their only store, and is whole again after each one."""

import itertools
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cnnlab.atomic import write_atomically
from cnnlab.console import console
from cnnlab.data.folders import file_stamp
from cnnlab.data.photos.sheets.review_sheet import CHANGED, KEPT, Row, line_of, read_review_sheet
from cnnlab.devices.locks import locked

Rows = Mapping[str, Row | None]  # By image. None takes a decision back.


class Ledger:
    """Another review, or the user's own editor, may change the sheet at any time."""

    def __init__(self, file: Path, undecided: list[Row]) -> None:
        self.file = file
        self.decided: dict[str, Row] = {}  # The oldest first. It is replaced, and never changed.
        self._undecided = {row.image: row for row in undecided}
        # Spelling 100,000 rows takes most of a second, and joining them a hundredth.
        self._lines = {row: line_of(row) for row in undecided}
        self._undecided_lines = {row.image: line for row, line in self._lines.items()}
        self._history: list[tuple[Rows, Rows]] = []  # Before and after.
        self._stamp: str | None = None
        self._is_edited = False
        file.parent.mkdir(exist_ok=True)
        self._between_threads = threading.Lock()
        self.refresh()

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def refresh(self) -> None:
        with self._current():
            pass

    def record(self, rows: Rows) -> None:
        with self._current():
            before = {image: self.decided.get(image) for image in rows}
            if before != rows:
                self._write(rows)
                self._history.append((before, rows))

    def amend(self, rows: Rows) -> None:
        """A change that is no decision, and is not undone."""
        with self._current():
            self._write(rows)

    def undo(self) -> list[str]:
        """The images whose last decision is taken back. One decided elsewhere since is spared."""
        with self._current():
            if not self._history:
                return []
            before, after = self._history[-1]
            rows = {i: row for i, row in before.items() if self.decided.get(i) == after[i]}
            self._write(rows)
            self._history.pop()
            return list(rows)

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._between_threads, locked(self.file.with_name(".lock")):
            if (stamp := self._stamp_now()) != self._stamp:
                rows = read_review_sheet(self.file) if stamp else []
                self.decided = {row.image: row for row in rows if self._is_decision(row)}
                self._is_edited = bool(stamp) and self.file.read_bytes() != self._text(self.decided)
                self._stamp = stamp
            yield

    def _is_decision(self, row: Row) -> bool:
        before = self._undecided.get(row.image)
        # A row that gives only a side is out of date once the source has another label.
        is_stale = row.label == row.was and (before is None or before.was != row.was)
        return row.decision in (KEPT, CHANGED) or not (row == before or is_stale)

    def _write(self, rows: Rows) -> None:
        decided = {image: row for image, row in self.decided.items() if image not in rows}
        decided |= {image: row for image, row in rows.items() if row}
        if self._is_edited:  # It may hold more than decisions, such as a column of remarks.
            names = (self.file.with_suffix(f".kept{n}.csv") for n in itertools.count(1))
            kept = shutil.copy(self.file, next(each for each in names if not each.exists()))
            console.print(f"{self.file.name} may hold your edits, so a copy is kept as {kept}")
            self._is_edited = False
        write_atomically(self.file, self._text(decided))
        self.decided, self._stamp = decided, self._stamp_now()

    def _text(self, decided: dict[str, Row]) -> bytes:
        self._lines |= {row: line_of(row) for row in decided.values() if row not in self._lines}
        rest = [line for image, line in self._undecided_lines.items() if image not in decided]
        first = [self._lines[row] for row in decided.values()]
        text = "".join([line_of(Row._fields), *first, *rest])
        return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # As Excel needs it.

    def _stamp_now(self) -> str | None:
        """With the inode, as two writes of one size can fall into one tick of the clock."""
        exists = self.file.exists()
        return f"{file_stamp(self.file)}:{self.file.stat().st_ino}" if exists else None
