"""Accuracy on each of MNIST-C's folders."""

import numpy as np

CLEAN_FOLDER = "identity"  # The uncorrupted digits.


def by_corruption(hits: np.ndarray, corruptions: np.ndarray) -> dict[str, float]:
    return {name: float(hits[corruptions == name].mean()) for name in dict.fromkeys(corruptions)}


def corruption_mean(accuracies: dict[str, float]) -> float | None:
    corrupted = [accuracy for name, accuracy in accuracies.items() if name != CLEAN_FOLDER]
    return float(np.mean(corrupted)) if corrupted else None
