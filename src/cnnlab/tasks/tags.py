"""Each image has any number of tags, and each tag is a question of yes or no."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnnlab.tasks.task import FILLER, Stored, Task

if TYPE_CHECKING:
    from torch import Tensor
    from torchmetrics import Metric

    from cnnlab.runs.metrics import Scores, Threshold

NO_TAGS, BETWEEN = "(none)", ";"


class Tags(Task):
    name, noun = "tags", "tag"
    usual_precisions = ()
    own_losses = {  # noqa: RUF012
        "torch.nn.CrossEntropyLoss": "cnnlab.models.losses.TagLoss",
        "cnnlab.models.losses.FocalLoss": "cnnlab.models.losses.TagLoss",
    }

    @property
    def thresholds(self) -> np.ndarray:
        return np.array(self.per_tag["threshold"] if self.per_tag else 0.5)

    def label_of(self, names: Iterable[str]) -> str:
        """`desert;sea`, or a list in JSON where that would be misread."""
        names = sorted(set(names))
        if any(BETWEEN in name or name == NO_TAGS or name.startswith("[") for name in names):
            return json.dumps(names, ensure_ascii=False)
        return BETWEEN.join(names) or NO_TAGS

    def names_in(self, label: str) -> list[str]:
        if label.startswith("["):
            with suppress(ValueError):
                return list(map(str, json.loads(label)))
        return [] if label == NO_TAGS else list(filter(None, map(str.strip, label.split(BETWEEN))))

    def encode(self, labels: Sequence[str], classes: list[str]) -> np.ndarray:
        number, rows = {name: n for n, name in enumerate(classes)}, dict.fromkeys(labels, 0)
        table = np.zeros((len(rows), len(classes)), bool)
        for row, label in enumerate(rows):
            rows[label] = row
            table[row, [number[name] for name in self.names_in(label)]] = True
        return table[[rows[label] for label in labels]]

    def spell(self, targets: np.ndarray, classes: list[str]) -> np.ndarray:
        labels = [self.label_of(classes[n] for n in row.nonzero()[0]) for row in targets]
        return np.array(labels, dtype=object)

    def members(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions, numbers = targets.nonzero()
        return positions, numbers

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Its rarest tag. Every tag is then shared out in proportion, and the rare ones exactly."""
        order = np.argsort(targets.sum(0), kind="stable")
        return np.where(targets.any(1), order[targets[:, order].argmax(1)], len(order))

    def renumber(
        self, targets: np.ndarray, numbers: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        moved = np.zeros((len(targets), count), bool)
        moved[:, numbers[numbers >= 0]] = targets[:, numbers >= 0]
        return moved, np.full(len(targets), (numbers >= 0).any())

    def decide(
        self, probabilities: np.ndarray, classes: Sequence[str] = (), threshold: Stored = None
    ) -> np.ndarray:
        return probabilities >= self.thresholds

    def confidence(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """That of the least sure yes or no."""
        return np.where(answers, probabilities, 1 - probabilities).min(1)

    def hits(self, answers: Any, targets: Any) -> Any:
        return (answers == targets).all(1)

    def columns(self, classes: list[str]) -> list[str]:
        return [f"p_{name}" for name in classes]

    def log_probs(self, logits: Tensor) -> Tensor:
        from torch.nn import functional

        if own := self.per_tag:
            logits = logits * logits.new_tensor(own["scale"]) + logits.new_tensor(own["shift"])
        return -functional.softplus(-logits)  # In ONNX, logsigmoid is the log of a rounded sigmoid.

    def logits(self, log_probs: Tensor) -> Tensor:
        return log_probs - (-log_probs.expm1()).clamp(min=1e-37).log()

    def likeliest(self, logits: Tensor) -> Tensor:
        return logits > 0

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        from torch.nn import functional

        soft = targets.to(logits) * (1 - smoothing) + smoothing / 2
        return functional.binary_cross_entropy_with_logits(logits, soft, reduction="none").mean(1)

    def for_loss(self, targets: Tensor, among: Tensor | None) -> Tensor:
        return (targets if among is None else targets[:, among]).float()

    def to_regress(self, targets: Tensor, count: int) -> Tensor:
        return targets.float() - 0.5

    def epoch_metrics(self, count: int) -> tuple[Metric, Metric | None]:
        from torchmetrics.classification import MultilabelF1Score

        f1 = MultilabelF1Score(count, average="macro", ignore_index=FILLER, validate_args=False)
        return f1, None

    def fitted(self, log_probs: Tensor, targets: np.ndarray) -> tuple[Self, Tensor]:
        from cnnlab.tasks.calibration import fit_each_tag

        if not (len(targets) and log_probs.isfinite().all()):
            return self, log_probs
        logits = self.logits(log_probs)
        fitted = replace(self, per_tag=fit_each_tag(logits.double().numpy(), targets))
        return fitted, fitted.log_probs(logits)

    def score(
        self,
        log_probs: Tensor,
        targets: np.ndarray,
        classes: list[str],
        groups: np.ndarray | None = None,
    ) -> Scores:
        from cnnlab.tasks.tag_scores import score_tags

        return score_tags(self, log_probs, targets, classes, groups)

    def dispute(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        against, rivals = logits.where(~targets, -logits).max(1)
        return rivals, against.sigmoid(), logits.abs().amin(1)

    def doubts(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return logits.where(~targets, -logits).sigmoid(), logits.abs()

    def suggest(self, targets: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        return targets ^ (np.arange(targets.shape[1]) == rivals[:, None])

    def to_find(self, positive: list[str], classes: list[str]) -> list[list[str]]:
        return [[name] for name in positive or classes]

    def holding(self, asked: list[Threshold], classes: list[str]) -> tuple[Self, Stored]:
        if not self.per_tag:
            return self, None
        own = dict(zip(classes, self.per_tag["threshold"], strict=True))
        own |= {each["positive"][0]: each["value"] or 0 for each in asked}
        return replace(self, per_tag=self.per_tag | {"threshold": list(own.values())}), None
