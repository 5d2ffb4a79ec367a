"""Arrays on disk that grow by keyed rows, so that nothing is computed twice."""

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from cnnlab.atomic import write_atomically

Row = Sequence[np.ndarray] | str  # A value for each column, or the reason that there is none.
_SECONDS_BETWEEN_COMMITS = 10


@dataclass(frozen=True)
class RowCache:
    """Rows are appended, and count once the index names them; an interruption loses only the rest.

    No row is changed in place, so another run's memory map stays valid.
    """

    folder: Path
    columns: Sequence[np.dtype]  # Each with its shape, as in np.dtype(("u1", (8, 8, 3))).

    def fill(
        self, keys: Sequence[str], compute: Callable[[list[int]], Iterable[Row]]
    ) -> tuple[list[np.ndarray], list[int | str]]:
        """Map every column, and give each key's row or the reason it has none.

        `compute` gets the positions, in order, of the keys that are not stored yet.
        """
        with FileLock(self.folder / "lock"):
            index = self._read_index()
            if not index:
                for file in (self.folder / "index.json", *self._files):
                    file.unlink(missing_ok=True)
            missing: dict[str, int] = {}
            for position, key in enumerate(keys):
                if key not in index:
                    missing.setdefault(key, position)
            failures = self._append(index, missing, compute) if missing else {}
            arrays = [
                np.memmap(file, column.base, "r", shape=(len(index), *column.shape))
                if index
                else np.empty(0, column)
                for file, column in zip(self._files, self.columns, strict=True)
            ]
        return arrays, [index[key] if key in index else failures[key] for key in keys]

    @property
    def _files(self) -> list[Path]:
        return [self.folder / f"{number}.bin" for number in range(len(self.columns))]

    def _read_index(self) -> dict[str, int]:
        try:
            keys = json.loads((self.folder / "index.json").read_text())
            sizes = [file.stat().st_size for file in self._files]
        except (FileNotFoundError, ValueError):
            return {}
        whole = all(s >= len(keys) * c.itemsize for s, c in zip(sizes, self.columns, strict=True))
        return {key: row for row, key in enumerate(keys)} if whole else {}

    def _append(
        self,
        index: dict[str, int],
        missing: dict[str, int],
        compute: Callable[[list[int]], Iterable[Row]],
    ) -> dict[str, str]:
        failures = {}
        with ExitStack() as stack:
            streams = [stack.enter_context(file.open("ab")) for file in self._files]
            for stream, column in zip(streams, self.columns, strict=True):
                stream.truncate(len(index) * column.itemsize)

            def commit() -> float:
                for stream in streams:
                    stream.flush()
                    os.fsync(stream.fileno())
                write_atomically(self.folder / "index.json", json.dumps(list(index)))
                return time.monotonic()

            committed = time.monotonic()
            for key, row in zip(missing, compute(list(missing.values())), strict=True):
                if isinstance(row, str):
                    failures[key] = row
                    continue
                for stream, value in zip(streams, row, strict=True):
                    stream.write(value.tobytes())
                index[key] = len(index)
                if time.monotonic() - committed > _SECONDS_BETWEEN_COMMITS:
                    committed = commit()
            commit()
        return failures
