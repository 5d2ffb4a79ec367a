"""Filling a run folder: the sheets, the report, the loggers and `metrics.json`."""

from collections.abc import Callable, Sequence

import numpy as np
from lightning.pytorch.loggers import Logger

from cnnlab.config.schema import ScoringConfig
from cnnlab.data.rendering import Rendering
from cnnlab.devices.ranks import own_hardware
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.evaluation.examples import scored_gallery
from cnnlab.evaluation.heat_maps import add_heat_maps
from cnnlab.evaluation.suspects import Suspect
from cnnlab.report import csv_files
from cnnlab.report.gallery import Gallery
from cnnlab.report.loggers import log_results
from cnnlab.report.page import write_figures, write_report
from cnnlab.report.pictures import add_pictures
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import Metrics

_LEAST_SECONDS, _SHARE_OF_RUN = 0.5, 0.01  # For heat maps; reading files gets half as much.
_UNHURRIED = 10  # Times as long.


def write_results(
    folder: RunFolder,
    config: ScoringConfig,
    evaluation: Evaluation,
    metrics: Metrics,
    loggers: Sequence[Logger],
    clock: Callable[[], float],
) -> None:
    """`clock` gives the run's total time, which includes drawing the report's pictures."""
    listed, classes, val = evaluation.as_listed(), evaluation.splits.classes, evaluation.splits.val
    task, overlap = evaluation.ensemble.task, listed.splits.overlapping
    more = {"overlap": overlap.astype(int).tolist()} if overlap.any() else {}
    if len(test := listed.splits.test):
        csv_files.write_predictions(folder, "", test, listed.test.final, task, classes, more)
    if cv := evaluation.cv:
        folds = {"fold": cv.folds.tolist()}
        csv_files.write_predictions(folder, "cv_", cv.images, cv.log_probs, cv.task, classes, folds)
    if evaluation.val is not None and len(val):
        is_grouped = val.groups is not None and len(np.unique(val.groups)) < len(val)
        more = {"group": val.group_names()} if is_grouped else {}
        csv_files.write_predictions(folder, "val_", val, evaluation.val, task, classes, more)
    suspects = evaluation.rank_suspects()
    csv_files.write_suspects(folder, suspects, classes)

    gallery, figures = None, {}
    if config.report or folder.report.exists():  # An old one would show other weights.
        metrics.seconds["total"] = clock()
        gallery = illustrate(config, evaluation, metrics, suspects)
        figures = write_figures(folder, metrics, gallery)
    log_results(loggers, config, metrics, figures)
    metrics.seconds["total"] = clock()  # Before the page, which shows it.
    if gallery:
        write_report(folder, config, metrics, gallery, figures, evaluation.ensemble)
    folder.write_json("metrics.json", metrics.to_plain())
    folder.set_state("finished")


def illustrate(
    config: ScoringConfig,
    evaluation: Evaluation,
    metrics: Metrics,
    suspects: list[Suspect],
    is_unhurried: bool = False,
) -> Gallery:
    """The report's photos. `cnnlab report` is unhurried, as the page is all its work."""
    share = 0 if metrics.budget else _SHARE_OF_RUN  # A budget keeps a fixed time for the report.
    seconds = max(_LEAST_SECONDS, share * metrics.seconds["total"])
    seconds *= _UNHURRIED if is_unhurried else 1
    members = evaluation.ensemble.members
    gallery = scored_gallery(evaluation, suspects, metrics.suspects)
    gallery.is_unhurried = is_unhurried
    add_pictures(gallery, Rendering.shared_by([each.blueprint for each in members]), seconds / 2)
    if tuple(members[0].blueprint.image_shape) == evaluation.splits.test.shape:
        with own_hardware(config.trainer).autocast():
            add_heat_maps(
                gallery, members[0], evaluation.cv.heads if evaluation.cv else [], seconds
            )
    return gallery
