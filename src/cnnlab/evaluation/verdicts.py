"""The few plain sentences that lead a report, computed from a run's metrics."""

from cnnlab.errors import listing, plural
from cnnlab.runs.history import Epoch
from cnnlab.runs.metrics import Budget, Metrics, Scores

_WIDE_INTERVAL = 0.05
_ENOUGH_TO_JUDGE = 10


def verdicts(metrics: Metrics) -> list[str]:
    test, count = metrics.explained, metrics.explained.images
    low, high = test.accuracy_interval
    grouped = ""
    if test.groups < count:
        grouped = f" Copies and photos of one subject count once, which leaves {test.groups:,}."
    right = f"{round(test.accuracy * count):,} of {count:,}"
    got = f"The model got {right} test images right."
    if metrics.cv:
        got = f"In {test.folds} folds, models that had not learnt them got {right} images right."
    sentences = [
        f"{got}{grouped} On more images like these, expect between {low:.1%} and {high:.1%}.",
        *_on_folds(metrics),
        *metrics.caveats,
        *_on_overlap(metrics.test),
        *_on_budget(metrics.budget),
    ]
    if unscored := [name for name, entry in test.per_class.items() if not entry["support"]]:
        total = len(test.per_class)
        sentences.append(
            f"The score covers {total - len(unscored):,} of the {total:,} classes. It says nothing"
            f" of {listing(unscored, 5)}."
        )
    after, before = metrics.source_test, metrics.before and metrics.before.get("source_test")
    if after and before:
        sentences.append(
            f"On {plural(after['images'], 'test photo')} of the source it scores"
            f" {after['accuracy']:.1%}, where the source scored {before['accuracy']:.1%}."
        )
    if metrics.history and not (metrics.val or metrics.final):
        sentences.append("There are no validation images, so its confidence is not calibrated.")
    if high - low > _WIDE_INTERVAL:
        sentences.append(
            f"That is too little {'' if metrics.cv else 'test '}data to tell apart two models"
            f" that differ by less than about {50 * (high - low):.0f} points."
        )
    if low <= max(entry["support"] for entry in test.per_class.values()) / count < 1:
        sentences.append(
            "This is not clearly better than always answering with the commonest class."
        )
    remedy = "recipe=unfreeze" if metrics.trained_on_features else "augment=strong"
    if not (metrics.has_kernel_head and metrics.trained_on_features):  # That fits nearly all.
        sentences += _on_fit(metrics.history, metrics.best_epoch or 0, remedy)
    sentences += _on_classes(test)
    # A network's own confident mistakes are too common to be worth a headline.
    if metrics.suspects["whole_set"] and (disputed := metrics.suspects["disputed"]):
        sentences.append(
            f"A model that did not train on them confidently disputes {disputed:,} of the labels,"
            " counting copies once: look at the top of suspect_labels.csv."
        )
    return sentences


def _on_folds(metrics: Metrics) -> list[str]:
    if not (cv := metrics.cv):
        return []
    test, sentences = metrics.test, []
    if cv.left_out:
        sentences.append(
            f"The folds leave out {plural(cv.left_out, 'image')} that the source had learnt from,"
            " or whose original or subject it had."
        )
    if not metrics.counts["test"]:
        return [
            *sentences,
            "The saved model learnt from every image and has no test set: its score is the"
            " cross-validation's.",
        ]
    return [
        *sentences,
        f"The saved model got {round(test.accuracy * test.images):,} of its {test.images:,} test"
        " images right.",
    ]


def _on_budget(budget: Budget | None) -> list[str]:
    if not (budget and budget["tried"]):
        return []
    return [
        f"The budget chose {listing(budget['winner'])}, which took"
        f" {1000 * budget['photo_seconds']:.3g} ms a photo here.",
        *budget["notes"],
    ]


def _on_overlap(test: Scores) -> list[str]:
    if not (whole := test.with_overlap):
        return []
    if whole["images"] == whole["overlapping"]:
        return [
            "Every test image shares an original or a subject with one that the model learnt from,"
            " so the score says nothing of new ones."
        ]
    return [
        f"That leaves out {plural(whole['overlapping'], 'test image')} whose original or subject"
        f" the model learnt from. On all {whole['images']:,}, it scores {whole['accuracy']:.1%}."
    ]


def _on_fit(history: list[Epoch], best_epoch: int, remedy: str) -> list[str]:
    validated = [epoch for epoch in history if epoch.val_loss is not None]
    if not validated or validated[-1].train_accuracy is None:
        return []
    train, val = validated[-1].train_accuracy, validated[-1].val_accuracy or 0
    both = f"{train:.1%} on training images and {val:.1%} on validation in the last epoch"
    losses = [epoch.val_loss or 0 for epoch in validated]
    if train - val > 0.05 or (train > val + 0.02 and losses[-1] > 1.25 * min(losses)):
        return [
            f"It is overfitting: {both}. More images, or {remedy}, should help more than more"
            " epochs."
        ]
    if train < 0.95 and best_epoch >= 0.75 * len(history):
        return [
            f"It is undertrained: {both}, and still improving. More epochs or a larger model should"
            " help."
        ]
    return [f"It shows no sign of overfitting: {both}."]


def _on_classes(test: Scores) -> list[str]:
    judged = {name: e for name, e in test.per_class.items() if e["support"] >= _ENOUGH_TO_JUDGE}
    weak = sorted(
        (name for name, e in judged.items() if e["tier"] == "weak"),
        key=lambda n: judged[n]["recall"] or 0,
    )
    sentences = []
    if weak:
        spelled = listing((f"{name} ({judged[name]['recall']:.0%})" for name in weak), 5)
        sentences.append(f"Weak classes, with under 80% of their images recognised: {spelled}.")
    for pair in test.confused_pairs[:1]:
        if pair["count"] > 1:
            sentences.append(
                f"The commonest mistake is taking {pair['label']} for {pair['predicted']},"
                f" {pair['count']} times."
            )
    return sentences
