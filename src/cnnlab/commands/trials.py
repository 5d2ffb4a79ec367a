"""Which folder a sweep's trial belongs in: the one that it has begun already, or a new one."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cnnlab.atomic import write_atomically
from cnnlab.commands.config import Config, flatten, paths_in, with_new_keys
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder, checkpoint_file

NO_PART_OF_A_TRIAL = ("run_dir", "report", "data_dir", "trust")
_STAMP = Path(".cnnlab", "inputs")


@dataclass(frozen=True)
class _Inputs:
    """The user's files that a trial reads: photos, sheets and a source checkpoint."""

    stamp: str
    last_change: float


def trial_folder(home: Path, label: str, config: Config) -> RunFolder:
    """Trials are told by their stored settings and not by name, so new keys leave them in place."""
    settings, inputs = _settings(config), _inputs_of(config)
    prefix = f"{label}_" if label else ""
    for path in sorted(home.glob(f"{glob.escape(prefix)}??????")):
        with suppress(UserError, FileNotFoundError):  # It failed before it stored a config.
            folder = RunFolder(path)
            if _settings(with_new_keys(folder.read_config())) == settings and _has_read(
                folder, inputs
            ):
                return folder
    folder = RunFolder(home / (prefix + short_hash([settings, inputs.stamp])))
    write_atomically(folder.path / _STAMP, inputs.stamp)
    return folder


def short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:6]


def forget_inputs() -> None:
    _survey.cache_clear()


def _settings(config: Config) -> str:
    flat = {k: v for k, v in flatten(config).items() if k not in NO_PART_OF_A_TRIAL}
    if isinstance(devices := flat["trainer.devices"], list) and len(devices) == 1:
        flat["trainer.devices"] = 1  # Parallel trials store the GPU that they happened to get.
    return json.dumps(flat, sort_keys=True)


def _has_read(folder: RunFolder, inputs: _Inputs) -> bool:
    if (folder.path / _STAMP).exists():
        return (folder.path / _STAMP).read_text() == inputs.stamp
    return inputs.last_change <= (folder.path / "config.yaml").stat().st_mtime


def _inputs_of(config: Config) -> _Inputs:
    source = config["finetune"] and str(checkpoint_file(config["finetune"]))
    keys = ("path", "labels", "corrections")
    paths = [path for key in keys for path in paths_in(config["data"].get(key))]
    return _survey(tuple(filter(None, [*paths, source])))


@cache
def _survey(paths: tuple[str, ...]) -> _Inputs:
    entries = sorted(entry for path in paths for entry in _walk(Path(path), set()))
    files = [
        (str(path), status.st_size, status.st_mtime_ns)
        for path, status in entries
        if path.is_file()
    ]
    return _Inputs(short_hash(files), max((status.st_ctime for _, status in entries), default=0))


def _walk(path: Path, ancestors: set[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    """Follows links to folders, as training does."""
    with suppress(OSError):  # Training names what it cannot read.
        yield path, path.stat()
        if path.is_dir() and path.resolve() not in ancestors:
            for child in path.iterdir():
                if not child.name.startswith("."):
                    yield from _walk(child, ancestors | {path.resolve()})
