"""Short copies of a run at one learning rate each, scored on images that they did not train on."""

import copy
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import Callback
from lightning.pytorch.utilities.seed import isolate_rng

from cnnlab.data.batches import EpochPlan, Source, TrainBatches, batch_starts
from cnnlab.data.features import FeatureSet
from cnnlab.data.images import ImageSet
from cnnlab.evaluation.predicting import predict_set
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.classifier import Classifier
from cnnlab.training.callbacks.statistics import QuickStatistics
from cnnlab.training.state import Run
from cnnlab.training.trainer import build_trainer

_MOST_SCORED = 1024
_FEWEST_FOR_VALIDATION = 20
_LONGEST_WARMUP = 0.3
# The user's limits, checkpoints and displays are meant for the run itself.
_ONE_SILENT_EPOCH: dict[str, Any] = {
    "max_epochs": 1,
    "min_epochs": None,
    "max_steps": -1,
    "min_steps": None,
    "max_time": None,
    "fast_dev_run": False,
    "overfit_batches": 0,
    "limit_train_batches": None,
    "limit_val_batches": 0,
    "val_check_interval": None,
    "logger": False,
    "profiler": None,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


@dataclass(frozen=True)
class ShortRuns:
    """All start from the same weights and see the same batches, so only the rate differs."""

    run: Run
    start: Classifier
    steps: int
    batches: TrainBatches
    held_out: ImageSet | FeatureSet
    scored_on: str  # The side that `held_out` is taken from.

    @classmethod
    def of(
        cls, run: Run, classifier: Classifier, features: dict[str, FeatureSet], steps: int
    ) -> Self:
        data = run.data
        sides = features if data.has_features and not _thaws(run) else data.splits.sides
        random = np.random.default_rng(run.config.seed)
        members = random.permutation(len(sides["train"]))
        side = "val" if len(sides["val"]) >= _FEWEST_FOR_VALIDATION else "train"
        if side == "val":
            scored = random.permutation(len(sides["val"]))[:_MOST_SCORED]
        else:
            scored, members = np.split(members, [min(_MOST_SCORED, math.ceil(len(members) / 5))])
        batch_size = min(data.batch_size, len(sides["train"]))
        visits = np.resize(members, steps * _accumulated(run) * batch_size)
        plan = EpochPlan(Source(sides["train"], run.hardware.placement), visits, epoch=0, epochs=1)
        augment = copy.deepcopy(data.augment)  # A user's transform may keep a state.
        batches = TrainBatches(lambda: plan, batch_size, augment, data.class_weights(), data.seed)
        return cls(run, classifier, steps, batches, sides[side][np.sort(scored)], side)

    def loss_of_chance(self) -> float:
        """That of a model which knows only how common each class is."""
        # One more of each class, as the few images of a tiny set may all be of one.
        task, targets = self.held_out.task, self.held_out.targets
        counts = task.flags(targets, len(self.start.blueprint.classes)).sum(0) + 1
        logits = task.logits(torch.from_numpy(counts / (len(targets) + 2)).log())
        return task.losses(logits.expand(len(targets), -1), torch.from_numpy(targets)).mean().item()

    def loss_at(self, lr: float) -> float:
        """The held-out loss after training at this rate; infinite if it diverged.

        It is taken at the best temperature, so that it rewards right answers and not boldness.
        """
        classifier = self.train_at(lr)
        task = classifier.task
        logits = task.logits(
            predict_set(Ensemble([classifier]), self.held_out, self.run.hardware).final
        )
        if not logits.isfinite().all():
            return math.inf
        labels = torch.from_numpy(self.held_out.targets)
        return task.losses(logits / task.fit_temperature(logits, labels), labels).mean().item()

    def train_at(self, lr: float, *callbacks: Callback) -> Classifier:
        classifier, ours = self.copy_at(lr), [QuickStatistics(), *callbacks]
        with isolate_rng(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You defined a `validation_step` but have no")
            build_trainer(self.run, ours, [], **_ONE_SILENT_EPOCH).fit(classifier, self.batches)
        return classifier

    def copy_at(self, lr: float) -> Classifier:
        classifier = copy.deepcopy(self.start)
        classifier.lr, classifier.blueprint.tta = lr, False
        if _thaws(self.run):  # The rate must suit the layers that thaw.
            classifier.thaw_epoch = 0
        recipe = classifier.recipe
        if classifier.schedule or recipe.schedule == "step":  # These count the run's epochs.
            classifier.schedule, recipe = None, replace(recipe, schedule="linear")
        # A warm-up steadies training by its number of steps, not by its share of them.
        rising = min(_LONGEST_WARMUP, recipe.warmup * count_steps(self.run) / self.steps)
        classifier.recipe = replace(recipe, warmup=max(recipe.warmup, rising))
        return classifier


def count_steps(run: Run) -> int:
    """The optimiser's steps in the run itself. Lightning can count them only inside `fit`."""
    trainer = build_trainer(run, [], [], enable_checkpointing=False)
    batches = len(batch_starts(len(run.data.members(0, run.epochs)), run.data.batch_size))
    limit = trainer.limit_train_batches
    batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
    steps = max(1, math.ceil(batches / trainer.accumulate_grad_batches) * run.epochs)
    return min(steps, trainer.max_steps) if trainer.max_steps > 0 else steps


def _accumulated(run: Run) -> int:
    return int(run.config.trainer.extra.get("accumulate_grad_batches", 1))


def _thaws(run: Run) -> bool:
    return run.config.thaw_epoch is not None and run.config.thaw_epoch < run.epochs
