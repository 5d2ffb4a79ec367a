"""Making confidence mean what it says, and measuring whether it does."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit
from torch import Tensor
from torchmetrics.functional.classification import binary_calibration_error

from cnnlab.tasks.task import PerTag

_BINS = 15
_CLEAR_GAIN = 0.15
_PULL = (4.0, 0.5)  # Of a tag's log scale and shift towards 0, in images. A rare tag has few.


def fit_temperature(
    logits: Tensor, targets: Tensor, losses: Callable[[Tensor, Tensor, float], Tensor]
) -> float:
    """The divisor of the logits that gives the least loss on held-out images."""
    # A small set with no mistakes would otherwise ask for a temperature of zero.
    smoothing = 1 / (len(targets) + 2)

    def loss(log_temperature: float) -> float:
        return losses(logits.double() / math.exp(log_temperature), targets, smoothing).mean().item()

    return math.exp(minimize_scalar(loss, bounds=(-4, 3), options={"xatol": 1e-3}).x)


def fit_each_tag(logits: np.ndarray, targets: np.ndarray) -> PerTag:
    fitted = [_fit_tag(*columns) for columns in zip(logits.T, targets.T, strict=True)]
    columns = np.round(fitted, 4).T.tolist()
    return dict(zip(("scale", "shift", "threshold"), columns, strict=True))


def _fit_tag(logits: np.ndarray, has: np.ndarray) -> tuple[float, float, float]:
    """Platt's scaling, and the threshold for the best F1.

    For calibrated probabilities that is half of the best F1 (Lipton, Elkan and Naryanaswamy, 2014),
    which varies far less from set to set than the best cut itself does.
    """

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = logits * math.exp(point[0])
        moved = scaled + point[1]
        slopes, pull = expit(moved) - has, np.multiply(_PULL, point)
        total = np.logaddexp(0, np.where(has, -moved, moved)).sum() + pull @ point / 2
        return total, np.array([slopes @ scaled, slopes.sum()]) + pull

    log_scale, shift = minimize(loss, [0, 0], jac=True, bounds=[(-3, 3), (-30, 30)]).x
    found = has[np.argsort(-logits, kind="stable")].cumsum()
    best_f1 = (2 * found / (np.arange(1, len(has) + 1) + has.sum())).max()
    # Saying yes to every image has an F1 too, and a tag that is not learnt would seek that.
    is_learnt = best_f1 > 2 * has.sum() / (len(has) + has.sum()) + _CLEAR_GAIN
    return math.exp(log_scale), shift, best_f1 / 2 if is_learnt else 0.5


def describe_calibration(confidence: Tensor, hits: Tensor) -> dict[str, Any]:
    """Of answers, each with its confidence and whether it was right."""
    confidence, hits = confidence.clamp(0, 1), hits.float()
    bins = (confidence * _BINS).long().clamp(max=_BINS - 1)
    reliability = [
        {
            "confidence": confidence[bins == number].mean().item(),
            "accuracy": hits[bins == number].mean().item(),
            "count": int((bins == number).sum()),
        }
        for number in bins.unique()
    ]
    ranked, order = confidence.sort(descending=True, stable=True)
    running = hits[order].cumsum(0)
    coverage = [
        {
            "coverage": n / len(hits),
            "accuracy": running[n - 1].item() / n,
            "min_confidence": ranked[n - 1].item(),
        }
        for n in (torch.arange(1, 21) * len(hits) // 20).clamp(min=1).unique().tolist()
    ]
    error = binary_calibration_error(confidence, hits.long(), _BINS)
    return {"calibration_error": error.item(), "reliability": reliability, "coverage": coverage}
