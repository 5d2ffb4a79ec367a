"""From a model's answers on the test set to everything that a run folder holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cnnlab.analysis.calibration import describe_calibration
from cnnlab.analysis.leaderboard import settings_of
from cnnlab.analysis.scores import by_corruption, score
from cnnlab.analysis.suspects import dispute
from cnnlab.analysis.verdicts import verdicts
from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, Splits, join_sets
from cnnlab.errors import UserError
from cnnlab.models.ensemble import Ensemble
from cnnlab.report.gallery import Gallery, Tile
from cnnlab.report.page import write_report
from cnnlab.report.tensorboard import EventFile
from cnnlab.report.terminal import print_results
from cnnlab.runs import examples
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.hardware import Hardware
from cnnlab.runs.robustness import measure_robustness
from cnnlab.runs.summary import count_parameters, summarize

_CONFIDENT_DISPUTE = 0.95


@dataclass(frozen=True)
class Exam:
    ensemble: Ensemble
    splits: Splits
    test_answers: Tensor  # (N, 2, classes): without TTA, and with it.
    val_answers: Tensor | None = None
    disputes: list[Tensor] | None = None  # Of every label, where a fair judge was at hand.
    about_training: dict[str, Any] = field(default_factory=dict)
    augment: Augment | None = None


def describe_data(splits: Splits) -> dict[str, Any]:
    return {
        "classes": splits.classes,
        "counts": {side: len(images) for side, images in splits.sides.items()},
        "class_counts": splits.class_counts(),
        "image_shape": list(splits.test.shape),
        "layout": splits.layout,
        "notes": splits.notes,
        "caveats": splits.caveats,
        "skipped": splits.skipped,
    }


def write_split(splits: Splits, folder: RunFolder) -> None:
    if splits.test.digests is not None:  # Only photos have names worth listing.
        splits = splits.without_rehearsed()
        photos = join_sets([replace(i, pixels=splits.test.pixels) for i in splits.sides.values()])
        sides = [side for side, images in splits.sides.items() for _ in range(len(images))]
        labels = np.array(splits.classes, dtype=object)[photos.labels]
        rows = zip(photos.ids, labels, sides, photos.group_names(), strict=True)
        folder.write_sheet("split.csv", ["image", "label", "split", "group"], sorted(rows))


def assess(
    exam: Exam,
    config: dict[str, Any],
    folder: RunFolder,
    hardware: Hardware,
    clock: Callable[[], float],
) -> None:
    whole, members = exam, exam.ensemble.members
    splits, scored = whole.splits.without_overlap(), whole.splits.scored
    exam = replace(whole, splits=splits, test_answers=whole.test_answers[scored])
    robustness = (
        measure_robustness(exam.ensemble, splits.test, hardware) if config["robustness"] else None
    )
    if not whole.test_answers.isfinite().all():
        raise UserError("The model's answers are not numbers: its training diverged.")
    if not hardware.is_leader:
        return
    listed = whole if whole.splits.lists_overlap else exam
    overlap = listed.splits.overlap
    _write_predictions(
        folder,
        "predictions.csv",
        listed.splits.test,
        listed.test_answers[:, 1],
        splits.classes,
        {"overlap": overlap.astype(int)} if overlap is not None and overlap.any() else {},
    )
    counts = [count_parameters(member) for member in members]
    metrics = describe_data(listed.splits) | hardware.describe() | exam.about_training
    metrics |= {
        "parameters": {key: sum(count[key] for count in counts) for key in counts[0]},
        "layers": summarize(members[0]) if len(members) == 1 else [],
        "temperatures": [member.blueprint.temperature for member in members],
        "val": _validation_scores(exam, folder),
        "test": _test_scores(exam) | _with_overlap(whole),
        "robustness": robustness,
    }
    metrics["suspects"], suspects = _find_suspects(whole, folder)
    metrics["verdicts"] = verdicts(metrics)
    metrics["seconds"] = {
        "total": clock(),
        "epochs": [e["seconds"] for e in metrics.get("history", [])],
    }
    draw = config["report"] or (folder.path / "report.html").exists()  # It would show old weights.
    publish(folder, config, metrics, exam, suspects, draw)
    metrics["seconds"]["total"] = clock()
    folder.write_json("metrics.json", metrics)
    folder.set_state("finished")
    print_results(metrics, folder.path, draw)


def publish(
    folder: RunFolder,
    config: dict[str, Any],
    metrics: dict[str, Any],
    exam: Exam,
    suspects: list[Tile],
    draw: bool,
) -> None:
    """Write the TensorBoard events and, with `draw`, the page and its figures."""
    figures = {}
    if draw:
        figures = write_report(folder.path, config, metrics, _gallery(exam, metrics, suspects))
    EventFile(folder.path).finish(settings_of(config) | {"seed": config["seed"]}, metrics, figures)


def _test_scores(exam: Exam) -> dict[str, Any]:
    test = exam.splits.test
    labels, (plain, final) = torch.from_numpy(test.labels), exam.test_answers.unbind(1)
    scores = score(final, labels, exam.splits.classes, test.groups) | describe_calibration(
        final, labels
    )
    if exam.ensemble.uses_tta:
        scores["accuracy_without_tta"] = float((plain.argmax(1).numpy() == test.labels).mean())
    return scores | by_corruption(final.argmax(1).numpy() == test.labels, test.corruptions)


def _with_overlap(exam: Exam) -> dict[str, Any]:
    overlap, test = exam.splits.overlap, exam.splits.test
    if overlap is None or not overlap.any():
        return {}
    hits = exam.test_answers[:, 1].argmax(1).numpy() == test.labels
    whole = {"accuracy": float(hits.mean()), "images": len(test), "overlapping": int(overlap.sum())}
    return {"with_overlap": whole}


def _validation_scores(exam: Exam, folder: RunFolder) -> dict[str, float] | None:
    val = exam.splits.val
    if exam.val_answers is None or not len(val):
        return None
    is_grouped = val.groups is not None and len(np.unique(val.groups)) < len(val)
    more = {"group": val.group_names()} if is_grouped else {}
    _write_predictions(
        folder, "val_predictions.csv", val, exam.val_answers, exam.splits.classes, more
    )
    scores = score(exam.val_answers, torch.from_numpy(val.labels), exam.splits.classes)
    return {"accuracy": scores["accuracy"], "loss": scores["loss"]}


def _write_predictions(
    folder: RunFolder,
    name: str,
    images: ImageSet,
    log_probs: Tensor,
    classes: list[str],
    more: dict[str, Any],
) -> None:
    confidence, predicted = log_probs.exp().max(1)
    names = np.array(classes, dtype=object)
    rows = zip(
        images.ids,
        names[images.labels],
        names[predicted.numpy()],
        confidence.double().round(decimals=6).tolist(),
        *more.values(),
        strict=True,
    )
    folder.write_sheet(name, ["image", "label", "predicted", "confidence", *more], rows)


def _find_suspects(exam: Exam, folder: RunFolder) -> tuple[dict[str, Any], list[Tile]]:
    splits, classes = exam.splits, exam.splits.classes
    judged = list(splits.sides.values()) if exam.disputes else [splits.val, splits.test]
    places = [(images, position) for images in judged for position in range(len(images))]
    labels = np.concatenate([images.labels for images in judged])
    answers = [each for each in (exam.val_answers, exam.test_answers[:, 1]) if each is not None]
    disputes = exam.disputes or dispute(torch.cat(answers), torch.from_numpy(labels))
    pairs = zip(*(column.tolist() for column in disputes), strict=True)
    suspects = [examples.Suspect(*place, *pair) for place, pair in zip(places, pairs, strict=True)]
    suspects.sort(key=lambda suspect: -suspect.score)
    rows = (
        (images.ids[at], classes[images.labels[at]], classes[suggested], round(value, 6))
        for images, at, suggested, value in suspects
    )
    folder.write_sheet("suspect_labels.csv", ["image", "label", "suggested", "score"], rows)
    worst = examples.worst_of_each_family(suspects)
    disputed = sum(suspect.score > _CONFIDENT_DISPUTE for suspect in worst)
    summary = {"judged": len(suspects), "whole_set": bool(exam.disputes), "disputed": disputed}
    return summary, examples.suspect_tiles(worst, classes)


def _gallery(exam: Exam, metrics: dict[str, Any], suspects: list[Tile]) -> Gallery:
    gallery, members = examples.data_gallery(exam.splits, exam.augment), exam.ensemble.members
    explained = (
        members[0] if tuple(members[0].blueprint.image_shape) == exam.splits.test.shape else None
    )
    examples.add_answers(
        gallery, exam.splits, exam.test_answers[:, 1], metrics["test"]["confused_pairs"], explained
    )
    gallery.suspects = suspects
    return gallery
