"""The trials of a search: the folder that each belongs in, and running one there."""

import gc
import glob
import itertools
import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from cnnlab.atomic import write_atomically
from cnnlab.config.files import check_input_files
from cnnlab.config.plain import flat_settings, from_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import Affects
from cnnlab.console import quietly
from cnnlab.devices.hardware import usable_gpus
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.launch import RunResult
from cnnlab.training.inputs import Inputs, inputs_of
from cnnlab.training.naming import short_hash
from cnnlab.training.run import Extras, train

_STAMP = Path(".cnnlab", "inputs")


def trial_folder(home: Path, label: str, config: TrainConfig) -> RunFolder:
    """Trials are told by their stored settings and not by name, so new keys leave them in place."""
    identity, inputs = _identity(config), inputs_of(config)
    prefix = f"{label}_" if label else ""
    for path in sorted(home.glob(f"{glob.escape(prefix)}??????")):
        with suppress(UserError, FileNotFoundError):  # It failed before it stored a config.
            folder = RunFolder(path)
            stored = from_plain(TrainConfig, folder.read_config())
            if _identity(stored) == identity and _has_read(folder, inputs):
                return folder
    folder = RunFolder(home / (prefix + short_hash([identity, inputs.stamp])))
    write_atomically(folder.path / _STAMP, inputs.stamp)
    return folder


def run_trial(config: TrainConfig, folder: RunFolder, extras: Extras) -> RunResult:
    """Start it or resume it, without printing."""
    has_begun = (folder.path / "config.yaml").exists()
    if not has_begun:  # A trial that failed to start has left only its status.
        (folder.path / "status.json").unlink(missing_ok=True)
    here = str(folder.path)
    if has_begun and config.budget and not config.is_search:  # Its schedule may be fitted already.
        config = replace(from_plain(TrainConfig, folder.read_config()), trust=config.trust)
    config = replace(config, run_dir=here, resume=here if has_begun else None)
    check_input_files(config)
    with quietly():
        result = train(config, extras)
    gc.collect()  # A Trainer's cycles would keep its network alive for many trials.
    return result


def record_failure(folder: RunFolder, error: Exception) -> str:
    """Returns the trial's outcome, in words."""
    if not isinstance(error, UserError | OSError):
        traceback.print_exception(error)
    if folder.state != "diverged":
        folder.set_state("failed", str(error))
    return f"{folder.state}: {error}"


@contextmanager
def on_a_free_gpu(config: TrainConfig, home: Path) -> Iterator[TrainConfig]:
    """For one of several trials that run at once, which take the GPUs in turn."""
    gpus = usable_gpus(config.trainer)
    if gpus < 2:
        yield config
        return
    for slot in itertools.count():
        with suppress(Timeout):
            held = FileLock(home / f".slot{slot}").acquire(timeout=0)
            break
    with held:
        yield replace(config, trainer=replace(config.trainer, devices=[slot % gpus]))


def _identity(config: TrainConfig) -> str:
    return json.dumps(flat_settings(config, Affects.RESULT, Affects.INPUTS), sort_keys=True)


def _has_read(folder: RunFolder, inputs: Inputs) -> bool:
    if (folder.path / _STAMP).exists():
        return (folder.path / _STAMP).read_text() == inputs.stamp
    return inputs.last_change <= (folder.path / "config.yaml").stat().st_mtime
