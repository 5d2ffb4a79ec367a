"""Choosing a threshold on held-out answers, and measuring what it does."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from cnnlab.classes import match_classes
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.errors import UserError, unknown
from cnnlab.evaluation.held_out import HeldOut
from cnnlab.inference.decision import evidence
from cnnlab.runs.metrics import Outcome, Threshold

_USUAL_PRECISIONS = (0.95, 0.99)
_STORED = ("positive", "value", "goal", "target", "chosen_on")


def positive_classes(config: TrainConfig, classes: list[str]) -> list[str]:
    """Those of `positive=`, as the data spells them."""
    typed = list(dict.fromkeys(map(str, as_list(config.positive))))
    numbers = match_classes(typed, classes)
    if -1 in numbers:
        raise unknown("class", typed[numbers.index(-1)], classes)
    if len(numbers) == len(classes):
        raise UserError("positive= names every class, which leaves nothing to tell them from.")
    return [classes[number] for number in numbers]


def choose_thresholds(
    config: TrainConfig, held_out: HeldOut, classes: list[str]
) -> list[Threshold]:
    """The one that the user asked for, if any, and then the usual ones."""
    wanted: list[tuple[list[str], str, float]] = [([], "precision", p) for p in _USUAL_PRECISIONS]
    if target := config.min_recall or config.min_precision:
        goal = "recall" if config.min_recall else "precision"
        own = (positive_classes(config, classes), goal, target)
        wanted = [own, *(each for each in wanted if each != own)]
    chosen: list[Threshold] = []
    for positive, goal, share in wanted if len(held_out) else []:
        scores, is_hit = _scores_and_hits(held_out.log_probs, held_out.labels, classes, positive)
        value = (_for_recall if goal == "recall" else _for_precision)(scores, is_hit, share)
        threshold = Threshold(
            positive=positive,
            goal=goal,
            target=share,
            is_stored=bool(target) and not chosen,
            chosen_on=held_out.source,
            value=value,
            held_out=None,
            test=None,
        )
        threshold["held_out"] = outcome(threshold, held_out.log_probs, held_out.labels, classes)
        chosen.append(threshold)
    return chosen


def to_store(thresholds: list[Threshold]) -> dict[str, Any] | None:
    """What the checkpoint keeps."""
    asked = (each for each in thresholds if each["is_stored"] and each["value"] is not None)
    return next(({key: dict(each)[key] for key in _STORED} for each in asked), None)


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
    probabilities = log_probs.exp().numpy()
    is_positive = np.array([name in positive for name in classes])
    is_hit = is_positive[labels] if positive else probabilities.argmax(1) == labels
    return evidence(probabilities, is_positive).astype(float), is_hit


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
