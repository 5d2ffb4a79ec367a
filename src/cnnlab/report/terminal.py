"""What a run prints: the data that it found, the model, and the results."""

from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from cnnlab.console import console, print_table
from cnnlab.report.tables import class_table, layer_table, percent
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import DataSummary, Layer, Metrics
from cnnlab.tasks.naming import TASKS

_MOST_ROWS = 25
_MOST_ADVICE = 3


def print_data(data: DataSummary) -> None:
    classes, counts = data.classes, data.counts
    sizes = ", ".join(f"{count:,} {side}" for side, count in counts.items() if count)
    shape = "x".join(map(str, data.image_shape))
    console.print(f"Data: {len(classes):,} {data.task}; {sizes} images of {shape}")
    if data.layout:
        console.print(f"Layout: {data.layout}")
        sides = [side for side in counts if counts[side]]
        rows: list[list[object]] = [
            [name, *(data.class_counts[side][n] for side in sides)]
            for n, name in enumerate(classes)
        ]
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS:] = [["..."]]
        print_table([TASKS[data.task].noun, *sides], rows)
    for note in data.notes + data.caveats:
        console.print(f"Note: {note}")
    _print_skipped(data)


def _print_skipped(data: DataSummary) -> None:
    """A broken photo matters more than the thousandth unlabelled one, or each photo's .xml."""
    no_images = defaultdict(list)
    for entry in data.skipped:
        if entry["reason"] == "not an image":
            no_images[PurePosixPath(entry["file"]).suffix.lower()].append(entry["file"])
    folded = set()
    for suffix, files in no_images.items():
        if suffix and len(files) > _MOST_ROWS:
            folded.update(files)
            console.print(f"Skipped {len(files):,} {suffix} files, such as {files[0]}: not images")
    skipped = [entry for entry in data.skipped if entry["file"] not in folded]
    skipped.sort(key=lambda entry: entry["reason"].startswith("no label"))
    for entry in skipped[:_MOST_ROWS]:
        console.print(f"Skipped {entry['file']}: {entry['reason']}")
    if len(skipped) > _MOST_ROWS:
        console.print(
            f"Skipped {len(skipped) - _MOST_ROWS:,} more files; metrics.json names them all."
        )


def print_model(layers: list[Layer], parameters: dict[str, int], hardware: dict[str, Any]) -> None:
    print_table(*layer_table(layers), text_columns=3)
    count, device = hardware["devices"], hardware["device"]
    devices = f"{count} x {device}" if count > 1 else device
    console.print(
        f"{parameters['total']:,} parameters, {parameters['trainable']:,} trainable; on {devices}"
        f" in {hardware['precision']}\n"
    )


def print_results(folder: RunFolder) -> None:
    metrics = folder.read_metrics()
    test, before = metrics.test, metrics.before
    print_table(*class_table(metrics.explained, _MOST_ROWS))
    if test.corruptions:
        rows = [*test.corruptions.items(), ("mean, without identity", test.corruption_mean)]
        print_table(["corruption", "accuracy"], [(name, percent(share)) for name, share in rows])
        if metrics.trained_on_corruptions:
            console.print(
                "The model trained on corrupted digits: this measures adaptation, not robustness."
            )
    if found := metrics.robustness:
        spoiled = [
            (name, *map(percent, [found["clean"], *e["accuracy"]]))
            for name, e in found["effects"].items()
        ]
        print_table(["robustness", "clean", "mild", "medium", "severe"], spoiled)
    for sentence in metrics.verdicts:
        console.print(sentence)
    _print_advice(metrics)
    asides, headline = [f"loss {test.loss:.4f}"], test.headline
    if headline.name != "accuracy":  # The other asides are accuracies.
        asides.append(f"accuracy {test.accuracy:.2%}")
    scored = sum(bool(entry["tier"]) for entry in test.per_class.values())
    if scored < len(test.per_class):
        asides.insert(0, f"on {scored:,} of {len(test.per_class):,} {metrics.task}")
    if test.accuracy_without_tta is not None:
        asides.append(f"{test.accuracy_without_tta:.2%} without TTA")
    if (whole := test.with_overlap) and whole["images"] > test.images:
        asides.append(f"{whole['accuracy']:.2%} with the overlapping images")
    if before:
        asides.append(f"{before['accuracy']:.2%} before fine-tuning")
    console.print()
    if cv := metrics.cv:
        score = f"{headline.name} {cv.headline.value:.2%}"
        line = f"Cross-validated {score} ({cv.folds} folds, loss {cv.loss:.4f})"
        console.print(line, style="bold")
    if metrics.counts["test"]:
        line = f"Test {headline.name} {headline.value:.2%} ({', '.join(asides)})"
        console.print(line, style=None if cv else "bold")
    console.print(
        f"Report: {folder.report}" if folder.report.exists() else f"Results: {folder.path}"
    )


def _print_advice(metrics: Metrics) -> None:
    for usual in metrics.thresholds:
        if usual["value"] and (did := usual["held_out"]) and not usual["is_stored"]:
            console.print(
                f"For {usual['target']:.0%} of answers to be right, predict with"
                f" min_confidence={usual['value']:g}, which answers"
                f" {did['passed'] / did['images']:.0%} of the held-out images."
            )
    if metrics.advice:
        console.print("\nWhat to do next", style="bold")
    for number, advice in enumerate(metrics.advice[:_MOST_ADVICE], 1):
        console.print(f"{number}. {advice['finding']}")
        if advice["command"]:
            console.print(f"   {advice['command']}")
    if more := metrics.advice[_MOST_ADVICE:]:
        console.print(f"metrics.json has {len(more)} more.")
