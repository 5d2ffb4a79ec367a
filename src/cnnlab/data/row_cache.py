"""Arrays on disk that grow by keyed rows, so that nothing is computed twice."""

import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cnnlab.atomic import write_atomically
from cnnlab.data.folders import file_stamp
from cnnlab.devices.locks import locked

Row = Sequence[np.ndarray] | str  # A value for each column, or the reason that there is none.
_SECONDS_BETWEEN_COMMITS = 10
_CHUNK = 2**24  # Bytes. A file no larger than this is checked on every use.


@dataclass(frozen=True)
class RowCache:
    """Rows are appended, and count once the index names them; an interruption loses only the rest.

    No row is changed in place, so another run's memory map stays valid. The index holds
    each file's checksum and stamp, and a large file is read through only if its stamp has changed.
    """

    folder: Path
    columns: Sequence[np.dtype]  # Each with its shape, as in np.dtype(("u1", (8, 8, 3))).

    def fill(
        self, keys: Sequence[str], compute: Callable[[list[int]], Iterable[Row]]
    ) -> tuple[list[np.ndarray], list[int | str]]:
        """Map every column, and give each key's row or the reason it has none.

        `compute` gets the positions, in order, of the keys that are not stored yet.
        """
        with locked(self.folder / "lock"):
            index, checksums = self._read_index()
            if not index:
                for file in (self.folder / "index.json", *self._files):
                    file.unlink(missing_ok=True)
            missing: dict[str, int] = {}
            for position, key in enumerate(keys):
                if key not in index:
                    missing.setdefault(key, position)
            failures = self._append(index, checksums, missing, compute) if missing else {}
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

    def _read_index(self) -> tuple[dict[str, int], list[int]]:
        """Each key's row and each file's checksum; no rows if anything is missing or damaged."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            stored = json.loads((self.folder / "index.json").read_text())
            keys, checksums, stamps = stored["keys"], stored["checksums"], stored["stamps"]
            sizes = [len(keys) * column.itemsize for column in self.columns]
            now = list(map(file_stamp, self._files))
            if all(
                (size > _CHUNK and now[n] == stamps[n]) or _checksum(file, size) == checksum
                for n, (file, size, checksum) in enumerate(
                    zip(self._files, sizes, checksums, strict=True)
                )
            ):
                if now != stamps:
                    self._write_index(keys, checksums)
                return {key: row for row, key in enumerate(keys)}, checksums
        return {}, [0] * len(self.columns)

    def _write_index(self, keys: list[str], checksums: list[int]) -> None:
        stamps = list(map(file_stamp, self._files))
        content = json.dumps({"keys": keys, "checksums": checksums, "stamps": stamps})
        write_atomically(self.folder / "index.json", content)

    def _append(
        self,
        index: dict[str, int],
        checksums: list[int],
        missing: dict[str, int],
        compute: Callable[[list[int]], Iterable[Row]],
    ) -> dict[str, str]:
        failures = {}
        with ExitStack() as stack:
            streams = [stack.enter_context(file.open("ab")) for file in self._files]
            for stream, column in zip(streams, self.columns, strict=True):
                # Windows refuses to truncate a file that is mapped, even to its own length.
                if stream.tell() != (length := len(index) * column.itemsize):
                    stream.truncate(length)

            def commit() -> float:
                for stream in streams:
                    stream.flush()
                    os.fsync(stream.fileno())
                self._write_index(list(index), checksums)
                return time.monotonic()

            committed = time.monotonic()
            for key, row in zip(missing, compute(list(missing.values())), strict=True):
                if isinstance(row, str):
                    failures[key] = row
                    continue
                for number, (stream, value) in enumerate(zip(streams, row, strict=True)):
                    stream.write(content := value.tobytes())
                    checksums[number] = zlib.crc32(content, checksums[number])
                index[key] = len(index)
                if time.monotonic() - committed > _SECONDS_BETWEEN_COMMITS:
                    committed = commit()
            commit()
        return failures


def _checksum(file: Path, size: int) -> int:
    """Of the first `size` bytes. What follows them is left from an interruption."""
    checksum = 0
    with file.open("rb") as stream:
        for start in range(0, size, _CHUNK):
            checksum = zlib.crc32(stream.read(min(_CHUNK, size - start)), checksum)
    return checksum
