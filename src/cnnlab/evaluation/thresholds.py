"""Choosing a threshold on held-out answers, and measuring what it does."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from cnnlab.classes import match_classes
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.data.labelled import task_for
from cnnlab.errors import unknown
from cnnlab.evaluation.held_out import HeldOut
from cnnlab.runs.metrics import Outcome, Threshold
from cnnlab.tasks.task import Task


def to_find(config: TrainConfig, task: Task, classes: list[str]) -> list[list[str]]:
    """The positive classes of each threshold that the user asks for, as the data spells them."""
    if not (config.min_recall or config.min_precision):
        return []
    typed = list(dict.fromkeys(map(str, as_list(config.positive))))
    numbers = match_classes(typed, classes)
    if -1 in numbers:
        raise unknown(task.noun, typed[numbers.index(-1)], classes)
    return task.to_find([classes[number] for number in numbers], classes)


def choose_thresholds(
    config: TrainConfig, held_out: HeldOut, classes: list[str]
) -> list[Threshold]:
    """Those that the user asked for, and then the usual ones."""
    goal = "recall" if config.min_recall else "precision"
    target, task = config.min_recall or config.min_precision or 0, held_out.task
    asked = [(positive, goal, target) for positive in to_find(config, task, classes)]
    usual = [([], "precision", each) for each in task.usual_precisions]  # type: ignore[var-annotated]
    answers, chosen = (held_out.log_probs, held_out.targets, classes), list[Threshold]()
    for positive, goal, share in (
        asked + [u for u in usual if u not in asked] if len(held_out) else []
    ):
        scores, is_hit = _scores_and_hits(*answers, positive)
        threshold = Threshold(
            positive=positive,
            goal=goal,
            target=share,
            is_stored=len(chosen) < len(asked),
            chosen_on=held_out.source,
            value=(_for_recall if goal == "recall" else _for_precision)(scores, is_hit, share),
            held_out=None,
            test=None,
        )
        threshold["held_out"] = outcome(threshold, *answers)
        chosen.append(threshold)
    return chosen


def to_store(thresholds: list[Threshold]) -> list[Threshold]:
    return [each for each in thresholds if each["is_stored"] and each["value"] is not None]


def from_stored(stored: Mapping[str, Any] | None) -> list[Threshold]:
    if not stored:
        return []
    threshold: Any = {**stored, "is_stored": True, "held_out": None, "test": None}
    return [threshold]


def outcome(
    threshold: Threshold, log_probs: Tensor, labels: np.ndarray, classes: list[str]
) -> Outcome | None:
    if threshold["value"] is None or not len(labels):
        return None
    scores, is_hit = _scores_and_hits(log_probs, labels, classes, threshold["positive"])
    passes = scores >= threshold["value"]

    def share(flags: np.ndarray, applies: object = True) -> float | None:
        return float(flags.mean()) if len(flags) and applies else None

    return Outcome(
        images=len(labels),
        passed=int(passes.sum()),
        precision=share(is_hit[passes]),
        recall=share(passes[is_hit], threshold["positive"]),
        false_alarms=share(passes[~is_hit], threshold["positive"]),
    )


def fewest_for(target: float) -> float:
    """How many images, all right, it takes to expect this share of new ones."""
    return math.ceil(round(target / (1 - target), 6)) if target < 1 else math.inf


def _scores_and_hits(
    log_probs: Tensor, labels: np.ndarray, classes: list[str], positive: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """What the threshold is set on, and whether each image ought to pass it."""
    task = task_for(labels)
    if not positive:
        probabilities = log_probs.exp().numpy()
        return probabilities.max(1).astype(float), probabilities.argmax(1) == labels
    numbers = np.array([positive.index(name) if name in positive else -1 for name in classes])
    own, is_known = task.renumber(labels, numbers, len(positive))
    is_hit = task.flags(own, len(positive)).any(1) & is_known
    return log_probs[:, np.flatnonzero(numbers >= 0).tolist()].exp().sum(1).double().numpy(), is_hit


def _for_recall(scores: np.ndarray, is_hit: np.ndarray, target: float) -> float | None:
    """A new positive is as likely to fall in any of the n + 1 gaps that n known ones leave."""
    if not len(own := np.sort(scores[is_hit])):
        return None
    may_miss = max(0, math.floor(round((len(own) + 1) * (1 - target), 6)) - 1)
    # Down to the next false alarm, more recall costs nothing.
    others = scores[~is_hit & (scores < own[may_miss])]
    floor = others.max(initial=0)
    return _plain_number_between(floor, own[own > floor].min(initial=own[may_miss]))


def _for_precision(scores: np.ndarray, is_hit: np.ndarray, target: float) -> float | None:
    """The lowest that would hold even if one more image passed, and wrongly."""
    order = np.argsort(-scores, kind="stable")
    ranked, hits = np.append(scores[order], 0), is_hit[order]
    holds = hits.cumsum() >= target * (np.arange(len(hits)) + 1 + (target < 1))
    if holds[-1]:
        return 0
    if not len(ends := np.flatnonzero(holds & hits & (ranked[:-1] > ranked[1:]))):
        return None
    return _plain_number_between(ranked[ends[-1] + 1], ranked[ends[-1]])


def _plain_number_between(low: float, high: float) -> float:
    """One that is easy to type, and clear of both ends, which rounding may move."""
    middle = float(low + high) / 2
    rounded = (round(middle, digits) for digits in range(1, 12))
    return next((each for each in rounded if abs(each - middle) <= (high - low) / 4), middle)
