"""Optimiser, schedule and loss settings. Imports no torch, so a typing error shows at once."""

import math
from dataclasses import dataclass

from cnnlab.errors import check_choice, check_flag, check_number


@dataclass(frozen=True)
class Recipe:
    lr: float = 1e-3
    optimizer: str = "adam"
    weight_decay: float = 0
    momentum: float = 0.9
    eps: float = 1e-8
    adam_ratio: float = 0.25
    renormalize: bool = False
    layer_decay: float = 1
    fixed_statistics: bool = False
    schedule: str = "constant"
    warmup: float = 0
    step_epochs: int = 10
    step_factor: float = 0.1
    label_smoothing: float = 0
    keep: str = "accuracy"
    patience: int | None = None

    def __post_init__(self) -> None:
        check_number("lr", self.lr, least=1e-12)
        check_choice("recipe.optimizer", self.optimizer, ["adam", "adamw", "sgd", "muon"])
        check_choice(
            "recipe.schedule", self.schedule, ["constant", "step", "cosine", "one_cycle", "linear"]
        )
        check_choice("recipe.keep", self.keep, ["accuracy", "loss", "last"])
        check_flag("recipe.renormalize", self.renormalize)
        check_flag("recipe.fixed_statistics", self.fixed_statistics)
        for name in ("weight_decay", "eps", "adam_ratio"):
            check_number(f"recipe.{name}", getattr(self, name))
        for name in ("layer_decay", "step_factor"):
            check_number(f"recipe.{name}", getattr(self, name), most=1)
        for name in ("momentum", "warmup", "label_smoothing"):
            check_number(f"recipe.{name}", getattr(self, name), most=0.999)
        check_number("recipe.step_epochs", self.step_epochs, least=1, whole=True)
        if self.patience is not None:
            check_number("recipe.patience", self.patience, least=1, whole=True)

    def lr_factor(self, step: int, steps: int, epoch: int) -> float:
        """A function of the position alone, so a resumed run needs no scheduler state."""
        rising = (self.warmup or (0.3 if self.schedule == "one_cycle" else 0)) * steps
        if step + 1 < rising:
            return (step + 1) / rising
        done = min(1, max(0, step - rising) / (steps - rising))
        if self.schedule in ("cosine", "one_cycle"):
            return (1 + math.cos(math.pi * done)) / 2
        if self.schedule == "step":
            return self.step_factor ** (epoch // self.step_epochs)
        return 1 - done if self.schedule == "linear" else 1
