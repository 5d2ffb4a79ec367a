"""What a checkpoint says of the run that wrote it."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, TypedDict

from cnnlab.config.setting import Node
from cnnlab.runs.history import Epoch
from cnnlab.runs.metrics import Budget, LrSearch, SourceScores
from cnnlab.runs.summary import Summary

if TYPE_CHECKING:
    from torch import Tensor


class Ancestor(TypedDict):
    """A run on photos that this one was fine-tuned from, directly or not."""

    data: Node  # Its config's.
    provenance: dict[str, Any]


class Familiar(TypedDict):
    """What `models.strangeness` compares a photo with."""

    references: dict[str, Tensor] | None  # None where they are the kernel head's landmarks.
    weights: Tensor  # Of the squared distance to each.


@dataclass(kw_only=True)
class RunRecord:
    """A checkpoint from a Trainer of the user's own has only the defaults."""

    config: Node | None = None
    history: list[Epoch] = field(default_factory=list)
    seconds: float = 0  # Summed over resumptions.
    fingerprint: str = ""  # Of the data and its split.
    provenance: dict[str, Any] | None = None  # See `data.photos.provenance`.
    corrupted: bool = False  # Whether it, or a source, has trained on MNIST-C's corruptions.
    lr_search: LrSearch | None = None
    budget: Budget | None = None
    disputes: list[Any] | None = None  # Tensors: for every image, a rival label and its score.
    left_out: dict[str, list[str]] = field(default_factory=dict)  # Augmentation: two classes.
    before: SourceScores | None = None
    ancestors: list[Ancestor] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # Of the source's classes that the data lacks.
    dropped: list[str] = field(default_factory=list)
    rehearsed: dict[str, int] = field(default_factory=dict)  # By side: photos of its sources.
    summary: Summary | None = None  # Only the best.ckpt of a scored run has these two.
    familiar: Familiar | None = None

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        values = {each.name: plain[each.name] for each in fields(cls) if each.name in plain}
        values["history"] = [Epoch(**entry) for entry in plain.get("history", [])]
        return cls(**values)

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"history": [entry.to_plain() for entry in self.history]}
