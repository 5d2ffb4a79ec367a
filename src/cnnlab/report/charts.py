"""The charts of a run, as PNG."""

from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from cnnlab.report.canvas import COLOURS, STYLE, name_ticks, new_axes, to_png
from cnnlab.report.fonts import drawable, font_for
from cnnlab.report.tables import most_confused
from cnnlab.runs.metrics import FALSE_ALARMS, DataSummary, Metrics

_TIER_COLOURS = {"strong": "#17753f", "middling": "#d49a1a", "weak": "#c0322b"}
_MOST_NAMED = 30


def draw_charts(metrics: DataSummary) -> dict[str, bytes]:
    with matplotlib.rc_context(STYLE):
        if not isinstance(metrics, Metrics):
            return {"class_counts": to_png(_class_counts(metrics))}
        wanted: dict[str, tuple[Callable[[Metrics], Axes], object]] = {
            "loss_curve": (lambda m: _curve(m, "loss"), metrics.history),
            "accuracy_curve": (lambda m: _curve(m, "accuracy"), metrics.history),
            "lr_search": (_lr_search, metrics.lr_search),
            "confusion_matrix": (_confusion_matrix, metrics.explained.confusion_matrix),
            "per_class": (_per_class, True),
            "reliability": (_reliability, True),
            "coverage": (_coverage, True),
            "false_alarms": (_false_alarms, _with_roc(metrics)),
            "learning_curve": (_learning_curve, metrics.learning_curve),
            "robustness": (_robustness, metrics.robustness),
            "stages": (_stages, any(entry.stage for entry in metrics.history)),
        }
        return {name: to_png(draw(metrics)) for name, (draw, applies) in wanted.items() if applies}


def _bars(title: str, xlabel: str, names: list[str], classes: list[str]) -> Axes:
    axes = new_axes(title, xlabel, (7, 1.2 + 0.27 * len(names)), left=1.6)
    name_ticks(axes.yaxis, names, classes)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    return axes


def _class_counts(metrics: DataSummary) -> Axes:
    classes, counts = metrics.classes, np.array(list(metrics.class_counts.values()))
    order = np.argsort(-counts.sum(0), kind="stable")
    is_cut = len(order) > _MOST_NAMED
    shown = np.r_[order[: _MOST_NAMED // 2], order[-_MOST_NAMED // 2 :]] if is_cut else order
    axes = _bars(
        "The largest and smallest classes" if is_cut else "Images in each class",
        "images",
        [classes[n] for n in shown],
        classes,
    )
    for row, side in enumerate(metrics.class_counts):
        axes.barh(
            range(len(shown)),
            counts[row, shown],
            left=counts[:row, shown].sum(0),
            color=COLOURS[row],
            label=side,
        )
    axes.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, columnspacing=1)
    return axes


def _curve(metrics: Metrics, measure: str) -> Axes:
    axes = new_axes(measure.capitalize(), "epoch")
    for colour, side, label in zip(
        COLOURS, ("train", "val"), ("training", "validation"), strict=False
    ):
        values = ((entry.epoch, getattr(entry, f"{side}_{measure}")) for entry in metrics.history)
        points = [(epoch, value) for epoch, value in values if value is not None]
        if points:
            axes.plot(*zip(*points, strict=True), ".-", color=colour, label=label)
    axes.axvline(metrics.best_epoch or 0, color="#8b93a1", linestyle=":", label="checkpoint kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return axes


def _lr_search(metrics: Metrics) -> Axes:
    search = metrics.lr_search
    assert search is not None
    title = f"Held-out loss after {search['steps']} steps at each rate"
    axes = new_axes(title, "peak learning rate", (7, 3.6), left=0.8)
    rates, losses = np.array(search["rates"]), np.array(search["losses"], float)  # None is NaN.
    axes.plot(rates, losses, "o-", color=COLOURS[0], label="short runs")
    if len(diverged := rates[np.isnan(losses)]):
        at_top = {"transform": axes.get_xaxis_transform(), "color": COLOURS[3]}
        axes.plot(diverged, [0.97] * len(diverged), "x", label="diverged", **at_top)  # type: ignore[arg-type]
    axes.axvline(search["lr"], color=COLOURS[1], label=f"chosen: {search['lr']:g}")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")  # The default writes mathtext, which is off.
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend()
    return axes


def _confusion_matrix(metrics: Metrics) -> Axes:
    classes, matrix = metrics.classes, np.array(metrics.explained.confusion_matrix)
    shown = most_confused(metrics.explained, 20)
    is_whole = len(shown) == len(classes)
    title = "Confusion matrix" if is_whole else "Confusion among the 20 most confused classes"
    shares = (matrix / matrix.sum(1, keepdims=True).clip(min=1))[np.ix_(shown, shown)]
    side = max(3, 0.36 * len(shown) + 0.8)
    axes = new_axes(title, "predicted", (side + 1.9, side + 1.9), left=1.7, bottom=1.5)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    for (row, column), count in np.ndenumerate(matrix[np.ix_(shown, shown)]):
        if count:
            ink = "white" if shares[row, column] > 0.35 else "black"
            axes.text(column, row, str(count), ha="center", va="center", size=8, color=ink)
    names = [classes[n] for n in shown]
    name_ticks(axes.xaxis, names, classes, rotation=45, ha="right", rotation_mode="anchor")
    name_ticks(axes.yaxis, names, classes)
    axes.set_ylabel("true class")
    axes.grid(False)
    return axes


def _per_class(metrics: Metrics) -> Axes:
    scored = {name: e for name, e in metrics.explained.per_class.items() if e["tier"]}
    names = sorted(scored, key=lambda name: -(scored[name]["recall"] or 0))[-_MOST_NAMED:]
    title = (
        f"{metrics.task.capitalize()}, strongest first"
        if len(names) == len(scored)
        else f"The {len(names)} weakest {metrics.task}"
    )
    axes = _bars(title, "recall: strong over 90%, weak under 80%", names, metrics.classes)
    entries = [scored[name] for name in names]
    axes.barh(
        range(len(names)),
        [e["recall"] or 0 for e in entries],
        color=[_TIER_COLOURS[str(e["tier"])] for e in entries],
    )
    for row, e in enumerate(entries):
        axes.text(
            1.03,
            row,
            f"P {e['precision']:.2f}  R {e['recall']:.2f}  F1 {e['f1']:.2f}  n {e['support']}",
            va="center",
            size=8,
        )
    axes.set(xlim=(0, 1.7), xticks=[0, 0.2, 0.4, 0.6, 0.8, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _as_percentages(axes: Axes) -> Axes:
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _reliability(metrics: Metrics) -> Axes:
    axes, bins = (
        new_axes("Accuracy at each confidence", "confidence (larger dots hold more images)"),
        metrics.explained.reliability,
    )
    counts = np.array([b["count"] for b in bins])
    axes.plot([0, 1], [0, 1], ":", color="#8b93a1", label="perfectly calibrated")
    axes.scatter(
        [b["confidence"] for b in bins],
        [b["accuracy"] for b in bins],
        8 + 140 * np.sqrt(counts / counts.max()),
        COLOURS[0],
    )
    axes.legend(loc="lower right")
    return _as_percentages(axes)


def _coverage(metrics: Metrics) -> Axes:
    axes, points = (
        new_axes("Accuracy against coverage", "share of images answered, most confident first"),
        metrics.explained.coverage,
    )
    axes.plot(
        [p["coverage"] for p in points], [p["accuracy"] for p in points], ".-", color=COLOURS[0]
    )
    axes.set_ylim(min(0.98, *(p["accuracy"] for p in points)) - 0.005, 1.003)
    return _as_percentages(axes)


def _with_roc(metrics: Metrics) -> list[str]:
    """The classes that have a curve, the weakest first."""
    scores = metrics.explained.per_class
    return sorted(
        (n for n in scores if scores[n].get("roc")), key=lambda n: scores[n]["auroc"] or 0
    )


def _false_alarms(metrics: Metrics) -> Axes:
    every, font = _with_roc(metrics), font_for("".join(metrics.classes))
    names = every[: len(COLOURS)]
    title = "Recall against false alarms" + (f", weakest {len(names)}" if names != every else "")
    axes = new_axes(title, "share of the other images that are flagged too")
    lines = [
        axes.plot(FALSE_ALARMS, metrics.explained.per_class[name]["roc"] or [], ".-", color=colour)[
            0
        ]
        for name, colour in zip(names, COLOURS, strict=False)
    ]
    axes.set_xscale("log")
    axes.set_xticks([0.001, 0.01, 0.1, 0.5], ["0.1%", "1%", "10%", "50%"])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend = axes.legend(lines, "-" * len(lines), prop=FontProperties(fname=font, size=9), loc=4)
    for text, name in zip(legend.get_texts(), names, strict=True):  # It would drop `_hidden`.
        text.set_text(drawable(name, font, metrics.classes, 18))
    return axes


def _learning_curve(metrics: Metrics) -> Axes:
    axes, curve = new_axes("Held-out accuracy", "training images"), metrics.learning_curve
    assert curve is not None
    axes.plot(curve["images"], curve["accuracy"], "o-", color=COLOURS[0])
    axes.set_xlim(left=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _robustness(metrics: Metrics) -> Axes:
    axes, found = new_axes("Accuracy on spoiled images", size=(7, 3.6)), metrics.robustness
    assert found is not None
    for colour, (name, effect) in zip(COLOURS, found["effects"].items(), strict=False):
        axes.plot(
            ["clean", "mild", "medium", "severe"],
            [found["clean"], *effect["accuracy"]],
            ".-",
            color=colour,
            label=name,
        )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return axes


def _stages(metrics: Metrics) -> Axes:
    stages = [entry for entry in metrics.history if entry.stage]
    start = metrics.before.get("val_corruptions") if metrics.before else None
    table = ([start] if start else []) + [entry.corruptions or {} for entry in stages]
    changes = 100 * np.diff([list(row.values()) for row in table], axis=0)
    trained = [str(entry.stage) for entry in stages][len(stages) - len(changes) :]
    axes = new_axes(
        "Points of validation accuracy gained (blue) and forgotten (red)",
        "scored on",
        (8.4, 7.4),
        1.6,
        1.2,
    )
    axes.imshow(changes if len(changes) else [[0]], cmap="RdBu", vmin=-25, vmax=25, aspect="auto")
    for (row, column), change in np.ndenumerate(changes):
        if abs(change) >= 1:
            axes.text(
                column,
                row,
                f"{change:+.0f}",
                ha="center",
                va="center",
                size=8,
                color="white" if abs(change) > 16 else "black",
            )
    name_ticks(axes.xaxis, table[0], [], rotation=45, ha="right", rotation_mode="anchor")
    name_ticks(axes.yaxis, trained, [])
    axes.set_ylabel("stage trained on, first to last")
    axes.grid(False)
    return axes
