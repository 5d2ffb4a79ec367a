"""Inside a worker process: running jobs one after another, and asking whether to prune."""

import errno
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from cnnlab.config.schema import TrainConfig
from cnnlab.devices.hardware import usable_gpus
from cnnlab.devices.ranks import adopt_outside_launcher
from cnnlab.errors import UserError
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import Busy
from cnnlab.training.preparing import SplitsCache
from cnnlab.training.run import Extras
from cnnlab.training.trials import on_a_free_gpu, record_failure, run_trial
from cnnlab.training.tune.messages import Ended, Job, Progress, Ready
from cnnlab.training.tune.objective import Scores

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class Pruned(Exception):
    """Leaves a trial at once, where `trainer.should_stop` would go on to score it."""


class Unsearchable(UserError):
    """No trial can be judged."""


class Pruning(Callback):
    """Asks before each epoch, so a pruned trial has a checkpoint and an ended one is never cut."""

    def __init__(self, search: Connection, curve: list[Scores]) -> None:
        self._search, self._curve = search, curve

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if not len(trainer.datamodule.splits.val):  # type: ignore[attr-defined]
            raise Unsearchable("A search chooses on validation images. Raise data.val_fraction.")

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epochs = trainer.max_epochs or 0
        self._search.send(Progress(epochs, self._curve))
        if self._search.recv():
            raise Pruned(
                f"After epoch {len(self._curve)} of {epochs} it was behind the median of the"
                " trials that had run to their end."
            )

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._curve.append(_validation_scores(pl_module.val_scores))  # type: ignore[arg-type]


def serve(search: Connection, config: TrainConfig, home: Path) -> None:
    """The search answers `Ready` with the number of workers, then sends jobs, and at last None."""
    search.send(Ready(usable_gpus(config.trainer)))
    workers, cache = search.recv(), SplitsCache()
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    # A worker keeps its GPU, as it would leave memory behind on each one that it had used.
    with on_a_free_gpu(config, home) as placed:
        while job := search.recv():
            if config.trainer.devices == 1:  # The user has not named one.
                trainer = replace(job.config.trainer, devices=placed.trainer.devices)
                job = replace(job, config=replace(job.config, trainer=trainer))
            search.send(_run(job, search, cache))


def _run(job: Job, search: Connection, cache: SplitsCache) -> Ended:
    curve: list[Scores] = []
    earlier_seconds = 0.0
    try:
        if adopt_outside_launcher():
            raise Unsearchable("Start a search once, not through torchrun or srun.")
        if job.folder.last.exists():
            record = Checkpoint.open(job.folder.last).record
            curve += [_validation_scores(epoch.to_plain()) for epoch in record.history]
            earlier_seconds = record.seconds
        callbacks = [] if job.score else [Pruning(search, curve)]
        run_trial(job.config, job.folder, Extras(callbacks, cache=cache, score=job.score))
    except Pruned as stop:
        job.folder.set_state("pruned", str(stop))
    except (Unsearchable, Busy) as fault:
        return Ended(fault=fault)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            return Ended(fault=error)
        record_failure(job.folder, error)
        return Ended(curve, earlier_seconds, is_spent=not isinstance(error, UserError))
    return Ended(curve, earlier_seconds)


def _validation_scores(figures: dict[str, Any]) -> Scores:
    names = ("accuracy", "f1", "loss")
    return {name: figures[f"val_{name}"] for name in names if f"val_{name}" in figures}
