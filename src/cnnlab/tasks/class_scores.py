"""Accuracy, the confusion matrix and what follows from them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification as metrics

from cnnlab.runs.metrics import ClassScores, ConfusedPair, Scores
from cnnlab.tasks.calibration import describe_calibration
from cnnlab.tasks.scores import against_the_rest, count_draws, means, tier, wilson_interval

_MEASURES = (metrics.multiclass_precision, metrics.multiclass_recall, metrics.multiclass_f1_score)


def score_classes(
    log_probs: Tensor, targets: np.ndarray, classes: list[str], groups: np.ndarray | None
) -> Scores:
    """A class with no images here has None for its measures, and stays out of the means."""
    (best, predicted), labels, count = log_probs.max(1), torch.as_tensor(targets), len(classes)
    matrix = metrics.multiclass_confusion_matrix(predicted, labels, count).numpy()
    support = matrix.sum(1)
    measures = np.stack([f(predicted, labels, count, average="none").numpy() for f in _MEASURES])
    per_class: dict[str, ClassScores] = {}
    for n, name in enumerate(classes):
        precision, recall, f1 = measures[:, n].tolist() if support[n] else (None, None, None)
        has_both = 0 < support[n] < len(labels)
        auroc, roc = against_the_rest(log_probs[:, n], labels == n) if has_both else (None, None)
        per_class[name] = ClassScores(
            precision=precision,
            recall=recall,
            f1=f1,
            support=int(support[n]),
            tier=tier(matrix[n, n], support[n]),
            auroc=auroc,
            roc=roc,
        )
    areas = [each["auroc"] for each in per_class.values() if each["auroc"] is not None]
    accuracy = float(matrix.trace() / len(labels))
    group_count, draws = count_draws(len(labels), groups)
    return Scores(
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, draws),
        images=len(labels),
        groups=group_count,
        loss=functional.nll_loss(log_probs, labels).item(),
        confusion_matrix=matrix.tolist(),
        per_class=per_class,
        macro=means(measures, support > 0),
        weighted=means(measures, support),
        confused_pairs=_confused_pairs(matrix, classes),
        auroc=float(np.mean(areas)) if areas else None,
        **describe_calibration(best.exp(), predicted == labels),
    )


def _confused_pairs(matrix: np.ndarray, classes: list[str], most: int = 6) -> list[ConfusedPair]:
    rows, columns = np.nonzero(matrix * ~np.eye(len(matrix), dtype=bool))
    order = np.argsort(-matrix[rows, columns], kind="stable")[:most]
    return [
        {"label": classes[row], "predicted": classes[column], "count": int(matrix[row, column])}
        for row, column in zip(rows[order], columns[order], strict=True)
    ]
