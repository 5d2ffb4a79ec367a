"""The settings under `recipe`: optimiser, schedule, and which epoch to keep."""

import math
from dataclasses import dataclass

from cnnlab.config.setting import Settings, number, one_of, setting
from cnnlab.errors import check_flag

_BELOW_ONE = number(most=0.999)


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    prefix = "recipe."

    optimizer: str = setting(
        "adam", "adam, adamw, sgd (Nesterov) or muon", one_of("adam", "adamw", "sgd", "muon")
    )
    weight_decay: float = setting(0, "biases and norms get none", number())
    momentum: float = setting(0.9, "for Adam, beta1", _BELOW_ONE)
    eps: float = setting(1e-8, "Adam's epsilon", number())
    adam_ratio: float = setting(
        0.25, "with Muon, the head, biases and norms use AdamW at this share of lr", number()
    )
    renormalize: bool = setting(
        False, "with Muon, holds filters at a fixed norm in place of decay", check_flag
    )
    layer_decay: float = setting(
        1, "of six bands of layers, each earlier one's rate is multiplied by this", number(most=1)
    )
    fixed_statistics: bool = setting(
        False, "a backbone's BatchNorm keeps its running statistics", check_flag
    )
    schedule: str = setting(
        "constant",
        "constant, step, cosine, one_cycle or linear",
        one_of("constant", "step", "cosine", "one_cycle", "linear"),
    )
    warmup: float = setting(
        0, "share of the steps in which the rate rises; 0.3 for one_cycle unless given", _BELOW_ONE
    )
    hold: float = setting(0, "share of the later steps before the rate begins to fall", _BELOW_ONE)
    step_epochs: int = setting(10, "epochs between the steps of step", number(least=1, whole=True))
    step_factor: float = setting(0.1, "each of them multiplies the rate by this", number(most=1))
    label_smoothing: float = setting(0, "in the training loss only", _BELOW_ONE)
    keep: str = setting(
        "accuracy",
        "best.ckpt has the best validation accuracy, macro f1 or loss, or the last epoch",
        one_of("accuracy", "f1", "loss", "last"),
    )
    patience: int | None = setting(
        None, "stops after this many epochs without improvement", number(least=1, whole=True)
    )

    def lr_factor(self, step: int, steps: int, epoch: int) -> float:
        """The share of the peak rate at `step` of `steps`, which lies in `epoch`."""
        rising = (self.warmup or (0.3 if self.schedule == "one_cycle" else 0)) * steps
        if step + 1 < rising:
            return (step + 1) / rising
        level = rising + self.hold * (steps - rising)
        done = min(1, max(0, step - level) / (steps - level))
        if self.schedule in ("cosine", "one_cycle"):
            return (1 + math.cos(math.pi * done)) / 2
        if self.schedule == "step":
            return self.step_factor ** (epoch // self.step_epochs)
        return 1 - done if self.schedule == "linear" else 1
