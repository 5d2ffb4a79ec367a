"""Filling a run folder: the sheets, the report, the loggers and `metrics.json`."""

from collections.abc import Callable, Sequence

import numpy as np
from lightning.pytorch.loggers import Logger

from cnnlab.config.schema import ScoringConfig
from cnnlab.evaluation import examples
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.evaluation.suspects import Suspect
from cnnlab.report import csv_files
from cnnlab.report.loggers import log_results
from cnnlab.report.page import write_report
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import Metrics


def write_results(
    folder: RunFolder,
    config: ScoringConfig,
    evaluation: Evaluation,
    metrics: Metrics,
    loggers: Sequence[Logger],
    clock: Callable[[], float],
) -> None:
    """`clock` gives the run's total time, which includes drawing the report."""
    listed, classes, val = evaluation.as_listed(), evaluation.splits.classes, evaluation.splits.val
    overlap = listed.splits.overlapping
    more = {"overlap": overlap.astype(int).tolist()} if overlap.any() else {}
    if len(test := listed.splits.test):
        csv_files.write_predictions(folder, "", test, listed.test.final, classes, more)
    if cv := evaluation.cv:
        folds = {"fold": cv.folds.tolist()}
        csv_files.write_predictions(folder, "cv_", cv.images, cv.log_probs, classes, folds)
    if evaluation.val is not None and len(val):
        is_grouped = val.groups is not None and len(np.unique(val.groups)) < len(val)
        more = {"group": val.group_names()} if is_grouped else {}
        csv_files.write_predictions(folder, "val_", val, evaluation.val, classes, more)
    suspects = evaluation.rank_suspects()
    csv_files.write_suspects(folder, suspects, classes)

    metrics.seconds["total"] = clock()
    figures = {}
    if config.report or folder.report.exists():  # An old one would show other weights.
        figures = draw_report(folder, config, evaluation.explained(), metrics, suspects)
    log_results(loggers, config, metrics, figures)
    metrics.seconds["total"] = clock()
    folder.write_json("metrics.json", metrics.to_plain())
    folder.set_state("finished")


def draw_report(
    folder: RunFolder,
    config: ScoringConfig,
    evaluation: Evaluation,
    metrics: Metrics,
    suspects: list[Suspect],
) -> dict[str, bytes]:
    """Write the page and its figures, and return the figures."""
    splits, first = evaluation.splits, evaluation.ensemble.members[0]
    gallery = examples.data_gallery(splits, evaluation.augment)
    explained = first if tuple(first.blueprint.image_shape) == splits.test.shape else None
    examples.add_predictions(
        gallery,
        splits,
        evaluation.test.final,
        metrics.explained.confused_pairs,
        explained,
        evaluation.cv,
    )
    gallery.suspects = examples.suspect_tiles(suspects, splits.classes)
    return write_report(folder, config, metrics, gallery, first.blueprint.title)
