"""Making confidence mean what it says, and measuring whether it does."""

import math
from typing import Any

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional.classification import multiclass_calibration_error

_BINS = 15


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits that gives the least loss on held-out images."""
    # A small set with no mistakes would otherwise ask for a temperature of zero.
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scaled = logits.double() / math.exp(log_temperature)
        return functional.cross_entropy(scaled, labels, label_smoothing=smoothing).item()

    return math.exp(minimize_scalar(loss, bounds=(-4, 3), options={"xatol": 1e-3}).x)


def describe_calibration(log_probs: Tensor, labels: Tensor) -> dict[str, Any]:
    probabilities = log_probs.exp().clamp(0, 1)
    confidence, predicted = probabilities.max(1)
    hits = (predicted == labels).float()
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
    error = multiclass_calibration_error(probabilities, labels, log_probs.shape[1], _BINS)
    return {"calibration_error": error.item(), "reliability": reliability, "coverage": coverage}
