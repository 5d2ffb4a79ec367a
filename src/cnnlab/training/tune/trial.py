"""What a search knows of one trial."""

from dataclasses import dataclass, field

from cnnlab.config.space import Point
from cnnlab.training.tune.objective import Scores


@dataclass
class Trial:
    number: int  # Counted from 1.
    point: Point
    state: str = "unfinished"  # Then trained, pruned, diverged or failed, as its folder says.
    reason: str = ""
    val: Scores = field(default_factory=dict)  # Of the model that it kept, once it is trained.
    epochs: int = 0  # That it would run if nothing stopped it.
    curve: list[Scores] = field(default_factory=list)  # By epoch; empty for one not validated.
    seconds: float = 0

    @property
    def name(self) -> str:
        return f"trial_{self.number:03}"
