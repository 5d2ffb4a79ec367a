"""The learning-rate schedule, in the form that `configure_optimizers` returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from cnnlab.config.recipe import Recipe
from cnnlab.config.targets import call, parameters_of

_EPOCHS_OF_AN_ENDLESS_RUN = 1000


class RecipeSchedule(LambdaLR):
    """The recipe's schedule, which is a function of the step alone."""

    def scale(self, factor: float) -> None:
        self.base_lrs = [peak * factor for peak in self.base_lrs]

    def move_to(self, step: int) -> None:
        """For a resumed run, whose checkpoint may hold a shorter schedule's rate."""
        self.last_epoch = step
        groups = self.optimizer.param_groups
        for group, peak, factor in zip(groups, self.base_lrs, self.lr_lambdas, strict=True):
            group["lr"] = peak * factor(step)


def recipe_schedule(recipe: Recipe, optimizer: Optimizer, trainer: Trainer) -> dict[str, Any]:
    steps, steps_per_epoch = _count_steps(trainer)

    def factor(step: int) -> float:
        return recipe.lr_factor(step, steps, int(step // steps_per_epoch))

    return {"scheduler": RecipeSchedule(optimizer, factor), "interval": "step"}


@dataclass(frozen=True)
class OwnSchedule:
    """A scheduler of the user's choice, such as `partial(StepLR, step_size=2)`."""

    make: Callable[..., Any]  # Takes the optimiser, and `total_steps` if it has that parameter.
    interval: str | None = None  # By default "step" if it takes `total_steps`, and else "epoch".
    monitor: str = "val_loss"  # For ReduceLROnPlateau.
    frequency: int = 1

    def configure(self, optimizer: Optimizer, trainer: Trainer) -> dict[str, Any]:
        total = parameters_of(self.make).get("total_steps")
        is_wanted = total is not None and not isinstance(total.default, int)
        offered = {"total_steps": _count_steps(trainer)[0]} if is_wanted else {}
        scheduler = call("scheduler", self.make, optimizer, **offered)
        return {
            "scheduler": scheduler,
            "interval": self.interval or ("step" if total else "epoch"),
            "monitor": self.monitor if isinstance(scheduler, ReduceLROnPlateau) else None,
            "frequency": self.frequency,
        }


def _count_steps(trainer: Trainer) -> tuple[int, float]:
    """The optimiser's steps in the whole run, and in an epoch."""
    steps = trainer.estimated_stepping_batches
    if trainer.train_dataloader is None:  # Lightning counts the batches only if it has to.
        trainer.fit_loop.setup_data()
    batches = trainer.num_training_batches
    if math.isinf(batches):  # An IterableDataset.
        return (int(steps) if 0 < steps < math.inf else 2**62), math.inf
    per_epoch = math.ceil(batches / trainer.accumulate_grad_batches)
    return int(steps if steps < math.inf else per_epoch * _EPOCHS_OF_AN_ENDLESS_RUN), per_epoch
