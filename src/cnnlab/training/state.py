"""A training run in progress, which each of its steps is handed."""

import time
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.trust import foreign_code
from cnnlab.data.images import Splits
from cnnlab.data.module import ImageData
from cnnlab.devices.hardware import Hardware
from cnnlab.devices.ranks import barrier
from cnnlab.errors import UserError
from cnnlab.evaluation.advice.settings import after_divergence
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import Metrics
from cnnlab.runs.record import RunRecord


@dataclass(kw_only=True)
class Run:
    config: TrainConfig
    folder: RunFolder
    hardware: Hardware
    data: ImageData
    as_read: Splits  # Before a source's classes and photos were added.
    record: RunRecord  # What every checkpoint carries; after resuming, the last one's.
    resumed: Checkpoint | None
    source: Checkpoint | None  # Of a fine-tuning that has not begun yet.
    lineage: list[Splits]  # The photos of the runs that it is fine-tuned from.
    spared_classes: list[int]  # Kept from a source, with no images to train on.
    is_done: bool  # Whether it has finished before, and has not been given more to do.
    started: float  # By `time.perf_counter()`, as if it had never been stopped.
    deadline: float | None = None  # By that clock too: when a budget ends its training.
    out_of_fold: Tensor | None = None  # A new kernel head's logits for the training images.

    @property
    def epochs(self) -> int:
        """Over all stages."""
        return self.config.epochs * max(1, len(self.data.stages))

    def reconfigure(self, config: TrainConfig) -> None:
        self.config, self.record.config = config, to_plain(config)

    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def model_in(self, checkpoint: Checkpoint, **changes: Any) -> PlainClassifier:
        """The classifier in its own checkpoint or its source's, whose code the config also runs."""
        trust = foreign_code({"model": self.config.model})
        return PlainClassifier.from_checkpoint(checkpoint, trust, **changes)

    def finished_metrics(self) -> Metrics | None:
        """Those of a finished run that has not trained since."""
        if self.folder.state == "finished" and (self.folder.path / "metrics.json").exists():
            return self.folder.read_metrics()
        return None

    def diverged(self, epoch: int, lr: float) -> UserError:
        """Record that it has diverged, on all ranks together, and give the error to raise."""
        advice = after_divergence(self.config, epoch, lr)
        reason = f"{advice['finding']} {advice['command']}"
        if self.hardware.is_leader:
            self.folder.set_state("diverged", reason)
        barrier()
        return UserError(reason)
