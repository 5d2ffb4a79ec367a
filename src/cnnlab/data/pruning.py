"""Cache entries that know which folder they came from, and go when that is long gone."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from cnnlab.atomic import write_atomically
from cnnlab.data.folders import cache_folder, cache_root
from cnnlab.devices.locks import locked

# Until then, a checkpoint can still compare new photos with those of a folder that has gone.
KEPT_DAYS = 30
_KINDS = ("photos", "features")


def cache_folder_of(source: Path, kind: str, *identity: object) -> Path:
    """The entry for what is computed from `source`. Making a new one prunes the others."""
    source = source.resolve()
    folder = cache_folder(kind, str(source), *identity)
    with locked(folder / "lock"):
        if is_new := not (folder / "source").exists():
            write_atomically(folder / "source", os.fsencode(source))
        (folder / "source").touch()  # Its time is that of the last use.
    if is_new:
        prune()
    return folder


def prune(days: float = KEPT_DAYS) -> int:
    """Delete the entries whose folder is gone and that were unused for `days`; give their count."""
    pruned = 0
    for note in (note for kind in _KINDS for note in cache_root().glob(f"{kind}/*/source")):
        with suppress(OSError):  # Another run holds it, or it is another user's.
            is_stale = time.time() - note.stat().st_mtime >= days * 86400
            if is_stale and not Path(os.fsdecode(note.read_bytes())).exists():
                with FileLock(note.with_name("lock"), timeout=0):
                    shutil.rmtree(note.parent, ignore_errors=True)  # Windows keeps the open lock.
                pruned += not note.exists()
    return pruned
