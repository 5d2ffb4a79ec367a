"""What a task must say. An ONNX file needs one too, so a task imports PyTorch only as it uses it.

Targets are a class's number for each image, or an (images, tags) matrix of flags. Answers have the
same form. A label is a target in words.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor
    from torchmetrics import Metric

    from cnnlab.runs.metrics import Scores, Threshold

PerTag = dict[str, list[float]]  # `scale` and `shift` of each tag's logit, and its `threshold`.
Stored = dict[str, Any] | None  # A blueprint's `threshold`.
FILLER = -1  # The target of an image that only fills a rank's batch.


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]  # As a blueprint names it, and the plural of `noun`.
    noun: ClassVar[str]
    usual_precisions: ClassVar[tuple[float, ...]]  # Every run gives the threshold for these.
    own_losses: ClassVar[Mapping[str, str]]  # Its forms of the shipped losses, by `_target_`.

    per_tag: PerTag | None = None

    # Labels and targets.

    @abstractmethod
    def label_of(self, names: Iterable[str]) -> str: ...

    @abstractmethod
    def names_in(self, label: str) -> list[str]: ...

    @abstractmethod
    def encode(self, labels: Sequence[str], classes: list[str]) -> np.ndarray: ...

    @abstractmethod
    def spell(self, targets: np.ndarray, classes: list[str]) -> np.ndarray: ...

    @abstractmethod
    def members(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of an image's position and the number of a class that it has."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """One number for each image, which a split keeps in proportion."""

    @abstractmethod
    def renumber(
        self, targets: np.ndarray, numbers: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Among `count` classes, in which these have `numbers` or -1; and which images fit."""

    def flags(self, targets: np.ndarray, count: int) -> np.ndarray:
        """(images, classes): whether each has each."""
        flags = np.zeros((len(targets), count), bool)
        flags[self.members(targets)] = True
        return flags

    # From probabilities to answers.

    @abstractmethod
    def decide(
        self, probabilities: np.ndarray, classes: Sequence[str] = (), threshold: Stored = None
    ) -> np.ndarray: ...

    @abstractmethod
    def confidence(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def hits(self, answers: Any, targets: Any) -> Any:
        """Whether each image is wholly right. It takes arrays or tensors."""

    @abstractmethod
    def columns(self, classes: list[str]) -> list[str]:
        """The headers under which a sheet gives every class's probability, if it does."""

    def answers(self, log_probs: Tensor) -> np.ndarray:
        return self.decide(log_probs.exp().numpy())

    def accuracy(self, log_probs: Tensor, targets: np.ndarray) -> float:
        return float(self.hits(self.answers(log_probs), targets).mean())

    # Learning.

    @abstractmethod
    def log_probs(self, logits: Tensor) -> Tensor: ...

    @abstractmethod
    def logits(self, log_probs: Tensor) -> Tensor: ...

    @abstractmethod
    def likeliest(self, logits: Tensor) -> Tensor:
        """The answers, with no threshold."""

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        """Each image's cross-entropy."""

    @abstractmethod
    def for_loss(self, targets: Tensor, among: Tensor | None) -> Tensor:
        """As a loss takes them, with only the classes `among` if given."""

    @abstractmethod
    def to_regress(self, targets: Tensor, count: int) -> Tensor:
        """What least squares should fit, for its outputs to serve as logits."""

    @abstractmethod
    def epoch_metrics(self, count: int) -> tuple[Metric, Metric | None]:
        """Macro F1, and a confusion matrix if there is one. They ignore `FILLER`."""

    def fit_temperature(self, logits: Tensor, targets: Tensor) -> float:
        from cnnlab.tasks.calibration import fit_temperature

        return fit_temperature(logits, targets, self.losses)

    @abstractmethod
    def fitted(self, log_probs: Tensor, targets: np.ndarray) -> tuple[Self, Tensor]:
        """With what it fits beyond a temperature on these held-out answers; and those anew."""

    # Judging.

    @abstractmethod
    def score(
        self,
        log_probs: Tensor,
        targets: np.ndarray,
        classes: list[str],
        groups: np.ndarray | None = None,
    ) -> Scores: ...

    @abstractmethod
    def dispute(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each label: the class that speaks most against it, a score that passes 0.5 where the
        judge disagrees, and the judge's lead over its next answer, whatever the label."""

    def doubts(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The score and lead of `dispute`, in a column for each question that a label answers."""
        _, scores, leads = self.dispute(logits, targets)
        return scores[:, None], leads[:, None]

    @abstractmethod
    def suggest(self, targets: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """The targets as the classes from `dispute` would have them."""

    @abstractmethod
    def to_find(self, positive: list[str], classes: list[str]) -> list[list[str]]:
        """For a goal on these classes, the `positive` of each threshold."""

    @abstractmethod
    def holding(self, asked: list[Threshold], classes: list[str]) -> tuple[Self, Stored]:
        """Itself and a blueprint's `threshold`, which between them hold the user's thresholds."""
