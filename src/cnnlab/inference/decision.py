"""From probabilities to answers, under the threshold that a run stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

NO_ANSWER = -1


def evidence(probabilities: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """What a threshold is set on: the positive classes' probability, or else the answer's."""
    return probabilities[:, is_positive].sum(1) if is_positive.any() else probabilities.max(1)


def decide(
    probabilities: np.ndarray, classes: list[str], threshold: Mapping[str, Any] | None
) -> np.ndarray:
    """Each row's class by number, or `NO_ANSWER`.

    A threshold with positive classes picks their side or the other, and the likeliest class of that
    side answers. One without is a least confidence.
    """
    if not threshold:
        return probabilities.argmax(1)
    is_positive = np.array([name in threshold["positive"] for name in classes])
    passes = evidence(probabilities, is_positive) >= threshold["value"]
    if not is_positive.any():
        return np.where(passes, probabilities.argmax(1), NO_ANSWER)
    return np.where(passes[:, None] == is_positive, probabilities, -1).argmax(1)
