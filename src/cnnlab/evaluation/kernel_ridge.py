"""Fitting a `KernelHead` in closed form, with each photo's answer from a fit without its group."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cnnlab.data.features import FeatureSet
from cnnlab.data.split import deal_folds
from cnnlab.errors import UserError
from cnnlab.evaluation.probe import FOLDS, MOST_FITTED, can_be_judged, to_fit
from cnnlab.models.kernel_head import FeatureBlock, KernelHead, similarity
from cnnlab.tasks.task import Task

MOST_LANDMARKS = 5000  # More photos still count, through their similarities to these.
_PENALTIES = (0.03, 0.2, 1.0)  # The first suits clean labels, and the others noisy ones.
_SAMPLE = 1200  # The photos on which the penalty is chosen.
_BIAS = 3.0  # Added to the kernel. It keeps it positive, and lets each class have an offset.
_CHUNK = 2048


class Solution(NamedTuple):
    weight: Tensor  # (landmarks, classes)
    held_out: Tensor  # (photos, classes), each from the fit without the photo's fold.


def fit_kernel_head(head: KernelHead, train: FeatureSet) -> Tensor:
    """Fit `head`, which is on the CPU. Returns the photos' calibrated out-of-fold logits."""
    order = np.random.default_rng(0).permutation(len(train))
    # Each class's first photos come first, so that a rare class keeps its landmarks.
    order = order[np.argsort(rank_in_class(train.labels[order]) >= 5, kind="stable")]
    fitted, rest = train[order[:MOST_FITTED]], train[order[MOST_FITTED:]]
    task, count = train.task, min(len(fitted), MOST_LANDMARKS)
    folds = deal_folds(fitted.labels, FOLDS, 0, fitted.groups)
    labels, targets, emphasis = to_fit(fitted, head.out_features)

    features = torch.from_numpy(fitted.load(slice(count)))
    head.centre, head.scale = scaling(features[:, head.direct :], head.blocks)
    points = head.standardize(features).half().float()  # As they will be stored.
    del features
    norms = points.square().sum(1)

    def similarities(photos: FeatureSet) -> Iterator[Tensor]:
        for start in range(0, len(photos), _CHUNK):
            chunk = head.standardize(torch.from_numpy(photos.load(slice(start, start + _CHUNK))))
            yield similarity(products(chunk, points), chunk.square().sum(1), norms) + _BIAS

    kernel = similarity(products(points, points), norms, norms) + _BIAS
    few = slice(min(count, _SAMPLE))
    penalty = _choose_penalty(
        lambda each: _solve(kernel[few, few], targets[few], each / emphasis[few], folds[few]),
        labels[few],
        task,
    )
    if count == len(fitted):
        weight, held_out = _solve(kernel, targets, penalty / emphasis, folds)
    else:
        others = similarities(fitted[np.arange(count, len(fitted))])
        alike = torch.cat([kernel, *others])
        weight, held_out = _solve_on_landmarks(alike, targets, emphasis, penalty, folds)

    judged = torch.from_numpy(can_be_judged(fitted.labels, folds))
    judged |= ~judged.any()
    temperature = min(task.fit_temperature(held_out[judged], labels[judged]), 0.25)
    head.set_landmarks(
        points, labels[:count], weight / temperature, _BIAS * weight.sum(0) / temperature
    )
    answers = torch.cat([held_out, *(alike @ weight for alike in similarities(rest))])
    return answers[np.argsort(order)] / temperature


def held_out_from_products(gram: Tensor, photos: FeatureSet, classes: int) -> Tensor:
    """The out-of-fold answers for standardised features, from their products with each other."""
    kernel = similarity(gram, gram.diagonal(), gram.diagonal()) + _BIAS
    _, targets, emphasis = to_fit(photos, classes)
    folds = deal_folds(photos.labels, FOLDS, 0, photos.groups)
    return _solve(kernel, targets, _PENALTIES[0] / emphasis, folds).held_out


def answers_from_products(
    gram: Tensor, photos: FeatureSet, classes: int, fitted: np.ndarray, scored: np.ndarray
) -> Tensor:
    """The answers for the `scored` photos of a fit on the `fitted` ones. Both are masks."""
    kernel = similarity(gram[:, fitted], gram.diagonal(), gram.diagonal()[fitted]) + _BIAS
    _, targets, emphasis = to_fit(photos[fitted], classes)
    system = kernel[fitted] + (_PENALTIES[0] / emphasis).diag()
    return kernel[scored] @ torch.linalg.solve(system, targets)


def scaling(features: Tensor, blocks: list[FeatureBlock]) -> tuple[Tensor, Tensor]:
    """The centre and scale that give the features a variance of 1, shared out among the blocks."""
    centre, scales = features.mean(0), []
    if not centre.isfinite().all():
        raise UserError(
            "The backbone's features are not numbers. Its weights are broken, or it needs"
            " trainer.precision=32."
        )
    spreads = (features - centre).square_().mean(0).sqrt()
    whole = sum(block.share for block in blocks)
    widths = [block.width for block in blocks]
    for block, mean, spread in zip(
        blocks, centre.split(widths), spreads.split(widths), strict=True
    ):
        # A column that hardly varies is mostly rounding, and must not count as much as the others.
        scale = 1 / (spread + 0.1 * spread.mean() + 1e-6) if block.rescaled else spread * 0 + 1
        scale *= (block.share / whole) ** 0.5 / ((scale * spread).norm() + 1e-6)
        scales.append(scale * (spread.norm() > 1e-4 * mean.norm()))  # Or a whole block may be.
    return centre, torch.cat(scales)


def products(first: Tensor, second: Tensor) -> Tensor:
    """`first @ second.T`. NumPy needs half the time where both are one matrix."""
    rows = first.numpy()
    return torch.from_numpy(rows @ (rows if second is first else second.numpy()).T)


def _solve(kernel: Tensor, targets: Tensor, penalties: Tensor, folds: np.ndarray) -> Solution:
    """Kernel ridge regression. One inverse gives the answers of all five fits without a fold."""
    system = kernel.clone()
    system.diagonal().add_(penalties)
    factor = torch.linalg.cholesky(system)
    weight, inverse = torch.cholesky_solve(targets, factor), torch.cholesky_inverse(factor)
    held_out = torch.empty_like(targets)
    for fold in np.unique(folds):
        own = torch.from_numpy(np.flatnonzero(folds == fold))
        held_out[own] = targets[own] - torch.linalg.solve(inverse[own[:, None], own], weight[own])
    return Solution(weight, held_out)


def _solve_on_landmarks(
    alike: Tensor, targets: Tensor, emphasis: Tensor, penalty: float, folds: np.ndarray
) -> Solution:
    """Nystrom's approximation, from each photo's similarities to the first few."""
    count, root = alike.shape[1], emphasis.sqrt()[:, None]
    identity = torch.eye(count)
    basis = torch.linalg.cholesky(alike[:count] + _PENALTIES[0] * identity)
    inputs = torch.linalg.solve_triangular(basis.T, alike, upper=True, left=False).mul_(root)
    parts = [torch.from_numpy(folds == fold) for fold in np.unique(folds)]
    grams = [products(own, own) for own in (inputs[part].T for part in parts)]
    sums = [inputs[part].T @ (targets * root)[part] for part in parts]
    gram, total = sum(grams, penalty * identity), sum(sums, torch.zeros(()))

    def ridge(gram: Tensor, total: Tensor) -> Tensor:
        return torch.cholesky_solve(total, torch.linalg.cholesky(gram))

    held_out = torch.empty_like(targets)
    for part, own_gram, own_sum in zip(parts, grams, sums, strict=True):
        held_out[part] = inputs[part] @ ridge(gram - own_gram, total - own_sum) / root[part]
    weight = torch.linalg.solve_triangular(basis.T, ridge(gram, total), upper=True)
    return Solution(weight, held_out)


def _choose_penalty(fit: Callable[[float], Solution], labels: Tensor, task: Task) -> float:
    """The first, unless a stronger one is right more often by more than a standard error."""
    hits = [task.hits(task.likeliest(fit(each).held_out), labels).float() for each in _PENALTIES]
    leads = [float((each - hits[0]).sum() - (each - hits[0]).norm()) for each in hits]
    return _PENALTIES[int(np.argmax(leads))]


def rank_in_class(labels: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(labels, kind="stable"), np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
