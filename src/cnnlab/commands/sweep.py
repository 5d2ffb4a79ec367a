"""`cnnlab train -m`: Hydra's multirun, with a folder and a recorded outcome for each trial."""

import gc
import itertools
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from cnnlab.commands import train, wiring
from cnnlab.commands.compare import compare
from cnnlab.commands.config import Config, hydra_session, to_plain
from cnnlab.commands.finetune import for_fine_tuning, inherit_from_source
from cnnlab.commands.overrides import is_sweep, key_of, to_overrides, value_of
from cnnlab.commands.trials import NO_PART_OF_A_TRIAL, forget_inputs, short_hash, trial_folder
from cnnlab.commands.usage import Request
from cnnlab.console import console
from cnnlab.errors import UserError
from cnnlab.runs import ranks
from cnnlab.runs.folder import Busy, RunFolder, logs_folder
from cnnlab.runs.signals import Interrupted

_shared_data: dict[str, Any] = {}  # Between the trials that run in this process.


def run(request: Request) -> None:
    if ranks.started_outside():
        raise UserError(
            "Start a sweep once, not through torchrun or srun. It starts its own ranks."
        )
    forget_inputs()
    _shared_data.clear()
    request = for_fine_tuning(request)
    overrides = to_overrides(request)
    typed = {key_of(word): value_of(word) for word in overrides}
    # The same command leads to the same folder, and so continues where it stopped.
    identity = sorted(
        word for word in overrides if not key_of(word).startswith(("hydra", *NO_PART_OF_A_TRIAL))
    )
    usual = logs_folder(typed.get("data.path")) / f"sweep_{short_hash(identity)}"
    home = Path(typed.get("run_dir") or usual).expanduser().absolute()
    if (home / "config.yaml").exists():
        raise UserError(f"{home} already holds a run. A sweep needs a run_dir of its own.")
    swept = [key_of(word) for word in overrides if is_sweep(word)]
    (where,) = to_overrides(replace(request, words=[f"run_dir={home}"], multirun=False))
    console.print(f"Sweeping in {home}")
    try:
        with hydra_session(
            request, [w for w in overrides if key_of(w) != "run_dir"] + [where]
        ) as arguments:
            hydra = GlobalHydra.instance().hydra
            assert hydra is not None
            batches = hydra.multirun("train", partial(_trial, request, swept), arguments)
    except Interrupted as stop:
        stop.add_note("Run the same command again to continue the sweep.")
        raise
    folders = [RunFolder(Path(job.return_value)) for batch in batches for job in batch]
    compare(list(dict.fromkeys(folders)), home)
    if failed := sum(folder.state != "finished" for folder in folders):
        raise UserError(f"{failed} of {len(folders)} trials did not finish.")


def _trial(request: Request, swept: list[str], composed: DictConfig) -> str:
    """Raises nothing, because Hydra would report only the first failure."""
    started, job = time.perf_counter(), HydraConfig.get()
    words = [word for word in job.overrides.task if key_of(word) in swept]
    label = "_".join(
        re.sub(r"[^\w.-]+", "-", word.replace("'", ""))[-40:].strip("-") for word in words
    )[:150]
    # Where the settings themselves are wrong, this folder records that.
    folder = RunFolder(Path(composed.run_dir, f"{label}_{short_hash(words)}".lstrip("_")))
    was_quiet, console.quiet = console.quiet, True
    try:
        config = inherit_from_source(to_plain(composed, job.runtime.choices), request)
        folder = trial_folder(Path(composed.run_dir), label, config)
        outcome = f"{folder.state} earlier"
        if folder.state not in ("finished", "diverged"):
            in_parallel = "Joblib" in job.launcher._target_
            _train(config | {"run_dir": str(folder.path)}, folder, in_parallel, started)
            val = folder.read_json("metrics.json")["val"]
            outcome = f"validation {val['accuracy']:.2%}, " if val else ""
            outcome += f"{time.perf_counter() - started:.1f} s"
            gc.collect()  # A Trainer's cycles would keep its network alive for many trials.
    except Busy as error:
        outcome = str(error)
    except Exception as error:
        outcome = _record_failure(folder, error)
    finally:
        console.quiet = was_quiet
    console.print(f"{' '.join(words) or 'trial'}: {outcome}")
    return str(folder.path)


def _train(config: Config, folder: RunFolder, in_parallel: bool, started: float) -> None:
    wiring.start_torch()
    has_begun = (folder.path / "config.yaml").exists()
    if not has_begun:  # A trial that failed to start has left only its status.
        (folder.path / "status.json").unlink(missing_ok=True)
    with _own_gpu(config, folder.path.parent, in_parallel):
        train.execute(config, started, resume=has_begun, shared=_shared_data)


def _record_failure(folder: RunFolder, error: Exception) -> str:
    if not isinstance(error, UserError | OSError):
        traceback.print_exception(error)
    if folder.state != "diverged":
        folder.set_state("failed", str(error))
    return f"{folder.state}: {error}"


@contextmanager
def _own_gpu(config: Config, home: Path, in_parallel: bool) -> Iterator[None]:
    """Parallel trials take the GPUs in turn. joblib itself shares out the threads."""
    import torch

    if in_parallel and len(ranks.local_devices(config["trainer"])) > 1:
        raise UserError(
            "With hydra/launcher=joblib each trial takes one device. Leave out trainer=ddp."
        )
    gpus = (
        torch.cuda.device_count()
        if in_parallel and config["trainer"]["accelerator"] != "cpu"
        else 0
    )
    if gpus < 2:
        yield
        return
    for slot in itertools.count():
        with suppress(Timeout):
            held = FileLock(home / f".slot{slot}").acquire(timeout=0)
            break
    config["trainer"] = config["trainer"] | {"devices": [slot % gpus]}
    with held:
        yield
