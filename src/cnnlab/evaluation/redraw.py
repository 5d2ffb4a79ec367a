"""Drawing a finished run's report from its stored numbers, its checkpoint and its images."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cnnlab.config.plain import from_plain, to_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.data.augment import Augment
from cnnlab.data.build import build_augment, build_data
from cnnlab.data.folds import for_final, pool_of
from cnnlab.data.images import Splits
from cnnlab.data.module import ImageData
from cnnlab.devices.ranks import own_hardware
from cnnlab.errors import UserError
from cnnlab.evaluation.advice.commands import in_new_place
from cnnlab.evaluation.assessment import CrossValidation, Evaluation
from cnnlab.evaluation.predicting import predict_set
from cnnlab.evaluation.results import illustrate
from cnnlab.evaluation.suspects import Suspect
from cnnlab.inference.ensemble import open_ensemble
from cnnlab.report.loggers import build_loggers, log_results, start_logging
from cnnlab.report.page import write_figures, write_report
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import Scores
from cnnlab.spreadsheet import read_csv


def redraw_report(folder: RunFolder, config: TrainConfig) -> None:
    """`config` is the run's, with the places where its data now is."""
    with folder.claim(to_plain(config), resume=True):
        _redraw(folder, config)


def _redraw(folder: RunFolder, config: TrainConfig) -> None:
    best, metrics = Checkpoint.open(folder.best), folder.read_metrics()
    data, ensemble = build_data(config, [best]), open_ensemble([best], config.trust, tta=None)
    if data.splits.task.name != ensemble.task.name:
        raise UserError(f"The run has {ensemble.task.name}, but its data no longer has.")
    splits = _own_images(data, ensemble.classes)
    if config.final:
        splits = for_final(splits)
    if not (len(splits.test) or metrics.cv):
        raise UserError(f"None of the run's test images is in {data.location} any more.")
    if splits.fingerprint() != best.record.fingerprint:
        metrics.notes.append(
            "Some of the run's images have since been changed, moved, relabelled or removed. The"
            " numbers are the run's own, and the pictures show the images as they are now."
        )
    suspects = _suspects(folder.path / "suspect_labels.csv", splits)
    cv = None
    if metrics.cv:
        cv = _out_of_fold(folder.path / "cv_predictions.csv", splits, metrics.cv)
    elif not metrics.test.with_overlap:
        splits = replace(splits, overlap=None)
    answers = predict_set(ensemble, splits.test, own_hardware(config.trainer))
    augment = build_augment(config.augment).without(best.record.left_out)
    evaluation = Evaluation(
        ensemble,
        splits,
        answers,
        augment=Augment() if metrics.trained_on_features else augment,
        cv=cv,
    )
    as_trained = from_plain(TrainConfig, folder.read_config())
    old, new = str(as_trained.run_dir), str(folder.path)
    metrics.advice = [in_new_place(each, old, new) for each in metrics.advice]
    gallery = illustrate(config, evaluation, metrics, suspects, is_unhurried=True)
    figures = write_figures(folder, metrics, gallery)
    write_report(folder, as_trained, metrics, gallery, figures, ensemble)
    loggers = build_loggers(config.logger, folder)
    start_logging(loggers, folder, as_trained, metrics.history)
    log_results(loggers, as_trained, metrics, figures)


def _own_images(data: ImageData, classes: list[str]) -> Splits:
    """The images that the run had, under its own classes. Any that came later are left out."""
    splits = data.splits
    own, overlap = {}, None
    for side, images in splits.sides.items():
        images, is_own = images.relabelled(splits.classes, classes)
        if images.digests is not None:
            is_own &= data.seen[0].sides_of(images.digests) != ""
        own[side] = images[is_own]
        if side == "test" and splits.overlap is not None:
            overlap = splits.overlap[is_own]
    return Splits(
        classes,
        own["train"],
        own["val"],
        own["test"],
        test_was_given=splits.test_was_given,
        overlap=overlap,
        conflicts=splits.conflicts,
    )


def _out_of_fold(sheet: Path, splits: Splits, scores: Scores) -> CrossValidation:
    """Of classes, the sheet has only each image's likeliest."""
    rows = {row.get("image"): row for row in read_csv(sheet)}
    images, classes = pool_of(splits)[0], splits.classes
    images = images[np.array([each in rows for each in images.ids], bool)]
    probabilities, columns = np.zeros((len(images), len(classes))), images.task.columns(classes)
    try:
        for answer, row in zip(probabilities, map(rows.__getitem__, images.ids), strict=True):
            if columns:
                answer[:] = [float(row[column]) for column in columns]
            else:
                answer[classes.index(row["predicted"])] = float(row["confidence"])
        folds = np.array([int(rows[each]["fold"]) for each in images.ids], np.int64)
    except (KeyError, ValueError) as error:
        raise UserError(f"{sheet} was changed.") from error
    thresholds = [each.get("threshold", 0.5) for each in scores.per_class.values()]
    task = replace(images.task, per_tag={"threshold": thresholds})
    return CrossValidation(images, torch.from_numpy(probabilities).float().log(), folds, task)


def _suspects(sheet: Path, splits: Splits) -> list[Suspect]:
    """The user may have worked on the sheet, so rows that no longer fit are passed over."""
    places = {i: (images, n) for images in splits.sides.values() for n, i in enumerate(images.ids)}
    ranked, names_in = [], splits.task.names_in
    with suppress(OSError, ValueError, AttributeError):
        for row in read_csv(sheet):
            with suppress(KeyError, ValueError, IndexError):
                own, other = (set(names_in(row[key])) for key in ("label", "suggested"))
                rival = splits.classes.index([*(other - own), *(own - other)][0])
                ranked.append(
                    Suspect(*places[row["image"]], rival, float(row["score"]), row["suggested"])
                )
    return ranked
