"""From a model's predictions to its `Metrics`."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, Splits
from cnnlab.devices.hardware import Hardware, versions
from cnnlab.errors import UserError
from cnnlab.evaluation.corruptions import by_corruption, corruption_mean
from cnnlab.evaluation.held_out import HeldOut, groups_of
from cnnlab.evaluation.probe import can_be_judged
from cnnlab.evaluation.robustness import measure_robustness
from cnnlab.evaluation.suspects import Suspect, count_suspects, rank_suspects
from cnnlab.evaluation.thresholds import outcome
from cnnlab.evaluation.verdicts import verdicts
from cnnlab.evaluation.wrong_labels import estimate_wrong_labels
from cnnlab.inference.answers import DIVERGED
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.plain import Predictions
from cnnlab.models.summary import count_parameters, summarize
from cnnlab.runs.metrics import (
    DataSummary,
    Metrics,
    Scores,
    Threshold,
    TrainingSummary,
    WithOverlap,
)
from cnnlab.tasks.task import Task


@dataclass(frozen=True)
class CrossValidation:
    """Each image's answer from the model that was trained without its fold."""

    images: ImageSet
    log_probs: Tensor
    folds: np.ndarray  # From 0.
    task: Task  # As fitted on these answers.
    temperature: float = 1  # What calibrated the answers.
    left_out: int = 0
    heads: list[nn.Module] = field(default_factory=list)  # By fold, where only the head differs.
    unfitted: Tensor | None = None  # The answers with only the temperature.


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
    cv: CrossValidation | None = None
    held_out: HeldOut | None = None
    thresholds: list[Threshold] = field(default_factory=list)  # Not yet tried on the test set.

    @property
    def explained_task(self) -> Task:
        return self.cv.task if self.cv else self.ensemble.task

    def explained(self) -> Evaluation:
        """With the images that the report explains as its test set."""
        if not self.cv:
            return self.without_overlap()
        splits = replace(self.splits, test=self.cv.images, overlap=None)
        return replace(self, splits=splits, test=Predictions(self.cv.log_probs, self.cv.log_probs))

    def without_overlap(self) -> Evaluation:
        """With only the test images behind the headline."""
        scored = self.splits.scored
        return replace(self, splits=self.splits.without_overlap(), test=self.test.of(scored))

    def as_listed(self) -> Evaluation:
        """With the test images that the counts and the sheets hold."""
        return self if self.splits.lists_overlap else self.without_overlap()

    def rank_suspects(self) -> list[Suspect]:
        splits = self.splits
        if self.disputes and not self.cv:
            return rank_suspects(
                list(splits.sides.values()), self.disputes[0], self.disputes[1], splits.classes
            )
        judged = [] if self.val is None else [(splits.val, self.val)]
        if self.cv:
            judged = [(self.cv.images, self.cv.log_probs)]
        if splits.test_was_given or not self.cv:
            judged.append((splits.test, self.test.final))
        sets, log_probs = zip(*judged, strict=True)
        targets = torch.from_numpy(np.concatenate([images.targets for images in sets]))
        rivals, scores, _ = splits.task.dispute(splits.task.logits(torch.cat(log_probs)), targets)
        if self.cv:  # A class with a single fold is unknown to the model that judged it.
            known = can_be_judged(self.cv.images.labels, self.cv.folds)
            scores[: len(known)] *= torch.from_numpy(known)
        return rank_suspects(list(sets), rivals, scores, splits.classes)

    def count_wrong_labels(self, is_whole_set: bool) -> dict[str, Any]:
        """The keys of `Suspects` that estimate them. The test labels take no part."""
        if not self.held_out:
            return {}
        train, val = self.splits.train, self.splits.val
        total = len(train) + len(val)
        # The stored judge is not calibrated tag by tag.
        if self.disputes and len(self.disputes) == 3 and not self.held_out.task.per_tag:
            scores, leads = (column[:total, None] for column in self.disputes[1:])
            groups = groups_of([train, val])
        else:
            task, groups = self.held_out.task, self.held_out.groups
            logits = task.logits(self.held_out.log_probs)
            scores, leads = task.doubts(logits, torch.from_numpy(self.held_out.targets))
        if not (wrong := estimate_wrong_labels(scores.numpy(), leads.numpy(), groups)):
            return {"estimated": 0, "estimated_among": total}
        return {
            "estimated": round(wrong.share * total),
            "estimated_among": total,
            "review_rows": round(wrong.to_review * (total / len(scores) if is_whole_set else 1)),
            "review_score": math.floor(100 * wrong.review_score) / 100,
        }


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
        task=splits.task.name,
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
        val_scores = _briefly(ensemble.task.score(evaluation.val, val.targets, ensemble.classes))
    cv = test = _cv_scores(evaluation.cv, evaluation.splits.classes) if evaluation.cv else None
    if not test or len(evaluation.splits.test):
        test = replace(_test_scores(headline), with_overlap=_with_overlap(evaluation))
    judges_all = not evaluation.cv.left_out if evaluation.cv else bool(evaluation.disputes)
    metrics = Metrics(
        **vars(describe_data(evaluation.as_listed().splits)),
        **vars(evaluation.training),
        hardware=hardware.describe(),
        versions=versions(),
        parameters={key: sum(count[key] for count in counts) for key in counts[0]},
        layers=summarize(members[0]) if len(members) == 1 else [],
        temperatures=[member.blueprint.temperature for member in members],
        val=val_scores,
        test=test,
        cv=cv,
        robustness=robustness,
        suspects=count_suspects(evaluation.rank_suspects(), judges_all)
        | evaluation.count_wrong_labels(judges_all),  # type: ignore[arg-type]
        thresholds=_tried_on_test(headline),
        seconds={"total": 0, "epochs": [each.seconds for each in evaluation.training.history]},
    )
    if cv:
        metrics.caveats = list(dict.fromkeys(metrics.caveats + evaluation.splits.fold_caveats))
    return replace(metrics, verdicts=verdicts(metrics))


def _briefly(scores: Scores) -> dict[str, float]:
    headline = scores.headline
    return {"accuracy": scores.accuracy, "loss": scores.loss, headline.key: headline.value}


def _test_scores(evaluation: Evaluation) -> Scores:
    test, (plain, final) = evaluation.splits.test, evaluation.test
    task = evaluation.ensemble.task
    scores = task.score(final, test.targets, evaluation.splits.classes, test.groups)
    if evaluation.ensemble.uses_tta:
        scores.accuracy_without_tta = task.accuracy(plain, test.targets)
    if test.corruptions is not None:
        scores.corruptions = by_corruption(final.argmax(1).numpy() == test.labels, test.corruptions)
        scores.corruption_mean = corruption_mean(scores.corruptions)
    return scores


def _tried_on_test(evaluation: Evaluation) -> list[Threshold]:
    answers = evaluation.test.final, evaluation.splits.test.targets, evaluation.splits.classes
    return [{**each, "test": outcome(each, *answers)} for each in evaluation.thresholds]


def _cv_scores(cv: CrossValidation, classes: list[str]) -> Scores:
    scores = cv.task.score(cv.log_probs, cv.images.targets, classes, cv.images.groups)
    hits = cv.task.hits(cv.task.answers(cv.log_probs), cv.images.targets)
    by_fold = (np.bincount(cv.folds, hits) / np.bincount(cv.folds)).tolist()
    return replace(scores, folds=len(by_fold), fold_accuracies=by_fold, left_out=cv.left_out)


def _with_overlap(evaluation: Evaluation) -> WithOverlap | None:
    overlap, test = evaluation.splits.overlapping, evaluation.splits.test
    if not overlap.any():
        return None
    accuracy = evaluation.ensemble.task.accuracy(evaluation.test.final, test.targets)
    return {"accuracy": accuracy, "images": len(test), "overlapping": int(overlap.sum())}
