"""Hydra's multirun, with a folder and a recorded outcome for each trial."""

import re
import time
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from cnnlab.config.compose import PRIMARY, hydra_session, resolved
from cnnlab.config.overrides import from_values, is_sweep, key_of
from cnnlab.config.request import Request
from cnnlab.console import console
from cnnlab.devices import ranks
from cnnlab.errors import UserError
from cnnlab.runs.folder import BUDGET_NOT_SPENT, Busy, RunFolder
from cnnlab.training.inputs import forget_inputs
from cnnlab.training.lost_trials import Roll, outlasting_dead_jobs
from cnnlab.training.naming import short_hash
from cnnlab.training.plan import new_config
from cnnlab.training.preparing import SplitsCache
from cnnlab.training.run import Extras
from cnnlab.training.trials import (
    on_a_free_gpu,
    record_failure,
    run_trial,
    trial_folder,
)

_cache = SplitsCache()  # Between the trials that run in this process.


def sweep(request: Request, home: Path) -> list[RunFolder]:
    """The folder of each trial, whatever became of it."""
    if ranks.adopt_outside_launcher():
        raise UserError(
            "Start a sweep once, not through torchrun or srun. It starts its own ranks."
        )
    forget_inputs()
    _cache.splits, roll = None, Roll(home)
    roll.clear()
    others = [each for each in request.overrides if key_of(each) != "run_dir"]
    with hydra_session(request.with_only([*others, *from_values({"run_dir": home})])) as overrides:
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        try:
            with outlasting_dead_jobs():
                batches = hydra.multirun(PRIMARY, partial(_trial, request), overrides)
        except BrokenProcessPool:  # When one of its workers dies, joblib ends them all.
            return _after_a_kill(roll)
    paths = [job.return_value for batch in batches for job in batch]
    return [RunFolder(Path(path)) if path else roll.close(job) for job, path in enumerate(paths)]


def _after_a_kill(roll: Roll) -> list[RunFolder]:
    message = "A worker was killed, which ended the sweep. Run the same command again to go on."
    folders = [roll.close(job) for job in roll.jobs()]
    if all(folder.state == "finished" for folder in folders):  # No trial would tell of it.
        raise UserError(message)
    console.print(message)
    return folders


def _trial(request: Request, composed: DictConfig) -> str:
    """Raises nothing, because Hydra would report only the first failure."""
    started, job, home = time.perf_counter(), HydraConfig.get(), Path(composed.run_dir)
    swept = [key_of(each) for each in request.overrides if is_sweep(each)]
    words = [word.lstrip("+") for word in job.overrides.task if key_of(word) in swept]
    label = "_".join(map(_as_part_of_a_name, words))[:150]
    # Where the settings themselves are wrong, this folder records that.
    folder = RunFolder(home / f"{label}_{short_hash(words)}".lstrip("_"))
    try:
        config = new_config(resolved(composed, job.runtime.choices, request), request)
        folder = trial_folder(home, label, config)
        Roll(home).enter(job.job.num, folder)
        outcome = f"{folder.state} earlier"
        was_cut_short = folder.read_json("status.json").get("reason") == BUDGET_NOT_SPENT
        if was_cut_short or folder.state not in ("finished", "diverged"):
            in_parallel = "Joblib" in job.launcher._target_  # It shares out the threads itself.
            if in_parallel and len(ranks.local_devices(config.trainer)) > 1:
                raise UserError(
                    "With hydra/launcher=joblib each trial takes one device. Leave out trainer=ddp."
                )
            with on_a_free_gpu(config, home) if in_parallel else nullcontext(config) as placed:
                val = run_trial(placed, folder, Extras(started=started, cache=_cache)).metrics[
                    "val"
                ]
            outcome = f"validation {val['accuracy']:.2%}, " if val else ""
            outcome += f"{time.perf_counter() - started:.1f} s"
    except Busy as error:
        outcome = str(error)
    except Exception as error:
        outcome = record_failure(folder, error)
    console.print(f"{' '.join(words) or 'trial'}: {outcome}")
    return str(folder.path)


def _as_part_of_a_name(override: str) -> str:
    return re.sub(r"[^\w.-]+", "-", override.replace("'", ""))[-40:].strip("-")
