"""How a kernel head's accuracy grows with the number of its training images."""

import math

import numpy as np
import torch
from torch import Tensor

from cnnlab.data.features import FeatureSet
from cnnlab.data.split import deal
from cnnlab.evaluation.kernel_ridge import answers_from_products, products
from cnnlab.evaluation.probe import FOLDS, MOST_FITTED
from cnnlab.models.kernel_head import KernelHead
from cnnlab.runs.metrics import LearningCurve

_LARGEST_PART = 600
# Of four parts, those to fit on and those to score on. Each point scores every image once.
_ROUNDS = (
    [([0], [1]), ([1], [2]), ([2], [3]), ([3], [0])],
    [([0, 1], [2, 3]), ([2, 3], [0, 1])],
)


def trace_curve(head: KernelHead, train: FeatureSet, out_of_fold: Tensor) -> LearningCurve | None:
    """None where there are too few groups to cut in four."""
    parts = deal(train.labels, [min(1 / 4, _LARGEST_PART / len(train))] * 4, 0, train.groups)
    if len(train) <= 4 * _LARGEST_PART:
        parts = parts.clip(max=3)
    sample, parts, final = train[parts < 4], parts[parts < 4], out_of_fold.numpy()[parts < 4]
    if len(np.unique(parts)) < 4 or len(sample) > 8 * _LARGEST_PART:
        return None
    points = head.standardize(torch.from_numpy(sample.load()))
    gram, task, answers = products(points, points), sample.task, []
    for rounds in _ROUNDS:
        logits = np.empty_like(final)
        for fitted, scored in ((np.isin(parts, a), np.isin(parts, b)) for a, b in rounds):
            logits[scored] = answers_from_products(
                gram, sample, head.out_features, fitted, scored
            ).numpy()
        answers.append(logits)
    in_a_fold = min(len(train), MOST_FITTED) * (FOLDS - 1) // FOLDS
    return LearningCurve(
        images=[len(sample) // 4, len(sample) // 2, in_a_fold],
        accuracy=[
            task.accuracy(task.log_probs(torch.from_numpy(each)), sample.targets)
            for each in (*answers, final)
        ],
    )


def gain_from_doubling(curve: LearningCurve) -> float:
    """The share of images that twice the data should win, if errors go on falling as a power."""
    errors = np.clip(1 - np.array(curve["accuracy"]), 1e-3, None)
    sizes = np.array(curve["images"])  # The latest stretch says most of the next.
    power = np.polyfit(np.log(sizes), np.log(errors), 1, w=sizes)[0]
    return max(0, float(errors[-1]) * (1 - math.pow(2, power)))
