"""Findings that other settings would mend: the rate, the length, augmentation and the model."""

from dataclasses import dataclass
from functools import cached_property

from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.errors import plural
from cnnlab.evaluation.advice.commands import train_again, train_by_default
from cnnlab.evaluation.advice.usual import Usual, usual_settings
from cnnlab.runs.metrics import Advice, Metrics
from cnnlab.tasks.scores import wilson_interval

_FAR, _VERY_FAR = 3, 8  # Factors between a setting and its usual value.
_FITTED, _NEARLY_FITTED, _POORLY_FITTED = 0.98, 0.95, 0.85  # Accuracies.
_WIDE_GAP = 0.05
_MANY_PHOTOS = 10_000  # From so many, a new network can rival frozen features.
_SMALL_PHOTOS = 96
Remedy = tuple[str, dict[str, object]]


@dataclass(frozen=True)
class Training:
    """How a run's epochs went."""

    config: TrainConfig
    metrics: Metrics
    held_out: float | None  # The kept model's accuracy.
    held_out_count: int
    wrong_labels: float  # Their share, if there are many.

    @cached_property
    def usual(self) -> Usual:
        return usual_settings(self.config)

    @property
    def fit(self) -> float:
        """The accuracy on training images in the last epoch."""
        return self.metrics.history[-1].train_accuracy or 0

    @property
    def worst(self) -> float:
        return min(self.fit, 1 if self.held_out is None else self.held_out)

    @property
    def is_new_network(self) -> bool:
        return self.config.model["network"] != "pretrained" and not self.config.finetune

    @property
    def is_poorly_fitted(self) -> bool:
        """With many tags, few images have every one right however well a network has learnt."""
        return self.fit < _POORLY_FITTED and not self.metrics.test.micro

    @property
    def is_overfitted(self) -> bool:
        if self.held_out is None or self.metrics.trained_on_features:
            return False
        at_best = wilson_interval(self.held_out, self.held_out_count)[1]
        return self.fit - self.held_out > _WIDE_GAP and self.fit - at_best > _WIDE_GAP / 2

    @property
    def has_learnt_nothing(self) -> bool:
        counts = self.metrics.class_counts["train"]
        return self.is_poorly_fitted and self.fit < max(counts) / sum(counts) + 0.05

    @property
    def could_go_on(self) -> bool:
        """Whether more epochs would mend its mistakes on the training images."""
        augment, is_cut_short = self.config.augment, len(self.metrics.history) < self.config.epochs
        # Wrong labels and mixed images keep the training accuracy low by themselves.
        is_hard = 2 * self.wrong_labels > 1 - self.fit or augment["mixup"] or augment["cutmix"]
        return not (is_hard or is_cut_short or self.is_overfitted or self.metrics.test.micro)

    def scores(self) -> str:
        fit = f"{self.fit:.1%} on training images"
        return fit if self.held_out is None else f"{fit} and {self.held_out:.1%} on held-out ones"


def after_divergence(config: TrainConfig, epoch: int, lr: float) -> Advice:
    usual, found = usual_settings(config).lr, f"The loss diverged in epoch {epoch}."
    if usual and lr > 1.5 * usual:
        found += f" The rate of {lr:g} is {lr / usual:.3g} times the recipe's."
    changes: dict[str, object] = {"lr": usual if usual and lr > 1.5 * usual else lr / 10}
    return Advice(
        finding=f"{found} Train again at a lower one:", command=train_again(config, changes)
    )


def on_schedule(run: Training) -> list[Advice]:
    """One command mends all of the faults, as each would hide the gain from mending another."""
    if run.metrics.trained_on_features:  # The head starts from its best fit, which can only spoil.
        found = [_rate(run)] if run.config.lr != "auto" and run.config.lr > 1e-3 else []
    else:
        found = [_rate(run), _batches(run), _epochs(run), _mirrors(run)]
    return _as_one(run, found)


def on_underfitting(run: Training) -> list[Advice]:
    """For a run whose settings are the usual ones."""
    if run.metrics.trained_on_features or not run.is_poorly_fitted:
        return []
    if (done := len(run.metrics.history)) < run.config.epochs:
        finding = (
            f"It is undertrained, as a limit or early stopping ended it in epoch {done} of"
            f" {run.config.epochs}, with {run.scores()}."
        )
        return [Advice(finding=finding, command=None)]
    return _as_one(run, [_underfit(run)])


def _as_one(run: Training, found: list[Remedy | None]) -> list[Advice]:
    if not (remedies := [each for each in found if each]):
        return []
    changes = {key: value for _, each in remedies for key, value in each.items()}
    finding = " ".join([*(said for said, _ in remedies), f"It reached {run.scores()}."])
    return [Advice(finding=finding, command=train_again(run.config, changes))]


def on_longer_training(run: Training) -> list[Advice]:
    """For a run with no fault."""
    if run.metrics.trained_on_features or not run.could_go_on or run.fit >= _NEARLY_FITTED:
        return []
    finding = "It has not fitted its training images yet, so three times the epochs should gain."
    again = train_again(run.config, {"epochs": 3 * run.config.epochs})
    return [Advice(finding=finding, command=again)]


def on_model(run: Training) -> list[Advice]:
    """Pretrained features, on photos that are too few for anything else to match them."""
    config, count = run.config, run.metrics.counts["train"]
    is_photos = config.choices["data"] in ("photos", "weather")
    if not is_photos or config.finetune or count > _MANY_PHOTOS or run.worst >= 0.97:
        return []
    side = max(as_list(config.model.get("size")) or run.metrics.image_shape[:2])
    if run.is_new_network:
        found = "It is overfitting" if run.is_overfitted else "It learnt from scratch"
        finding = (
            f"{found}, with {run.scores()}. On {plural(count, 'photo')}, the default's pretrained"
            " backbone usually does better."
        )
    elif side < _SMALL_PHOTOS and not config.model["weights"]:
        finding = f"The backbone sees the photos at {side} pixels, far below what it learnt on."
    else:
        return []
    return [Advice(finding=finding, command=train_by_default(config))]


def on_overfitting(run: Training) -> list[Advice]:
    if not run.is_overfitted or run.wrong_labels:
        return []
    found, config = f"It is overfitting: {run.scores()}.", run.config
    augments = any(config.augment.get(key) for key in ("flip", "shift", "rotation", "crop"))
    if augments or "_target_" in config.augment or run.usual.augment == "none" or config.finetune:
        return [Advice(finding=f"{found} More images would help.", command=None)]
    again = train_again(config, {"augment": run.usual.augment})
    return [Advice(finding=f"{found} It trained without augmentation.", command=again)]


def _rate(run: Training) -> Remedy | None:
    if (lr := run.config.lr) == "auto" or run.worst >= _FITTED:
        return None
    if not (usual := run.usual.lr):
        is_stuck = run.is_poorly_fitted and len(run.metrics.history) > run.usual.epochs / 2
        if run.has_learnt_nothing or is_stuck:
            return f"The learning rate of {lr:g} may not suit this optimiser.", {"lr": "auto"}
        return None
    limit = _FAR if run.is_poorly_fitted else _VERY_FAR
    if lr >= limit * usual:
        return f"The learning rate is too high: {lr / usual:,.0f} times the recipe's.", {
            "lr": usual
        }
    if lr <= usual / limit and run.fit < _FITTED:
        return f"The learning rate is too low: 1/{usual / lr:,.0f} of the recipe's.", {"lr": usual}
    return None


def _batches(run: Training) -> Remedy | None:
    size, usual = min(run.config.batch_size, run.metrics.counts["train"]), run.usual.batch_size
    steps = len(run.metrics.history) * -(-run.metrics.counts["train"] // size)
    if size < _VERY_FAR * usual or run.fit >= _FITTED or steps > 1000:
        return None
    return f"Batches of {size:,} left it only {plural(steps, 'step')}.", {"batch_size": usual}


def _epochs(run: Training) -> Remedy | None:
    epochs, usual = run.config.epochs, run.usual.epochs
    if epochs > usual / 2 or run.fit >= _FITTED or run.metrics.budget or run.is_overfitted:
        return None
    return f"It had too few epochs: {epochs}, where {usual} are usual.", {"epochs": usual}


def _mirrors(run: Training) -> Remedy | None:
    if run.config.augment.get("flip") and run.usual.augment == "digits":
        return "Its augmentation mirrors the digits, which changes them.", {"augment": "digits"}
    return None


def _underfit(run: Training) -> Remedy | None:
    if run.has_learnt_nothing and run.config.lr != "auto":
        return "It has learnt next to nothing, and its rate may be the cause.", {"lr": "auto"}
    if not run.could_go_on:
        return None
    return "It is undertrained, and needs more epochs.", {"epochs": 3 * run.config.epochs}
