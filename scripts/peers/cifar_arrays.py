"""CIFAR-10's binary version as arrays, for peers that must not import cnnlab."""

from pathlib import Path

import numpy as np


def read(data_dir: str, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 32, 32, 3) uint8 images and their labels."""
    files = sorted(Path(data_dir, "cifar10", "cifar-10-batches-bin").glob(pattern))
    rows = np.concatenate([np.fromfile(file, np.uint8).reshape(-1, 3073) for file in files])
    images = rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(images), rows[:, 0].astype(np.int64)
