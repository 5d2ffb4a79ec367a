"""A linear classifier on fixed features, in closed form: ridge regression, cross-validated."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cnnlab.data.features import FeatureSet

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


def fit_probe(images: FeatureSet, folds: np.ndarray, class_count: int) -> Probe:
    """The logits come out calibrated on the held-out folds."""
    fitted = np.sort(np.random.default_rng(0).permutation(len(images))[:MOST_FITTED])
    inputs, task = torch.from_numpy(images.load(fitted)), images.task
    truth, targets, emphasis = to_fit(images[fitted], class_count)
    centre = inputs.mean(0)
    variance = (inputs - centre).square().sum(1).mean().item() + 1e-12
    # A large constant column gives a bias that the penalty hardly touches.
    constant = 10 * variance**0.5
    inputs = functional.pad(inputs - centre, (0, 1), value=constant)
    emphasis = emphasis.sqrt()[:, None]
    weighted, targets = inputs * emphasis, targets * emphasis

    parts = [torch.from_numpy(folds[fitted] == fold) for fold in range(FOLDS)]
    grams = torch.stack([weighted[part].T @ weighted[part] for part in parts]).double()
    sums = torch.stack([weighted[part].T @ targets[part] for part in parts]).double()
    grams, sums = (torch.cat([each.sum(0) - each, each.sum(0)[None]]) for each in (grams, sums))

    can_judge = can_be_judged(images.labels, folds)
    judged = torch.from_numpy(can_judge[fitted] | ~can_judge[fitted].any())
    candidates = []
    for penalty in _PENALTIES:
        factors = torch.linalg.cholesky(grams + penalty * variance * torch.eye(grams.shape[1]))
        weights = torch.cholesky_solve(sums, factors).float()
        logits = torch.empty(len(truth), class_count)
        for part, weight in zip(parts, weights, strict=False):
            logits[part] = inputs[part] @ weight
        temperature = min(task.fit_temperature(logits[judged], truth[judged]), 0.25)
        loss = task.losses(logits[judged] / temperature, truth[judged]).mean().item()
        candidates.append((loss, weights / temperature))
    weights = min(candidates, key=lambda candidate: candidate[0])[1]
    biases = weights[:, -1] * constant - centre @ weights[:, :-1]
    return Probe(weights[:, :-1], biases, folds, can_judge)


def to_fit(images: FeatureSet, class_count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Their targets, what least squares should give for those, and each image's weight.

    Least squares would never predict a rare class that weighed no more than the others.
    """
    labels, targets = torch.from_numpy(images.labels), torch.from_numpy(images.targets)
    emphasis = labels.bincount().float()[labels].rsqrt()
    return targets, images.task.to_regress(targets, class_count), emphasis / emphasis.mean()


def can_be_judged(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Whether each image's class has images in another fold."""
    return np.bincount(np.unique(np.stack([labels, folds]), axis=1)[0])[labels] > 1
