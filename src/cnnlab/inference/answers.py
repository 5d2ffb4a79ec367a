"""From probabilities to the answers that the command line, Python and the endpoint give."""

from dataclasses import dataclass, field

import numpy as np

from cnnlab.errors import UserError, check_number, listing
from cnnlab.inference.card import Card, Threshold
from cnnlab.tasks.classes import NO_ANSWER
from cnnlab.tasks.naming import task_of

DIVERGED = "The model's answers are not numbers: its training diverged."


@dataclass(frozen=True)
class Prediction:
    image: str | None  # The path, if it came from a file.
    predicted: str | None  # A class or tags, "unsure" or "unknown"; None if it could not be read.
    confidence: float | None  # Of the best guess.
    probabilities: dict[str, float] = field(default_factory=dict)  # Likeliest first.
    error: str | None = None
    note: str | None = None  # What is doubtful about a picture that could be read.
    best_guess: str | None = None  # The class answered, or the one behind "unsure" or "unknown".
    strangeness: float | None = None  # With `unknown`. Above 1, the answer is "unknown".
    classes: list[str] = field(default_factory=list)  # Of the best guess: one, or its tags.


def apart_from(classes: list[str], word: str) -> str:
    """An answer that is no class. Where a class has its name, it goes in brackets."""
    names = {name.casefold() for name in classes}
    while word in names:
        word = f"({word})"
    return word


class Rule:
    """A model's stored threshold, and what the user asks for on top of it."""

    def __init__(
        self, card: Card, min_confidence: float | None = None, unknown: bool = False
    ) -> None:
        if min_confidence is not None:
            check_number("min_confidence", min_confidence, most=1)
        stored = card.threshold
        is_outranked = stored and not stored["positive"] and min_confidence is not None
        self.threshold, self.unknown = None if is_outranked else stored, unknown
        self._card, self._task, self._least = card, task_of(card), min_confidence or 0

    def answer(self, probabilities: np.ndarray, strangeness: float | None = None) -> Prediction:
        if not np.isfinite(probabilities).all():
            raise UserError(DIVERGED)
        classes, limit = self._card.classes, self._card.unknown_above
        shares = zip(classes, probabilities.tolist(), strict=True)
        ranked = dict(sorted(shares, key=lambda pair: -pair[1]))
        task, row = self._task, probabilities[None]
        answer = task.decide(row, classes, self.threshold)
        if is_unsure := (answer == NO_ANSWER).any():
            answer = task.decide(row)
        predicted = guess = task.spell(answer, classes)[0]
        confidence = float(task.confidence(row, answer)[0])
        if is_unsure or confidence < self._least:
            predicted = apart_from(classes, "unsure")
        ratio = None
        if self.unknown and limit and strangeness is not None:
            ratio = float(strangeness) / limit
            predicted = apart_from(classes, "unknown") if ratio > 1 else predicted
        return Prediction(
            None, predicted, confidence, ranked, None, None, guess, ratio, task.names_in(guess)
        )


def describe_threshold(threshold: Threshold) -> str:
    value, positive = f"{100 * threshold['value']:.4g}%", threshold["positive"]
    if not positive:
        return f"an answer with a confidence under {value} is unsure"
    if len(positive) == 1:
        return f"the answer is {positive[0]} when its probability is at least {value}"
    return f"the answer is one of {listing(positive)} when together they have at least {value}"
