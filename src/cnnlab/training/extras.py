"""What a caller adds to a run's config, and no run stores."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger

from cnnlab.runs.metrics import Budget
from cnnlab.training.preparing import SplitsCache


@dataclass(frozen=True)
class Extras:
    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()
    started: float = field(default_factory=time.perf_counter)  # The run's time counts from here.
    cache: SplitsCache = field(default_factory=SplitsCache)
    score: bool = True  # If not, it stops after its last epoch, and leaves the test set alone.
    budget: Budget | None = None  # The search that chose the config.
