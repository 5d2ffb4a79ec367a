"""From probabilities to the answers that the command line, Python and the endpoint give."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cnnlab.errors import UserError, check_number, listing
from cnnlab.inference.decision import NO_ANSWER, decide

UNSURE = "unsure"
DIVERGED = "The model's answers are not numbers: its training diverged."
Threshold = dict[str, Any]  # As in `Blueprint.threshold`.


@dataclass(frozen=True)
class Prediction:
    image: str | None  # The path, if it came from a file.
    predicted: str | None  # "unsure" under a least confidence; None if it could not be read.
    confidence: float | None  # Of the class answered, or else of the best guess.
    probabilities: dict[str, float] = field(default_factory=dict)  # Likeliest first.
    error: str | None = None
    note: str | None = None  # What is doubtful about a picture that could be read.
    best_guess: str | None = None  # The class, also where it is not the answer.


class Rule:
    """A stored threshold, and what the user asks for on top of it."""

    def __init__(
        self, classes: list[str], stored: Threshold | None, min_confidence: float | None = None
    ) -> None:
        if min_confidence is not None:
            check_number("min_confidence", min_confidence, most=1)
        is_outranked = stored and not stored["positive"] and min_confidence is not None
        self.threshold = None if is_outranked else stored
        self._classes, self._least = classes, min_confidence or 0

    def answers(self, probabilities: np.ndarray) -> Iterator[Prediction]:
        if not np.isfinite(probabilities).all():
            raise UserError(DIVERGED)
        chosen = decide(probabilities, self._classes, self.threshold)
        for shares, number in zip(probabilities.tolist(), chosen.tolist(), strict=True):
            ranked = dict(sorted(zip(self._classes, shares, strict=True), key=lambda p: -p[1]))
            guess = next(iter(ranked)) if number == NO_ANSWER else self._classes[number]
            is_unsure = number == NO_ANSWER or ranked[guess] < self._least
            predicted = UNSURE if is_unsure else guess
            yield Prediction(None, predicted, ranked[guess], ranked, best_guess=guess)


def describe_threshold(threshold: Threshold) -> str:
    value, positive = f"{100 * threshold['value']:.4g}%", threshold["positive"]
    if not positive:
        return f"an answer with a confidence under {value} is {UNSURE}"
    if len(positive) == 1:
        return f"the answer is {positive[0]} when its probability is at least {value}"
    return f"the answer is one of {listing(positive)} when together they have at least {value}"
