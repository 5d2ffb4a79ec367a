"""Adding each epoch to a run's history, and ending a run that has diverged or stalled."""

import math
import time

from lightning.pytorch import Callback, LightningModule, Trainer

from cnnlab.models.classifier import Classifier
from cnnlab.runs.history import Epoch, has_stalled
from cnnlab.training.source_scores import validate_each_corruption
from cnnlab.training.state import Run


class History(Callback):
    """It keeps no state of its own, as the run's record goes into each checkpoint."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._epoch_started = self._val_started = self._val_seconds = 0.0

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._epoch_started, self._val_seconds = time.perf_counter(), 0.0

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._val_started = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._val_seconds += time.perf_counter() - self._val_started

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Classifier)
        history, scores = self._run.record.history, pl_module.epoch_scores()
        if not all(map(math.isfinite, scores.values())):
            raise self._run.diverged(len(history) + 1, pl_module.lr)
        entry = Epoch(epoch=len(history) + 1, val_seconds=self._val_seconds, **scores)  # type: ignore[arg-type]
        self._add_stage(entry, pl_module)
        entry.seconds, entry.time = time.perf_counter() - self._epoch_started, time.time()
        history.append(entry)
        trainer.should_stop |= has_stalled(
            history, pl_module.recipe.keep, pl_module.recipe.patience
        )

    def _add_stage(self, entry: Epoch, classifier: Classifier) -> None:
        """After each stage, validation accuracy on every folder: what was gained and forgotten."""
        data = self._run.data
        stage, within = divmod(entry.epoch, self._run.config.epochs)
        if not within and 0 < stage <= len(data.stages) and len(data.splits.val):
            entry.stage = data.stages[stage - 1]
            entry.corruptions = validate_each_corruption(classifier, self._run)
