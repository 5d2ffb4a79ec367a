"""Locks between processes, which say who holds them.

A file system without `flock` gets marker files, and no host can clear one that another has left.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

SECONDS_IN_SILENCE = 5.0


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Wait for the lock, and say so if that takes long."""
    lock = FileLock(file)
    try:
        held = lock.acquire(timeout=SECONDS_IN_SILENCE)
    except Timeout:
        print(f"Waiting for another process, which holds {file}.{holder_of(file)}", file=sys.stderr)
        held = lock.acquire()
    with held:
        yield


def holder_of(file: Path) -> str:
    """A sentence to add to a message. The system's own locks need none: they end with a holder."""
    with suppress(OSError):
        if marker := re.match(r"(\d+)\n([\w.-]+)", file.read_text(errors="replace")):
            return f" If process {marker[1]} on {marker[2]} has ended, delete its lock, {file}"
    return ""
