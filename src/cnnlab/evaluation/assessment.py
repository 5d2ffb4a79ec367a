"""From a model's predictions to its `Metrics`."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from cnnlab.data.augment import Augment
from cnnlab.data.images import Splits
from cnnlab.devices.hardware import Hardware, versions
from cnnlab.errors import UserError
from cnnlab.evaluation.robustness import measure_robustness
from cnnlab.evaluation.scores import accuracy_and_loss, by_corruption, corruption_mean, score
from cnnlab.evaluation.suspects import Suspect, count_suspects, dispute, rank_suspects
from cnnlab.evaluation.verdicts import verdicts
from cnnlab.inference.ensemble import Ensemble
from cnnlab.inference.predictor import DIVERGED
from cnnlab.models.plain import Predictions
from cnnlab.models.summary import count_parameters, summarize
from cnnlab.runs.metrics import DataSummary, Metrics, Scores, TrainingSummary, WithOverlap


@dataclass(frozen=True)
class Evaluation:
    """A model with its predictions for the held-out images."""

    ensemble: Ensemble
    splits: Splits
    test: Predictions
    val: Tensor | None = None  # Log-probabilities.
    disputes: list[Tensor] | None = None  # Of every label, where a fair judge was at hand.
    training: TrainingSummary = field(default_factory=TrainingSummary)
    augment: Augment | None = None  # What it trained with.

    def without_overlap(self) -> "Evaluation":
        """With only the test images behind the headline."""
        scored = self.splits.scored
        return replace(self, splits=self.splits.without_overlap(), test=self.test.of(scored))

    def as_listed(self) -> "Evaluation":
        """With the test images that the counts and the sheets hold."""
        return self if self.splits.lists_overlap else self.without_overlap()

    def rank_suspects(self) -> list[Suspect]:
        if self.disputes:
            return rank_suspects(list(self.splits.sides.values()), *self.disputes)
        judged = [self.splits.val, self.splits.test]
        log_probs = self.test.final if self.val is None else torch.cat([self.val, self.test.final])
        labels = torch.from_numpy(np.concatenate([images.labels for images in judged]))
        return rank_suspects(judged, *dispute(log_probs, labels))


def describe_data(splits: Splits) -> DataSummary:
    return DataSummary(
        classes=splits.classes,
        counts={side: len(images) for side, images in splits.sides.items()},
        class_counts=splits.class_counts(),
        image_shape=list(splits.test.shape),
        layout=splits.layout,
        notes=splits.notes,
        caveats=splits.caveats,
        skipped=splits.skipped,
    )


def assess(evaluation: Evaluation, hardware: Hardware, with_robustness: bool) -> Metrics:
    """Every rank must call it. The caller adds the total time."""
    if not all(each.isfinite().all() for each in evaluation.test):
        raise UserError(DIVERGED)
    headline, ensemble = evaluation.without_overlap(), evaluation.ensemble
    members, val = ensemble.members, evaluation.splits.val
    counts = [count_parameters(member) for member in members]
    robustness, val_scores = None, None
    if with_robustness:
        robustness = measure_robustness(ensemble, headline.splits.test, hardware)
    if evaluation.val is not None and len(val):
        val_scores = accuracy_and_loss(evaluation.val, torch.from_numpy(val.labels))
    metrics = Metrics(
        **vars(describe_data(evaluation.as_listed().splits)),
        **vars(evaluation.training),
        hardware=hardware.describe(),
        versions=versions(),
        parameters={key: sum(count[key] for count in counts) for key in counts[0]},
        layers=summarize(members[0]) if len(members) == 1 else [],
        temperatures=[member.blueprint.temperature for member in members],
        val=val_scores,
        test=replace(_test_scores(headline), with_overlap=_with_overlap(evaluation)),
        robustness=robustness,
        suspects=count_suspects(evaluation.rank_suspects(), bool(evaluation.disputes)),
        seconds={"total": 0, "epochs": [each.seconds for each in evaluation.training.history]},
    )
    return replace(metrics, verdicts=verdicts(metrics))


def _test_scores(evaluation: Evaluation) -> Scores:
    test, (plain, final) = evaluation.splits.test, evaluation.test
    scores = score(final, torch.from_numpy(test.labels), evaluation.splits.classes, test.groups)
    if evaluation.ensemble.uses_tta:
        scores.accuracy_without_tta = float((plain.argmax(1).numpy() == test.labels).mean())
    if test.corruptions is not None:
        scores.corruptions = by_corruption(final.argmax(1).numpy() == test.labels, test.corruptions)
        scores.corruption_mean = corruption_mean(scores.corruptions)
    return scores


def _with_overlap(evaluation: Evaluation) -> WithOverlap | None:
    overlap, test = evaluation.splits.overlapping, evaluation.splits.test
    if not overlap.any():
        return None
    hits = evaluation.test.final.argmax(1).numpy() == test.labels
    return {"accuracy": float(hits.mean()), "images": len(test), "overlapping": int(overlap.sum())}
