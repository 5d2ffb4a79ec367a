"""A linear classifier on fixed features, in closed form: ridge regression, cross-validated."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cnnlab.data.features import SideBySide
from cnnlab.evaluation.calibration import fit_temperature

FOLDS = 5
_PENALTIES = (0.3, 1, 3, 10)  # Against the features' total variance.
MOST_FITTED = 20_000


@dataclass(frozen=True)
class Probe:
    """One weight matrix for each fold, fitted without it, and last the one fitted on all."""

    weights: Tensor  # (folds + 1, features, classes)
    biases: Tensor  # (folds + 1, classes)
    folds: np.ndarray
    can_judge: np.ndarray  # Whether each image's class has images in another fold.

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weights[-1] + self.biases[-1]

    def held_out_logits(self, features: Tensor, positions: np.ndarray) -> Tensor:
        """Each image's logits from the fit that saw nothing of its fold."""
        every = features @ self.weights + self.biases[:, None]
        return every[self.folds[positions], np.arange(len(positions))]


def fit_probe(
    features: np.ndarray | SideBySide,
    rows: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    class_count: int,
) -> Probe:
    """`features[rows]` belong to `labels`. The logits come out calibrated on the held-out folds."""
    random = np.random.default_rng(0)
    fitted = np.sort(random.permutation(len(rows))[:MOST_FITTED])
    inputs, truth = (
        torch.from_numpy(np.asarray(features[rows[fitted]])),
        torch.from_numpy(labels[fitted]),
    )
    centre = inputs.mean(0)
    variance = (inputs - centre).square().sum(1).mean().item() + 1e-12
    # A large constant column gives a bias that the penalty hardly touches.
    constant = 10 * variance**0.5
    inputs = functional.pad(inputs - centre, (0, 1), value=constant)
    emphasis = emphasis_of(truth).sqrt()[:, None]
    weighted, targets = inputs * emphasis, functional.one_hot(truth, class_count) * emphasis

    parts = [torch.from_numpy(folds[fitted] == fold) for fold in range(FOLDS)]
    grams = torch.stack([weighted[part].T @ weighted[part] for part in parts]).double()
    sums = torch.stack([weighted[part].T @ targets[part] for part in parts]).double()
    grams, sums = (torch.cat([each.sum(0) - each, each.sum(0)[None]]) for each in (grams, sums))

    can_judge = can_be_judged(labels, folds)
    judged = torch.from_numpy(can_judge[fitted] | ~can_judge[fitted].any())
    candidates = []
    for penalty in _PENALTIES:
        factors = torch.linalg.cholesky(grams + penalty * variance * torch.eye(grams.shape[1]))
        weights = torch.cholesky_solve(sums, factors).float()
        logits = torch.empty(len(truth), class_count)
        for part, weight in zip(parts, weights, strict=False):
            logits[part] = inputs[part] @ weight
        temperature = min(fit_temperature(logits[judged], truth[judged]), 0.25)
        loss = functional.cross_entropy(logits[judged] / temperature, truth[judged]).item()
        candidates.append((loss, weights / temperature))
    weights = min(candidates, key=lambda candidate: candidate[0])[1]
    biases = weights[:, -1] * constant - centre @ weights[:, :-1]
    return Probe(weights[:, :-1], biases, folds, can_judge)


def emphasis_of(labels: Tensor) -> Tensor:
    """Each image's weight: least squares would never predict a rare class that had no more."""
    emphasis = labels.bincount().float()[labels].rsqrt()
    return emphasis / emphasis.mean()


def can_be_judged(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Whether each image's class has images in another fold."""
    return np.bincount(np.unique(np.stack([labels, folds]), axis=1)[0])[labels] > 1
