"""`train(config)`: from a checked config to a finished run folder."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.trust import foreign_code
from cnnlab.devices.ranks import own_hardware
from cnnlab.errors import UserError
from cnnlab.evaluation.assessment import assess, describe_data
from cnnlab.evaluation.results import write_results
from cnnlab.models.summary import count_parameters, summarize
from cnnlab.report.loggers import build_loggers
from cnnlab.report.terminal import print_data, print_model
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.launch import RunResult, launch
from cnnlab.training.best_model import evaluate_best, leave_untested
from cnnlab.training.build import build_callbacks, build_classifier
from cnnlab.training.features import prepare_features
from cnnlab.training.fitting import fit, run_test_hooks
from cnnlab.training.preparing import SplitsCache, prepare_run
from cnnlab.training.range_test import choose_lr
from cnnlab.training.source_scores import score_source
from cnnlab.training.trainer import quiet_lightning


@dataclass(frozen=True)
class Extras:
    """What a caller adds to a config, and no run stores."""

    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()
    started: float = field(default_factory=time.perf_counter)  # The run's time counts from here.
    cache: SplitsCache = field(default_factory=SplitsCache)
    score: bool = True  # If not, it stops after its last epoch, and leaves the test set alone.


def train(config: TrainConfig, extras: Extras | None = None) -> RunResult:
    """Train in a new folder, or with `config.resume` go on in that run's."""
    work = partial(_train_on_this_rank, extras=extras or Extras())
    name = [str(config.choices["data"]), str(config.choices["model"])]
    advice = partial(_how_to_resume, config)
    try:
        return RunResult.read(launch(work, config, name, bool(config.resume), advice))
    except torch.OutOfMemoryError as error:
        raise UserError("The GPU ran out of memory. Lower batch_size or data.size.") from error


def _train_on_this_rank(config: TrainConfig, folder: RunFolder, extras: Extras) -> None:
    hardware = own_hardware(config.trainer)
    loggers = [*build_loggers(config.logger, folder), *extras.loggers]
    callbacks = [*build_callbacks(config, folder), *extras.callbacks]

    run = prepare_run(config, folder, hardware, extras.started, extras.cache)
    print_data(describe_data(run.data.splits))
    classifier = build_classifier(run, callbacks)
    print_model(summarize(classifier), count_parameters(classifier), hardware.describe())
    if extras.score:
        score_source(run)
    features = prepare_features(run, classifier)

    with quiet_lightning():
        choose_lr(run, classifier, features)
        trainer = fit(run, classifier, callbacks, loggers)
        if not extras.score:
            return leave_untested(run, classifier, features)
        evaluation = evaluate_best(run, classifier, features)
        run_test_hooks(run, trainer, classifier, evaluation)

    metrics = assess(evaluation, hardware, config.robustness)
    if earlier := run.finished_metrics():  # Only scored again, it keeps its time and hardware.
        metrics.hardware, metrics.versions = earlier.hardware, earlier.versions
    if hardware.is_leader:
        clock = (lambda: earlier.seconds["total"]) if earlier else run.seconds
        write_results(folder, config, evaluation, metrics, trainer.loggers, clock)


def _how_to_resume(config: TrainConfig, folder: RunFolder) -> str:
    words, trust = ["cnnlab", "train", f"resume={folder.path}"], foreign_code(to_plain(config))
    words += [f"trust=[{','.join(trust)}]"] if trust else []
    return f"To continue: {shlex.join(words)}"
