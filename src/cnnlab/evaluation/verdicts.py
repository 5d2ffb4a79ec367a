"""The few plain sentences that lead a report, computed from a run's metrics."""

from cnnlab.errors import listing, plural
from cnnlab.evaluation.thresholds import fewest_for
from cnnlab.report.tables import percent
from cnnlab.runs.metrics import Budget, Metrics, Scores, Threshold
from cnnlab.runs.summary import ENOUGH_TO_JUDGE

_WIDE_INTERVAL = 0.05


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
        *_on_tags(test),
        *_on_folds(metrics),
        *metrics.caveats,
        *_on_overlap(metrics.test),
        *_on_budget(metrics.budget),
    ]
    if unscored := [name for name, entry in test.per_class.items() if entry["f1"] is None]:
        total = len(test.per_class)
        covered, names = f"{total - len(unscored):,} of the {total:,}", listing(unscored, 5)
        sentences.append(
            f"The means over tags cover {covered}. Too rare to score: {names}."
            if test.micro
            else f"The score covers {covered} classes. It says nothing of {names}."
        )
    after, before = metrics.source_test, metrics.before and metrics.before.get("source_test")
    if after and before:
        sentences.append(
            f"On {plural(after['images'], 'test photo')} of the source it scores"
            f" {after['accuracy']:.1%}, where the source scored {before['accuracy']:.1%}."
        )
    if metrics.history and not (metrics.val or metrics.cv):
        sentences.append("There are no validation images, so its confidence is not calibrated.")
    if high - low > _WIDE_INTERVAL:
        sentences.append(
            f"That is too little {'' if metrics.cv else 'test '}data to tell apart two models"
            f" that differ by less than about {50 * (high - low):.0f} points."
        )
    if (
        test.confusion_matrix
        and low <= max(entry["support"] for entry in test.per_class.values()) / count < 1
    ):
        sentences.append(
            "This is not clearly better than always answering with the commonest class."
        )
    return (
        sentences + _on_classes(test, metrics.task) + [*map(_on_threshold, _asked_for(metrics)[:5])]
    )


def _on_tags(test: Scores) -> list[str]:
    if not test.micro or test.mean_average_precision is None:
        return []
    _, mean, (low, high) = test.headline
    return [
        "An image counts as right only if every one of its tags is. Tag by tag, the mean average"
        f" precision is {mean:.1%} (expect {low:.1%} to {high:.1%}), micro F1"
        f" {test.micro['f1']:.1%} and macro F1 {test.macro['f1']:.1%}."
    ]


def _asked_for(metrics: Metrics) -> list[Threshold]:
    return [each for each in metrics.thresholds if each["is_stored"]]


def _on_threshold(threshold: Threshold) -> str:
    positive, goal = listing(threshold["positive"], 5, " or "), threshold["goal"]
    wanted = f"{100 * threshold['target']:g}% {goal}" + (f" of {positive}" if positive else "")
    basis, held_out = f"{threshold['chosen_on']} answers", threshold["held_out"]
    if threshold["value"] is None:
        return f"No threshold is known to give {wanted} on the {basis}, so none is stored."
    rule = f"a confidence of {threshold['value']:g} or more"
    if positive:
        rule = f"a probability of {threshold['value']:g} or more"
    sentence = f"For {wanted}, predict and export ask for {rule}, chosen on {basis}."
    if positive and goal == "recall" and held_out:
        found = round(held_out["passed"] * (held_out["precision"] or 0))
        if found < fewest_for(threshold["target"]):
            sentence += f" Their {found:,} of {positive} are too few to promise that much."
    if not (tried := threshold["test"]):
        return sentence
    right = "" if tried["precision"] is None else f", {tried['precision']:.1%} of them rightly"
    passed = f"{tried['passed']:,} of {tried['images']:,} test images{right}"
    if not positive:
        return f"{sentence} That answers {passed}."
    return (
        f"{sentence} That flags {passed}:"
        f" {percent(tried['recall'])} of {positive}, and {percent(tried['false_alarms'])} of the"
        " others."
    )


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


def _on_classes(test: Scores, nouns: str) -> list[str]:
    judged = {name: e for name, e in test.per_class.items() if e["support"] >= ENOUGH_TO_JUDGE}
    weak = sorted(
        (name for name, e in judged.items() if e["tier"] == "weak"),
        key=lambda n: judged[n]["recall"] or 0,
    )
    sentences = []
    if weak:
        spelled = listing((f"{name} ({judged[name]['recall']:.0%})" for name in weak), 5)
        sentences.append(f"Weak {nouns}, with under 80% of their images recognised: {spelled}.")
    for pair in test.confused_pairs[:1]:
        if pair["count"] > 1:
            sentences.append(
                f"The commonest mistake is taking {pair['label']} for {pair['predicted']},"
                f" {pair['count']} times."
            )
    return sentences
