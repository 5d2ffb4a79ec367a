"""Fitting a named model's schedule to the time, from a few timed steps."""

import math
import time
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import Callback

from cnnlab.config.duration import seconds_in
from cnnlab.config.schema import TrainConfig
from cnnlab.console import console
from cnnlab.data.batches import batch_starts
from cnnlab.data.images import Splits
from cnnlab.devices.ranks import all_gather
from cnnlab.errors import plural
from cnnlab.evaluation.predicting import predict_set
from cnnlab.evaluation.robustness import count_spoiled
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.classifier import Classifier
from cnnlab.training.features import Features
from cnnlab.training.short_runs import ShortRuns
from cnnlab.training.state import Run

MOST_EPOCHS = 300
_TIMED_SHARE, _LONGEST_TIMING = 0.03, 15  # Of the budget, and in seconds.
_SLACK = 0.97  # A schedule that is cut short loses more than one that ends early.
_FOR_THE_RANGE_TEST = 0.25
_SECONDS_FOR_A_REPORT = 3.3
_SECONDS_AN_EPOCH, _SECONDS_A_STORED_BYTE = 0.04, 4e-9  # Its logs and checkpoints.


class _StepTimes(Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.ends.append(time.perf_counter())

    @property
    def mean(self) -> float:
        """Without the first two, which set up kernels and the optimiser."""
        return (self.ends[-1] - self.ends[1]) / (len(self.ends) - 2)


def fit_schedule(
    run: Run,
    classifier: Classifier,
    features: Features,
    runs: float = 1,
    most_epochs: int = MOST_EPOCHS,
    is_scored: bool = False,
) -> None:
    """Replace the config's `budget` by a number of epochs, for as many `runs` as share it."""
    config, data = run.config, run.data
    if not config.budget:
        return
    budget, stages = seconds_in(config.budget), max(1, len(data.stages))
    step = _step_seconds(run, classifier, features, 4)
    steps = int(all_gather(min(_LONGEST_TIMING, _TIMED_SHARE * budget) / step)[0])
    if min(steps, 3 * _batches(run)) > 6:
        step = _step_seconds(run, classifier, features, min(steps, 3 * _batches(run)))
    image = _scoring_seconds(run, classifier, features)
    stored = sum(tensor.nbytes for tensor in classifier.state_dict().values())
    learning = sum(each.nbytes for each in classifier.parameters() if each.requires_grad)
    between = _SECONDS_AN_EPOCH + _SECONDS_A_STORED_BYTE * (2 * stored + 2 * learning)
    between += image * len(data.splits.val)
    ending = between - is_scored * image * len(data.splits.val)
    if is_scored:
        ending += image * images_to_score(config, data.splits)
        ending += _SECONDS_FOR_A_REPORT * config.report
    left = (budget - run.seconds() - ending * runs) * _SLACK / runs / stages
    left *= 1 - _FOR_THE_RANGE_TEST * (config.lr == "auto")

    whole = _batches(run)
    fitting = left / (whole * step + between)
    # Few epochs are each cut short, as a whole one more or less would miss the time by much.
    epochs = min(most_epochs, max(1, math.ceil(fitting) if fitting < 30 else round(fitting)))
    batches = min(whole, max(2, int((left / epochs - between) / step))) if fitting < 30 else whole
    epochs, batches = all_gather((epochs, batches))[0]
    limit = {"limit_train_batches": batches} if batches < whole else {}
    trainer = replace(config.trainer, extra=config.trainer.extra | limit)
    run.reconfigure(replace(config, budget=None, epochs=epochs, trainer=trainer))
    part = f" of {batches:,} of the {whole:,} batches" if limit else ""
    said = f"There is time for {plural(epochs, 'epoch')}{part}."
    if fitting > most_epochs:
        said = f"It trains for {epochs} epochs, the most, and so will end early."
    if left > between:
        run.deadline = run.started + budget - ending - between
    else:
        said = "The budget is spent before training begins, so it trains for two steps."
    console.print(said)
    run.record.budget = {"seconds": budget, "notes": [said], "tried": []}


def images_to_score(config: TrainConfig, splits: Splits, on_features: bool = False) -> int:
    """How many images pass through the network once training is over."""
    views = {True: 3, "full": 6}.get(config.tta, 1)
    count = 0 if on_features and views == 1 else len(splits.val) + len(splits.test)
    return views * (count + config.robustness * count_spoiled(len(splits.test)))


def _batches(run: Run) -> int:
    return len(batch_starts(len(run.data.members(0, run.epochs)), run.config.batch_size))


def _step_seconds(run: Run, classifier: Classifier, features: Features, steps: int) -> float:
    times, short = _StepTimes(), ShortRuns.of(run, classifier, features, steps)
    short.train_at(classifier.lr, times)
    return times.mean


def _scoring_seconds(run: Run, classifier: Classifier, features: Features) -> float:
    """For one image."""
    short = ShortRuns.of(run, classifier, features, 1)
    images = short.held_out[: max(8, 2**20 // classifier.pixels_per_image)]
    model = Ensemble([short.copy_at(classifier.lr)])
    predict_set(model, images, run.hardware)
    started = time.perf_counter()
    predict_set(model, images, run.hardware)
    return (time.perf_counter() - started) / len(images)
