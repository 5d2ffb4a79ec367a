"""Sending a run's settings, scores and figures to Lightning's loggers."""

import io
from collections.abc import Sequence

from lightning.pytorch.loggers import Logger, MLFlowLogger, TensorBoardLogger
from PIL import Image

from cnnlab.config.plain import flat_settings
from cnnlab.config.schema import Config
from cnnlab.config.setting import Affects, Node
from cnnlab.config.targets import build, in_run_dir
from cnnlab.errors import UserError
from cnnlab.report import tensorboard
from cnnlab.report.tables import Table, class_table, layer_table
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.history import Epoch
from cnnlab.runs.metrics import Metrics

_SOURCES = ("data.path", "data.labels", "data.corrections")


def build_loggers(nodes: Node, folder: RunFolder) -> list[Logger]:
    loggers = []
    for name, node in in_run_dir(nodes, folder.path).items():
        try:
            logger = build(f"logger.{name}", node, save_dir=str(folder.path))
        except ModuleNotFoundError as error:  # Lightning's message says what to install.
            raise UserError(f"logger.{name}: {error}") from error
        if not isinstance(logger, Logger):
            raise UserError(f"logger.{name} must be a Lightning Logger, but is {node['_target_']}.")
        loggers.append(logger)
    return loggers


def start_logging(
    loggers: Sequence[Logger], folder: RunFolder, config: Config, history: list[Epoch]
) -> None:
    """Log the settings and the epochs so far, so that a resumed run has one unbroken curve."""
    if any(isinstance(logger, TensorBoardLogger) for logger in loggers):
        tensorboard.forget_replaced_events(folder.path)
    for logger in loggers:
        logger.log_hyperparams(_what_applied(config))
        for entry in history:
            logger.log_metrics(entry.curves(), entry.epoch)


def log_results(
    loggers: Sequence[Logger], config: Config, metrics: Metrics, figures: dict[str, bytes]
) -> None:
    """Log what a finished run has come to, and close the loggers."""
    step, test = len(metrics.history), metrics.test
    scores = {"test/accuracy": test.accuracy, "test/loss": test.loss, "test/f1": test.macro["f1"]}
    scores[f"test/{test.headline.key}"] = test.headline.value
    if not metrics.counts["test"]:
        scores = {}
    if metrics.cv:
        scores["cv/accuracy"] = metrics.cv.accuracy
    if metrics.val:
        scores["best/val_accuracy"] = metrics.val["accuracy"]
    for logger in loggers:
        logger.log_metrics(scores, step)
        if isinstance(logger, TensorBoardLogger):
            tensorboard.add_hparams(logger, _what_applied(config))
        log_table(logger, "classes", class_table(metrics.explained, most=100), step)
        log_table(logger, "model", layer_table(metrics.layers), step)
        for name, png in figures.items():
            log_figure(logger, f"figures/{name}", png, step)
        logger.finalize("success")


def log_figure(logger: Logger, name: str, png: bytes, step: int) -> None:
    """Lightning's loggers have no common call for pictures, and some, like CSV's, take none."""
    picture = Image.open(io.BytesIO(png))
    if isinstance(logger, TensorBoardLogger):
        tensorboard.add_png(logger, name, png, picture.size, step)
    elif isinstance(logger, MLFlowLogger):
        logger.experiment.log_image(logger.run_id, picture, f"{name}_{step}.png")
    elif hasattr(logger, "log_image"):  # As Weights & Biases has it.
        logger.log_image(key=name, images=[picture], step=step)


def log_table(logger: Logger, name: str, table: Table, step: int) -> None:
    if isinstance(logger, TensorBoardLogger):
        logger.experiment.add_text(name, tensorboard.markdown(table), step)


def _what_applied(config: Config) -> Node:
    """The settings behind the result, and what was read."""
    inputs = flat_settings(config, Affects.INPUTS)
    given = {key: inputs[key] for key in _SOURCES if inputs.get(key)}
    return flat_settings(config, Affects.RESULT) | given
