"""What a checkpoint or an ONNX file says of its score, to someone who lacks its run folder."""

from typing import NotRequired, TypedDict

from cnnlab.runs.metrics import Metrics

ENOUGH_TO_JUDGE = 10  # Images of a class.


class Summary(TypedDict):
    date: str | None  # When it was scored; not known of a run that stored no summary.
    version: str  # Of the cnnlab that trained it.
    trained_on: int
    accuracy: float
    accuracy_interval: list[float]
    headline: NotRequired[tuple[str, float, list[float]]]  # Where that is not the accuracy.
    images: int
    scored_on: str  # "test" or "cross-validated".
    weak: dict[str, float]  # The recall of each weak class, the weakest first.
    unjudged: list[str]  # Classes with too few images to say.


def summary_of(metrics: Metrics, date: str | None) -> Summary:
    scores = metrics.explained
    judged = {n: each for n, each in scores.per_class.items() if each["support"] >= ENOUGH_TO_JUDGE}
    weak = [(name, each["recall"] or 0) for name, each in judged.items() if each["tier"] == "weak"]
    summary: Summary = {
        "date": date,
        "version": metrics.versions["cnnlab"],
        "trained_on": metrics.counts["train"],
        "accuracy": scores.accuracy,
        "accuracy_interval": scores.accuracy_interval,
        "images": scores.images,
        "scored_on": "cross-validated" if metrics.cv else "test",
        "weak": dict(sorted(weak, key=lambda pair: pair[1])),
        "unjudged": [name for name in metrics.classes if name not in judged],
    }
    if (headline := scores.headline).name != "accuracy":
        summary["headline"] = headline.name, headline.value, headline.interval
    return summary
