"""Accuracy, the confusion matrix and what follows from them."""

import math
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification as metrics

STRONG, WEAK = 0.9, 0.8
CLEAN_FOLDER = "identity"  # MNIST-C's uncorrupted digits.
_MEASURES = {
    "precision": metrics.multiclass_precision,
    "recall": metrics.multiclass_recall,
    "f1": metrics.multiclass_f1_score,
}


def score(
    log_probs: Tensor, labels: Tensor, classes: list[str], groups: np.ndarray | None = None
) -> dict[str, Any]:
    """A class with no images here has None for its measures, and stays out of the means."""
    predicted, count = log_probs.argmax(1), len(classes)
    matrix = metrics.multiclass_confusion_matrix(predicted, labels, count).numpy()
    support = matrix.sum(1)
    measures = {
        name: f(predicted, labels, count, average="none").numpy() for name, f in _MEASURES.items()
    }
    per_class = {
        name: {m: float(values[n]) if support[n] else None for m, values in measures.items()}
        | {"support": int(support[n]), "tier": _tier(matrix[n, n], support[n])}
        for n, name in enumerate(classes)
    }
    accuracy = float(matrix.trace() / len(labels))
    sizes = np.ones(len(labels)) if groups is None else np.unique(groups, return_counts=True)[1]
    # A group counts as one draw, and unequal groups as fewer draws than they number (Kish).
    draws = sizes.sum() ** 2 / np.square(sizes).sum()
    return {
        "accuracy": accuracy,
        "accuracy_interval": wilson_interval(accuracy, float(draws)),
        "images": len(labels),
        "groups": len(sizes),
        "loss": functional.nll_loss(log_probs, labels).item(),
        "confusion_matrix": matrix.tolist(),
        "per_class": per_class,
        "macro": {m: float(values[support > 0].mean()) for m, values in measures.items()},
        "weighted": {
            m: float(np.average(values, weights=support)) for m, values in measures.items()
        },
        "confused_pairs": _confused_pairs(matrix, classes),
    }


def wilson_interval(share: float, count: float, z: float = 1.96) -> list[float]:
    """The 95% interval, which unlike the normal one still holds near 100% and on few images."""
    centre = share + z * z / (2 * count)
    reach = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    return [
        min(1, max(0, bound / (1 + z * z / count))) for bound in (centre - reach, centre + reach)
    ]


def by_corruption(hits: np.ndarray, corruptions: np.ndarray | None) -> dict[str, Any]:
    if corruptions is None:
        return {}
    each = {name: float(hits[corruptions == name].mean()) for name in dict.fromkeys(corruptions)}
    corrupted = [accuracy for name, accuracy in each.items() if name != CLEAN_FOLDER]
    return {
        "corruptions": each,
        "corruption_mean": float(np.mean(corrupted)) if corrupted else None,
    }


def _tier(hits: int, support: int) -> str | None:
    if not support:
        return None
    return "strong" if hits / support > STRONG else "weak" if hits / support < WEAK else "middling"


def _confused_pairs(matrix: np.ndarray, classes: list[str], most: int = 6) -> list[dict[str, Any]]:
    rows, columns = np.nonzero(matrix * ~np.eye(len(matrix), dtype=bool))
    order = np.argsort(-matrix[rows, columns], kind="stable")[:most]
    return [
        {"label": classes[row], "predicted": classes[column], "count": int(matrix[row, column])}
        for row, column in zip(rows[order], columns[order], strict=True)
    ]
