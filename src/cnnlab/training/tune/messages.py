"""What a search and its worker processes say to each other."""

from dataclasses import dataclass, field

from cnnlab.config.schema import TrainConfig
from cnnlab.runs.folder import RunFolder
from cnnlab.training.tune.objective import Scores


@dataclass(frozen=True)
class Ready:
    """A worker's first words."""

    gpus: int


@dataclass(frozen=True)
class Job:
    """A run for a worker to start or resume."""

    config: TrainConfig
    folder: RunFolder
    score: bool = False  # Whether it is the winner, which is finished like any other run.


@dataclass(frozen=True)
class Progress:
    """Before each epoch. The answer is whether to stop."""

    epochs: int
    curve: list[Scores]


@dataclass(frozen=True)
class Ended:
    """The job's folder says what became of it."""

    curve: list[Scores] = field(default_factory=list)
    earlier_seconds: float = 0  # That a resumed run had already taken.
    fault: Exception | None = None  # One that every other trial would meet too.
    is_spent: bool = False  # After an unforeseen error, a process's GPU may refuse all work.
