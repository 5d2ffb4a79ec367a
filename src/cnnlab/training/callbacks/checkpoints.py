"""Writing `last.ckpt` and `best.ckpt`."""

from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer, callbacks
from lightning.pytorch.plugins.io import TorchCheckpointIO

from cnnlab.models.classifier import Classifier
from cnnlab.runs.checkpoint import OUR_KEY, add_record, save_content
from cnnlab.runs.history import best_epoch
from cnnlab.runs.migrations import migrate_callback_states
from cnnlab.training.state import Run

_KEPT_IN_BEST = (
    *("state_dict", "hyper_parameters", "epoch", "global_step"),
    *("pytorch-lightning_version", OUR_KEY),
)


class Checkpoints(callbacks.Checkpoint):
    """Writes `last.ckpt` after every epoch, where Lightning's would do so only on improvement.

    With `keeps_final`, the best is what the weights are once the other callbacks have finished.
    """

    def __init__(self, run: Run, keeps_final: bool) -> None:
        self._run, self._keeps_final = run, keeps_final

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Classifier)
        folder, record = self._run.folder, self._run.record
        record.seconds = self._run.seconds()
        is_best = best_epoch(record.history, pl_module.recipe.keep) == len(record.history)
        trainer.save_checkpoint(folder.last, False, {"best": folder.best} if is_best else {})

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._keeps_final:
            trainer.save_checkpoint(self._run.folder.best, False, {"best": self._run.folder.best})

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        add_record(checkpoint, self._run.record)

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # Lightning would put the stored patience in place of one that was given anew.
        for stopper in trainer.early_stopping_callbacks:
            if state := checkpoint["callbacks"].get(stopper.state_key):
                state["patience"] = stopper.patience


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own stages the file on another disk, and swallows a PermissionError."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        """The option `best` names a file that gets the weights without the optimiser's state."""
        # The best goes first: a kill between the two repeats the epoch, and so writes it again.
        if best := (storage_options or {}).get("best"):
            save_content(best, {key: checkpoint[key] for key in _KEPT_IN_BEST})
        if Path(path) != best:
            save_content(Path(path), checkpoint)

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return migrate_callback_states(super().load_checkpoint(*args, **kwargs))
