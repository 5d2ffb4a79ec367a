"""The user's files that a trial reads: photos, sheets and a source checkpoint."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cnnlab.config.keys import keys_of_kind
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list, flatten
from cnnlab.runs.folder import checkpoint_file


@dataclass(frozen=True)
class Inputs:
    stamp: str  # Changes when any of the files does.
    last_change: float


def inputs_of(config: TrainConfig) -> Inputs:
    data = flatten(config.data, "data.")
    paths = [path for key in keys_of_kind("path") for path in as_list(data.get(key))]
    paths += [str(checkpoint_file(config.finetune))] if config.finetune else []
    return _survey(tuple(paths))


def forget_inputs() -> None:
    """Files are looked at once for a whole search."""
    _survey.cache_clear()


@cache
def _survey(paths: tuple[str, ...]) -> Inputs:
    entries = sorted(entry for path in paths for entry in _walk(Path(path), set()))
    files = [
        (str(path), stat.st_size, stat.st_mtime_ns) for path, stat in entries if path.is_file()
    ]
    stamp = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    return Inputs(stamp, max((stat.st_ctime for _, stat in entries), default=0))


def _walk(path: Path, ancestors: set[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    """Follows links to folders, as training does."""
    with suppress(OSError):  # Training names what it cannot read.
        yield path, path.stat()
        if path.is_dir() and path.resolve() not in ancestors:
            for child in path.iterdir():
                if not child.name.startswith("."):
                    yield from _walk(child, ancestors | {path.resolve()})
