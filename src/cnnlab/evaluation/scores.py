"""Accuracy, the confusion matrix and what follows from them."""

import math

import numpy as np
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification as metrics

from cnnlab.evaluation.calibration import describe_calibration
from cnnlab.runs.metrics import FALSE_ALARMS, ClassScores, ConfusedPair, Means, Scores

STRONG, WEAK = 0.9, 0.8
CLEAN_FOLDER = "identity"  # MNIST-C's uncorrupted digits.
_MEASURES = (metrics.multiclass_precision, metrics.multiclass_recall, metrics.multiclass_f1_score)


def score(
    log_probs: Tensor, labels: Tensor, classes: list[str], groups: np.ndarray | None = None
) -> Scores:
    """A class with no images here has None for its measures, and stays out of the means."""
    predicted, count = log_probs.argmax(1), len(classes)
    matrix = metrics.multiclass_confusion_matrix(predicted, labels, count).numpy()
    support = matrix.sum(1)
    measures = np.stack([f(predicted, labels, count, average="none").numpy() for f in _MEASURES])
    curves = _against_the_rest(log_probs, labels, (support > 0) & (support < len(labels)))
    areas = [area for area, _ in curves.values()]
    per_class: dict[str, ClassScores] = {}
    for n, name in enumerate(classes):
        precision, recall, f1 = measures[:, n].tolist() if support[n] else (None, None, None)
        tier = _tier(matrix[n, n], support[n])
        per_class[name] = ClassScores(
            precision=precision, recall=recall, f1=f1, support=int(support[n]), tier=tier
        )
        per_class[name]["auroc"], per_class[name]["roc"] = curves.get(n, (None, None))
    accuracy = float(matrix.trace() / len(labels))
    sizes = np.ones(len(labels)) if groups is None else np.unique(groups, return_counts=True)[1]
    # A group counts as one draw, and unequal groups as fewer draws than they number (Kish).
    draws = sizes.sum() ** 2 / np.square(sizes).sum()
    return Scores(
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, float(draws)),
        images=len(labels),
        groups=len(sizes),
        loss=functional.nll_loss(log_probs, labels).item(),
        confusion_matrix=matrix.tolist(),
        per_class=per_class,
        macro=_means(measures, support > 0),
        weighted=_means(measures, support),
        confused_pairs=_confused_pairs(matrix, classes),
        auroc=float(np.mean(areas)) if areas else None,
        **describe_calibration(log_probs, labels),
    )


def accuracy_and_loss(log_probs: Tensor, labels: Tensor) -> dict[str, float]:
    accuracy = int((log_probs.argmax(1) == labels).sum()) / len(labels)
    return {"accuracy": accuracy, "loss": functional.nll_loss(log_probs, labels).item()}


def wilson_interval(share: float, count: float, z: float = 1.96) -> list[float]:
    """The 95% interval, which unlike the normal one still holds near 100% and on few images."""
    centre = share + z * z / (2 * count)
    reach = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    return [
        min(1, max(0, bound / (1 + z * z / count))) for bound in (centre - reach, centre + reach)
    ]


def by_corruption(hits: np.ndarray, corruptions: np.ndarray) -> dict[str, float]:
    return {name: float(hits[corruptions == name].mean()) for name in dict.fromkeys(corruptions)}


def corruption_mean(accuracies: dict[str, float]) -> float | None:
    corrupted = [accuracy for name, accuracy in accuracies.items() if name != CLEAN_FOLDER]
    return float(np.mean(corrupted)) if corrupted else None


def _against_the_rest(
    log_probs: Tensor, labels: Tensor, wanted: np.ndarray
) -> dict[int, tuple[float, list[float]]]:
    """By class, the area under its ROC curve, and its recall at each of `FALSE_ALARMS`."""
    curves = {}
    for n in np.flatnonzero(wanted).tolist():
        # In double precision, as sure answers would all round to 1.
        scores = log_probs[:, n].double().exp().clamp(max=1)
        alarms, recalls, _ = (
            each.numpy() for each in metrics.binary_roc(scores, labels == n, validate_args=False)
        )
        at = np.searchsorted(alarms, np.array(FALSE_ALARMS) + 1e-7, "right") - 1
        curves[n] = (
            float(np.trapezoid(recalls, alarms)),
            recalls[at].astype(float).round(4).tolist(),
        )
    return curves


def _means(measures: np.ndarray, weights: np.ndarray) -> Means:
    precision, recall, f1 = np.average(measures.astype(float), 1, weights).tolist()
    return {"precision": precision, "recall": recall, "f1": f1}


def _tier(hits: int, support: int) -> str | None:
    if not support:
        return None
    return "strong" if hits / support > STRONG else "weak" if hits / support < WEAK else "middling"


def _confused_pairs(matrix: np.ndarray, classes: list[str], most: int = 6) -> list[ConfusedPair]:
    rows, columns = np.nonzero(matrix * ~np.eye(len(matrix), dtype=bool))
    order = np.argsort(-matrix[rows, columns], kind="stable")[:most]
    return [
        {"label": classes[row], "predicted": classes[column], "count": int(matrix[row, column])}
        for row, column in zip(rows[order], columns[order], strict=True)
    ]
