"""One progress bar for the whole run, and a line for each epoch."""

import datetime
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cnnlab.console import console, progress_bar
from cnnlab.runs.history import Epoch


class Progress(Callback):
    """It must come after the callback that fills `history`."""

    def __init__(self, history: list[Epoch]) -> None:
        self._history, self._bar = history, progress_bar()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._epochs, steps = trainer.max_epochs or 0, trainer.num_training_batches
        self._task = self._bar.add_task(
            "Training", total=self._epochs * steps, completed=int(trainer.current_epoch * steps)
        )
        if not trainer.progress_bar_callback:  # The user has asked for one of Lightning's.
            self._bar.start()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._bar.advance(self._task)

    def on_train_epoch_end(self, *_: Any) -> None:
        entry, epochs = self._history[-1], self._epochs
        parts = [f"Epoch {entry.epoch:>{len(str(epochs))}}/{epochs}"]
        if entry.train_loss is not None:
            parts.append(f"train loss {entry.train_loss:.4f}, accuracy {entry.train_accuracy:6.2%}")
        if entry.val_loss is not None:
            parts.append(f"val loss {entry.val_loss:.4f}, accuracy {entry.val_accuracy:6.2%}")
        left = datetime.timedelta(seconds=round(entry.seconds * max(0, epochs - entry.epoch)))
        console.print("   ".join([*parts, f"{entry.seconds:.1f} s, {left} left"]))

    def on_train_end(self, *_: Any) -> None:
        self._bar.stop()

    def on_exception(self, *_: Any) -> None:
        self._bar.stop()
