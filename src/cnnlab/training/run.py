"""`train(config)`: from a checked config to a finished run folder."""

from functools import partial

import torch

from cnnlab.config.schema import TrainConfig
from cnnlab.devices.ranks import own_hardware
from cnnlab.errors import UserError
from cnnlab.evaluation.advice.advise import advise
from cnnlab.evaluation.assessment import assess, describe_data
from cnnlab.evaluation.results import write_results
from cnnlab.models.kernel_choice import KernelUse, kernels
from cnnlab.models.summary import count_parameters, summarize
from cnnlab.report.loggers import build_loggers
from cnnlab.report.terminal import print_data, print_model
from cnnlab.runs.command_line import command_line
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.launch import RunResult, launch
from cnnlab.training.best_model import complete_checkpoint, evaluate_best, leave_untested
from cnnlab.training.budget.schedule import fit_schedule
from cnnlab.training.build import build_callbacks, build_classifier
from cnnlab.training.cross_validation import cross_validate, training_runs
from cnnlab.training.extras import Extras
from cnnlab.training.fitting import fit, run_test_hooks
from cnnlab.training.inner_runs import start_model
from cnnlab.training.preparing import prepare_run
from cnnlab.training.range_test import choose_lr
from cnnlab.training.source_scores import score_source
from cnnlab.training.trainer import quiet_lightning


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
    with kernels(config.kernels) as use:
        _train(config, folder, extras, use)


def _train(config: TrainConfig, folder: RunFolder, extras: Extras, use: KernelUse) -> None:
    if config.is_search:
        from cnnlab.training.budget.spending import spend  # timm takes half a second to import.

        return spend(config, folder, extras, _train_on_this_rank)
    hardware = own_hardware(config.trainer)
    loggers = [*build_loggers(config.logger, folder), *extras.loggers]
    callbacks = [*build_callbacks(config, folder), *extras.callbacks]

    run = prepare_run(config, folder, hardware, extras.started, extras.cache)
    run.record.budget = extras.budget or run.record.budget
    print_data(describe_data(run.data.splits))
    classifier = build_classifier(run, callbacks)
    if extras.score:
        score_source(run)

    with quiet_lightning():
        features = start_model(run, classifier)
        print_model(summarize(classifier), count_parameters(classifier), hardware.describe())
        if config.budget:
            fit_schedule(run, classifier, features, training_runs(run), is_scored=True)
        cv = cross_validate(run, classifier, features) if extras.score else None
        choose_lr(run, classifier, features)
        trainer = fit(run, classifier, callbacks, loggers)
        if not extras.score:
            return leave_untested(run, classifier, features)
        evaluation = evaluate_best(run, classifier, features, cv)
        run_test_hooks(run, trainer, classifier, evaluation)

    metrics = assess(evaluation, hardware, config.robustness)
    metrics.hardware |= {"kernels": use.setting, "kernels_used": sorted(use.used)}
    metrics.advice = advise(run.config, evaluation, metrics)
    if earlier := run.finished_metrics():  # Only scored again, it keeps its time and hardware.
        metrics.hardware, metrics.versions = earlier.hardware, earlier.versions
    if hardware.is_leader:
        complete_checkpoint(run, evaluation, metrics, features)
        clock = (lambda: earlier.seconds["total"]) if earlier else run.seconds
        write_results(folder, run.config, evaluation, metrics, trainer.loggers, clock)


def _how_to_resume(config: TrainConfig, folder: RunFolder) -> str:
    if config.is_search and folder.state == "finished":
        return f"The best model that it had finished is in {folder.path}"
    return f"To continue: {command_line(config, 'train', f'resume={folder.path}')}"
