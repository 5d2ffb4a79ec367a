"""A run's epochs, and which of them is the best."""

from dataclasses import dataclass
from typing import Any

_CURVES = ("train_loss", "train_accuracy", "val_loss", "val_accuracy", "val_f1", "lr")


@dataclass(kw_only=True)
class Epoch:
    epoch: int  # Counted from 1.
    lr: float  # In its last step.
    train_loss: float | None = None  # A step of the user's own may measure nothing.
    train_accuracy: float | None = None
    val_loss: float | None = None
    val_accuracy: float | None = None
    val_f1: float | None = None  # The mean over classes.
    val_seconds: float = 0
    seconds: float = 0
    time: float = 0
    stage: str | None = None  # The folder that a sequential run has just finished,
    corruptions: dict[str, float] | None = None  # and its validation accuracy on each.

    def to_plain(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def curves(self) -> dict[str, float]:
        """Its figures under the names that loggers get."""
        return {curve_name(k): v for k, v in self.to_plain().items() if k in _CURVES}


def curve_name(score: str) -> str:
    """`val_loss` is drawn as `val/loss`, beside the other validation curves."""
    return score.replace("_", "/", 1)


def curve_names() -> set[str]:
    return set(map(curve_name, _CURVES))


def best_epoch(history: list[Epoch], keep: str) -> int:
    """With no validation, or `keep` of "last", the last. The lower loss decides a tie."""
    validated = [entry for entry in history if entry.val_loss is not None]
    if keep == "last" or not validated:
        return len(history)

    def shortfall(entry: Epoch) -> tuple[float, float | None]:
        score = {"accuracy": entry.val_accuracy, "f1": entry.val_f1}.get(keep)
        return -(score or 0), entry.val_loss

    return min(validated, key=shortfall).epoch


def has_stalled(history: list[Epoch], keep: str, patience: int | None) -> bool:
    judged_by = "accuracy" if keep == "last" else keep
    return patience is not None and len(history) - best_epoch(history, judged_by) >= patience
