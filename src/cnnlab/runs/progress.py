"""One progress bar for the whole run, and a line for each epoch."""

import datetime
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cnnlab.console import console, progress_bar


class Progress(Callback):
    def __init__(self, epochs: int) -> None:
        self.epochs, self.bar = epochs, progress_bar()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.num_training_batches
        self.task = self.bar.add_task(
            "Training", total=self.epochs * steps, completed=int(trainer.current_epoch * steps)
        )
        self.bar.start()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.advance(self.task)

    def on_train_end(self, *_: Any) -> None:
        self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.bar.stop()

    def print_epoch(self, entry: dict[str, Any]) -> None:
        parts = [f"Epoch {entry['epoch']:>{len(str(self.epochs))}}/{self.epochs}"]
        parts += [
            f"{side} loss {entry[f'{side}_loss']:.4f}, accuracy {entry[f'{side}_accuracy']:6.2%}"
            for side in ("train", "val")
            if f"{side}_loss" in entry
        ]
        left = datetime.timedelta(seconds=round(entry["seconds"] * (self.epochs - entry["epoch"])))
        console.print("   ".join([*parts, f"{entry['seconds']:.1f} s, {left} left"]))
