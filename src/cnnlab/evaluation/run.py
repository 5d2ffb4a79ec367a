"""`evaluate(config)`: a checkpoint's score and report, on its own test set or on other data."""

import time
from functools import partial

from cnnlab.config.schema import EvaluateConfig
from cnnlab.data.build import build_data
from cnnlab.devices.ranks import own_hardware
from cnnlab.evaluation.assessment import Evaluation, assess, describe_data
from cnnlab.evaluation.predicting import predict_set
from cnnlab.evaluation.results import write_results
from cnnlab.evaluation.thresholds import from_stored
from cnnlab.evaluation.unseen import unseen_test_set
from cnnlab.inference.ensemble import open_ensemble, stored_threshold
from cnnlab.report.csv_files import write_split
from cnnlab.report.loggers import build_loggers, start_logging
from cnnlab.report.terminal import print_data
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.launch import RunResult, launch
from cnnlab.runs.metrics import TrainingSummary
from cnnlab.runs.opening import open_checkpoints


def evaluate(config: EvaluateConfig, started: float) -> RunResult:
    """`started` is the `time.perf_counter()` from which the run's time counts."""
    name = ["evaluate", str(config.choices["data"])]
    return RunResult.read(launch(partial(_evaluate, started=started), config, name))


def _evaluate(config: EvaluateConfig, folder: RunFolder, started: float) -> None:
    hardware, checkpoints = own_hardware(config.trainer), open_checkpoints(config.checkpoint)
    loggers = build_loggers(config.logger, folder)
    ensemble = open_ensemble(checkpoints, config.trust, config.tta)
    splits = unseen_test_set(
        build_data(config, checkpoints), ensemble.task, ensemble.classes, config.own_test_set
    )
    listed = splits if splits.lists_overlap else splits.without_overlap()
    print_data(describe_data(listed))

    training = TrainingSummary(trained_on_corruptions=any(c.record.corrupted for c in checkpoints))
    predictions = predict_set(ensemble, splits.test, hardware)
    stored = stored_threshold(checkpoints, config.tta)[0]
    evaluation = Evaluation(
        ensemble, splits, predictions, training=training, thresholds=from_stored(stored)
    )
    metrics = assess(evaluation, hardware, config.robustness)
    if hardware.is_leader:
        write_split(folder, listed)
        start_logging(loggers, folder, config, history=[])
        write_results(
            folder, config, evaluation, metrics, loggers, lambda: time.perf_counter() - started
        )
