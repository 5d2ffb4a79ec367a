"""The callback that closes each epoch: its history, its checkpoints and early stopping."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer, callbacks
from lightning.pytorch.plugins.io import TorchCheckpointIO

from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier
from cnnlab.report.tensorboard import EventFile
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.ranks import from_all
from cnnlab.runs.signals import raise_on_signals

History = list[dict[str, Any]]
_KEPT_IN_BEST = ("state_dict", "epoch", "global_step", "pytorch-lightning_version", "cnnlab")


def best_epoch(history: History, keep: str) -> int:
    """Counted from 1. With no validation, or `keep: last`, it is the last epoch."""
    validated = [entry for entry in history if "val_loss" in entry]
    if keep == "last" or not validated:
        return len(history)
    by_accuracy = keep == "accuracy"
    return min(validated, key=lambda e: (-e["val_accuracy"] * by_accuracy, e["val_loss"]))["epoch"]


def has_stalled(history: History, keep: str, patience: int | None) -> bool:
    judged_by = "accuracy" if keep == "last" else keep
    return patience is not None and len(history) - best_epoch(history, judged_by) >= patience


def diverged(folder: RunFolder, is_leader: bool, epoch: int, lr: float) -> UserError:
    """Record that the run has diverged, on all ranks together, and give the error to raise."""
    reason = f"The loss diverged in epoch {epoch}. Train again with an lr below {lr:g}."
    if is_leader:
        folder.set_state("diverged", reason)
    from_all(None)
    return UserError(reason)


class Recorder(callbacks.Checkpoint):
    """Writes `last.ckpt` after every epoch, where Lightning's would do so only on improvement.

    `record` goes into each checkpoint. It holds the history, which is all the state kept here.
    """

    def __init__(
        self,
        folder: RunFolder,
        record: dict[str, Any],
        started: float,
        more_scores: Callable[[int], dict[str, Any]],
        on_epoch: Callable[[dict[str, Any]], None],
    ) -> None:
        self.folder, self.record, self.started = folder, record, started
        self.more_scores, self.on_epoch = more_scores, on_epoch
        self._epoch_started = self._val_started = self._val_seconds = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        raise_on_signals()  # Lightning has just put in its own handler, which exits with 0.

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._epoch_started, self._val_seconds = time.perf_counter(), 0.0

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._val_started = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._val_seconds = time.perf_counter() - self._val_started

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Classifier)
        history, recipe = self.record["history"], pl_module.recipe
        epoch = len(history) + 1
        if not all(map(math.isfinite, pl_module.scores.values())):
            raise diverged(self.folder, trainer.is_global_zero, epoch, recipe.lr)
        entry = {"epoch": epoch, **pl_module.scores, **self.more_scores(epoch)}
        entry["val_seconds"] = self._val_seconds
        history.append(
            entry | {"seconds": time.perf_counter() - self._epoch_started, "time": time.time()}
        )
        self.record["seconds"] = time.perf_counter() - self.started
        is_best = best_epoch(history, recipe.keep) == epoch
        trainer.save_checkpoint(
            self.folder.last, False, {"also_as_best": is_best and self.folder.best}
        )
        if trainer.is_global_zero:
            EventFile(self.folder.path).add_epoch(history[-1])
        self.on_epoch(history[-1])
        trainer.should_stop |= has_stalled(history, recipe.keep, recipe.patience)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["cnnlab"] = self.record  # The classifier adds its blueprint after this.


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own stages the file on another disk, and swallows a PermissionError."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # The best goes first: a kill between the two repeats the epoch, and so writes it again.
        if best := (storage_options or {}).get("also_as_best"):
            Checkpoint(best, {key: checkpoint[key] for key in _KEPT_IN_BEST}).save()
        Checkpoint(Path(path), checkpoint).save()
