"""What the scores of classes and of tags have in common."""

import math

import numpy as np
from torch import Tensor
from torchmetrics.functional.classification import binary_roc

from cnnlab.runs.metrics import FALSE_ALARMS, Means

STRONG, WEAK = 0.9, 0.8


def wilson_interval(share: float, count: float, z: float = 1.96) -> list[float]:
    """The 95% interval, which unlike the normal one still holds near 100% and on few images."""
    centre = share + z * z / (2 * count)
    reach = z * math.sqrt(max(0, share * (1 - share)) / count + z * z / (4 * count * count))
    return [
        float(min(1, max(0, bound / (1 + z * z / count))))
        for bound in (centre - reach, centre + reach)
    ]


def count_draws(images: int, groups: np.ndarray | None) -> tuple[int, float]:
    """The groups, and the independent draws that they are worth: fewer if unequal (Kish)."""
    sizes = np.ones(images) if groups is None else np.unique(groups, return_counts=True)[1]
    return len(sizes), float(sizes.sum() ** 2 / np.square(sizes).sum())


def against_the_rest(log_probs: Tensor, has: Tensor) -> tuple[float, list[float]]:
    """One class's area under the ROC curve, and its recall at each of `FALSE_ALARMS`."""
    scores = log_probs.double().exp().clamp(max=1)  # In single precision, sure answers would tie.
    alarms, recalls, _ = (each.numpy() for each in binary_roc(scores, has, validate_args=False))
    at = np.searchsorted(alarms, np.array(FALSE_ALARMS) + 1e-7, "right") - 1
    return float(np.trapezoid(recalls, alarms)), recalls[at].astype(float).round(4).tolist()


def means(measures: np.ndarray, weights: np.ndarray) -> Means:
    """Of rows of precision, recall and F1."""
    precision, recall, f1 = np.average(measures.astype(float), 1, weights).tolist()
    return {"precision": precision, "recall": recall, "f1": f1}


def tier(hits: int, support: int) -> str | None:
    if not support:
        return None
    return "strong" if hits / support > STRONG else "weak" if hits / support < WEAK else "middling"
