"""The validation score that a search goes by."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

Scores = dict[str, float]  # On the validation images: accuracy, f1 and loss.

_TIE_BREAK = 1e-8  # Far less than one image's share of any validation set.


@dataclass(frozen=True)
class Objective:
    measure: str  # A key of `Scores`.

    @classmethod
    def following(cls, keeps: Collection[str]) -> Self:
        """What all trials choose their epoch by, if that is a score, and else accuracy."""
        return cls(next((each for each in ("f1", "loss") if set(keeps) == {each}), "accuracy"))

    def __str__(self) -> str:
        return "validation " + ("macro F1" if self.measure == "f1" else self.measure)

    def merit(self, scores: Scores) -> float:
        """Higher is better. Few images give many ties, which the lower loss decides."""
        if self.measure == "loss":
            return -scores["loss"]
        return scores[self.measure] + _TIE_BREAK / (1 + scores["loss"])

    def describe(self, scores: Scores) -> str:
        f1 = f"macro F1 {scores['f1']:.4f}, " if self.measure == "f1" else ""
        return f"validation {f1}accuracy {scores['accuracy']:.2%}, loss {scores['loss']:.4f}"
