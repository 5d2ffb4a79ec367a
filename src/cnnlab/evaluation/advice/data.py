"""Findings about the images: their labels, their split, and how many there are."""

import numpy as np

from cnnlab.config.schema import TrainConfig
from cnnlab.data.images import Splits
from cnnlab.errors import listing, plural
from cnnlab.evaluation.advice.commands import train_again
from cnnlab.evaluation.held_out import HeldOut
from cnnlab.evaluation.learning_curve import gain_from_doubling
from cnnlab.runs.command_line import command_line
from cnnlab.runs.metrics import Advice, Metrics
from cnnlab.tasks.scores import wilson_interval

_MANY_WRONG = 0.025
_FEW_TO_LEARN, _FEW_TO_SCORE = 10, 5
_RARE, _WEAK = 5, 0.8  # So many times smaller than the largest class; a recall.
_WORTH_COLLECTING = 0.02
_LARGE_VALIDATION = 0.25
_MUCH_OVERLAP = 0.1
_INFORMED = 0.15  # By how much recall exceeds false alarms.


def share_if_many_wrong(metrics: Metrics) -> float:
    share = metrics.suspects.get("estimated", 0) / metrics.suspects.get("estimated_among", 1)
    return share if share >= _MANY_WRONG else 0


def on_labels(config: TrainConfig, metrics: Metrics, splits: Splits) -> list[Advice]:
    if not (found := metrics.suspects).get("estimated"):
        return []
    among, rows = found["estimated_among"], found["review_rows"]
    finding = (
        f"About {found['estimated']:,} of the {among:,} training and validation labels look wrong."
        f" Check suspect_labels.csv down to a score of {found['review_score']:g}, which takes in"
        f" about {rows:,} of them."
    )
    if not found["whole_set"]:
        finding += " That is reckoned from the validation images, as the others cannot be judged."
    has_files = splits.train.digests is not None
    review = command_line(config, "review", str(config.run_dir)) if has_files else None
    return [Advice(finding=finding, command=review)]


def on_chance(held_out: HeldOut) -> list[Advice]:
    if not len(held_out):
        return []
    accuracy, counts = (
        held_out.hits.mean(),
        np.unique(held_out.targets, axis=0, return_counts=True)[1],
    )
    commonest = counts.max() / len(held_out)
    if commonest > _WEAK or wilson_interval(accuracy, len(held_out))[0] > commonest:
        return []  # Where one class is nearly all, the classes' own recalls say more.
    task, count = held_out.task, held_out.log_probs.shape[1]
    has, said = (task.flags(e, count) for e in (held_out.targets, task.answers(held_out.log_probs)))
    recalls, alarms = ((said & own).sum(0) / own.sum(0).clip(1) for own in (has, ~has))
    if (recalls - alarms)[has.any(0)].mean() > _INFORMED:
        return []
    finding = (
        f"At {accuracy:.1%} on held-out images, it is not clearly better than always answering with"
        " the commonest label. Check that the labels belong to these images."
    )
    return [Advice(finding=finding, command=None)]


def on_leak(config: TrainConfig, metrics: Metrics, splits: Splits) -> list[Advice]:
    """Only a split that the user gave can part the copies of one photo, or one subject's photos."""
    train, val = splits.train, splits.val
    if train.groups is None or val.groups is None:
        return []
    in_val = np.isin(val.groups, train.groups)
    if not len(val) or in_val.mean() < _MUCH_OVERLAP or metrics.cv:
        return []
    finding = (
        f"The split leaks: {in_val.sum():,} of the {len(val):,} validation photos share an original"
        " or a subject with a training photo, so their score is likely too high. Cross-validation"
        " keeps such photos together."
    )
    return [Advice(finding=finding, command=train_again(config, {"folds": 5}))]


def on_test_overlap(splits: Splits) -> list[Advice]:
    """Which photos are alike, and not how the model answered them."""
    if not len(splits.test) or (overlap := splits.overlapping).mean() < _MUCH_OVERLAP:
        return []
    finding = (
        f"The split leaks: {overlap.sum():,} of the {len(overlap):,} test photos share an original"
        " or a subject with one that the model learnt from, and so cannot test it. Replace them"
        " with photos of other scenes or subjects."
    )
    return [Advice(finding=finding, command=None)]


def on_rare_classes(splits: Splits, held_out: HeldOut) -> list[Advice]:
    count = len(splits.classes)
    sizes, task = splits.train.counts(count), held_out.task
    has, said = (
        task.flags(each, count) for each in (held_out.targets, task.answers(held_out.log_probs))
    )
    judged, right = has.sum(0), (has & said).sum(0)
    is_rare = sizes * _RARE <= sizes.max()
    is_weak = is_rare & (judged >= _FEW_TO_SCORE) & (right < _WEAK * judged)
    is_known = (sizes > 0) | (judged > 0)  # A source's class may have been kept without photos.
    if not len(short := np.flatnonzero(is_known & (is_weak | (sizes < _FEW_TO_LEARN)))):
        return []

    def described(n: int) -> str:
        recall = f"; {right[n]:.0f} of {judged[n]} held out were recognised" if judged[n] else ""
        return f"{splits.classes[n]} ({sizes[n]} for training{recall})"

    named = listing(map(described, short[np.argsort(sizes[short], kind="stable")]), 5)
    finding = f"Too few images to learn {named}."
    if is_rare[short].any():
        finding = (
            f"The classes are unbalanced. Beside the {sizes.max():,} of"
            f" {splits.classes[sizes.argmax()]}, there are too few images to learn {named}, and"
            " the accuracy hides that."
        )
    return [
        Advice(
            finding=f"{finding} Add images of {'it' if len(short) == 1 else 'these'}.", command=None
        )
    ]


def on_unscored_classes(metrics: Metrics) -> list[Advice]:
    """By the number of their images alone."""
    scores = metrics.explained.per_class
    if not (few := [name for name, each in scores.items() if each["support"] < _FEW_TO_SCORE]):
        return []
    finding = (
        f"Under {_FEW_TO_SCORE} images are scored of {listing(few, 5)}, too few to tell how well"
        f" the model knows {'it' if len(few) == 1 else 'them'}."
    )
    return [Advice(finding=finding, command=None)]


def on_large_validation(config: TrainConfig, splits: Splits, accuracy: float) -> list[Advice]:
    train, val = len(splits.train), len(splits.val)
    if val < _LARGE_VALIDATION * (train + val) or accuracy >= 0.985 or config.finetune:
        return []
    changes: dict[str, object] = {"data.val_fraction": 0.1}
    if config.data.get("val_fraction", 0) <= 0.1:  # The data came with it.
        if not config.is_closed_form:
            return []
        changes = {"final": True}
    finding = (
        f"There is too little data for training: {plural(train, 'image')}, while {val:,} are kept"
        " for validation. It can learn from those too."
    )
    return [Advice(finding=finding, command=train_again(config, changes))]


def gain_from_more(metrics: Metrics) -> float:
    return gain_from_doubling(metrics.learning_curve) if metrics.learning_curve else 0


def on_amount(metrics: Metrics, is_all_that_lacks: bool = False) -> list[Advice]:
    curve, gain = metrics.learning_curve, gain_from_more(metrics)
    if not curve or gain < _WORTH_COLLECTING:
        return []
    sizes, accuracies = curve["images"], curve["accuracy"]
    opening = "The training is healthy, but more" if is_all_that_lacks else "More"
    finding = (
        f"{opening} data would help: held-out accuracy rises from {accuracies[0]:.1%} with"
        f" {sizes[0]:,} training images to {accuracies[-1]:.1%} with {sizes[-1]:,}. At that pace,"
        f" twice as many as it has would gain about {100 * gain:.0f} points."
    )
    return [Advice(finding=finding, command=None)]
