"""A model's card in words, for whoever receives it."""

from collections.abc import Iterator

from cnnlab.errors import listing, plural
from cnnlab.inference.answers import describe_threshold
from cnnlab.inference.card import Card, Member

Line = tuple[str, str]  # A heading, and what it says.


def describe(card: Card) -> Iterator[Line]:
    height, width, channels = card.image_shape
    yield card.task.capitalize(), f"{len(card.classes):,}: {', '.join(card.classes)}"
    fit = "padded" if card.rendering.fit == "pad" else "resized"
    yield "Input", f"{'grey' if channels == 1 else 'colour'}, {fit} to {width}x{height}"
    if span := card.rendering.intensity_range:
        yield "Deep pictures", f"{span[0]:g} is black and {span[1]:g} is white"
    if len(card.members) > 1:
        yield "Ensemble", f"of {len(card.members)} models; each score is of one model alone"
    for member in card.members:
        yield from _of_member(member)
    if not card.members:
        yield "Score", "not recorded, nor its weak classes, date or version; export its run again"
    if int8 := card.int8:
        yield (
            "int8",
            f"{int8['accuracy']:.1%} accuracy on {int8['images']:,} {int8['measured_on']} images,"
            f" and {int8['float_accuracy']:.1%} in float; the score above is in float",
        )
    if card.calibrated is not None:
        yield "Confidence", "calibrated" if card.calibrated else "not calibrated"
    if card.threshold:
        yield "Threshold", f"{describe_threshold(card.threshold)}; the score is without it"
    if card.per_tag:
        each = zip(card.classes, card.per_tag["threshold"], strict=True)
        yield "Thresholds", listing(f"{tag} {value:.2f}" for tag, value in each)
    if card.threshold_note:
        yield "Threshold", card.threshold_note
    yield "unknown=true", "available" if card.unknown_above else "not available"


def _of_member(member: Member) -> Iterator[Line]:
    tta, scored = (str(each).lower() for each in (member["tta"], member["scored_with_tta"]))
    yield "Network", member["network"] + (f", with tta={tta}" if member["tta"] else "")
    if not (summary := member["summary"]):
        yield "Score", "not recorded, nor its weak classes, date or version"
        return
    usual = "accuracy", summary["accuracy"], summary["accuracy_interval"]
    measure, score, (low, high) = summary.get("headline", usual)
    images = plural(summary["images"], f"{summary['scored_on']} image")
    yield (
        "Score",
        f"{score:.2%} {measure} on {images} (95% interval {low:.1%} to {high:.1%})"
        + (f", with tta={scored}" if scored != tta else ""),
    )
    weak = listing(f"{name} ({recall:.0%} found)" for name, recall in summary["weak"].items())
    unjudged = summary["unjudged"] and f"; too few images to judge {listing(summary['unjudged'])}"
    yield "Weak classes", f"{weak or 'none seen'}{unjudged or ''}"
    yield "Trained on", plural(summary["trained_on"], "image")
    yield "Date", f"scored on {summary['date']}" if summary["date"] else "not recorded"
    yield "Version", f"trained by cnnlab {summary['version']}"
