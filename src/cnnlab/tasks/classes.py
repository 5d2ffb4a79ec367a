"""Each image has exactly one class."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnnlab.errors import UserError
from cnnlab.tasks.task import FILLER, Stored, Task

if TYPE_CHECKING:
    from torch import Tensor
    from torchmetrics import Metric

    from cnnlab.runs.metrics import Scores, Threshold

NO_ANSWER = -1
_STORED = ("positive", "value", "goal", "target", "chosen_on")


class Classes(Task):
    name, noun = "classes", "class"
    usual_precisions = (0.95, 0.99)
    own_losses = {}  # noqa: RUF012

    def label_of(self, names: Iterable[str]) -> str:
        (name,) = names
        return name

    def names_in(self, label: str) -> list[str]:
        return [label]

    def encode(self, labels: Sequence[str], classes: list[str]) -> np.ndarray:
        number = {name: position for position, name in enumerate(classes)}
        return np.array([number[label] for label in labels], np.int64)

    def spell(self, targets: np.ndarray, classes: list[str]) -> np.ndarray:
        return np.array(classes, dtype=object)[targets]

    def members(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(targets)), targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def renumber(
        self, targets: np.ndarray, numbers: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return numbers[targets], numbers[targets] >= 0

    def decide(
        self, probabilities: np.ndarray, classes: Sequence[str] = (), threshold: Stored = None
    ) -> np.ndarray:
        """A threshold with positive classes picks their side or the other, and the likeliest class
        of that side answers. One without is a least confidence, under which is `NO_ANSWER`."""
        if not threshold:
            return probabilities.argmax(1)
        is_positive = np.array([name in threshold["positive"] for name in classes])
        if not is_positive.any():
            passes = probabilities.max(1) >= threshold["value"]
            return np.where(passes, probabilities.argmax(1), NO_ANSWER)
        passes = probabilities[:, is_positive].sum(1) >= threshold["value"]
        return np.where(passes[:, None] == is_positive, probabilities, -1).argmax(1)

    def confidence(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(answers)), answers]

    def hits(self, answers: Any, targets: Any) -> Any:
        return answers == targets

    def columns(self, classes: list[str]) -> list[str]:
        return []

    def log_probs(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)

    def logits(self, log_probs: Tensor) -> Tensor:
        return log_probs

    def likeliest(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        from torch.nn import functional

        return functional.cross_entropy(
            logits, targets, reduction="none", label_smoothing=smoothing
        )

    def for_loss(self, targets: Tensor, among: Tensor | None) -> Tensor:
        import torch

        return targets if among is None else torch.searchsorted(among, targets)

    def to_regress(self, targets: Tensor, count: int) -> Tensor:
        from torch.nn import functional

        return functional.one_hot(targets, count).float()

    def epoch_metrics(self, count: int) -> tuple[Metric, Metric | None]:
        from torchmetrics.classification import MulticlassConfusionMatrix, MulticlassF1Score

        return (
            MulticlassF1Score(count, average="macro", ignore_index=FILLER, validate_args=False),
            MulticlassConfusionMatrix(count, ignore_index=FILLER, validate_args=False),
        )

    def fitted(self, log_probs: Tensor, targets: np.ndarray) -> tuple[Self, Tensor]:
        return self, log_probs

    def score(
        self,
        log_probs: Tensor,
        targets: np.ndarray,
        classes: list[str],
        groups: np.ndarray | None = None,
    ) -> Scores:
        from cnnlab.tasks.class_scores import score_classes

        return score_classes(log_probs, targets, classes, groups)

    def dispute(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        probabilities, top = logits.softmax(1), logits.topk(min(2, logits.shape[1])).values
        own = probabilities.gather(1, targets[:, None])[:, 0]
        rival, suggested = probabilities.scatter(1, targets[:, None], -1).max(1)
        return suggested, (1 + rival - own) / 2, top[:, 0] - top[:, -1]

    def suggest(self, targets: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        return rivals

    def to_find(self, positive: list[str], classes: list[str]) -> list[list[str]]:
        if len(positive) == len(classes):
            raise UserError("positive= names every class, which leaves nothing to tell them from.")
        return [positive]

    def holding(self, asked: list[Threshold], classes: list[str]) -> tuple[Self, Stored]:
        return self, next(({key: dict(each)[key] for key in _STORED} for each in asked), None)
