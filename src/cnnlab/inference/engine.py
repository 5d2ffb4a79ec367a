"""What runs a model: PyTorch for checkpoints, and onnxruntime for an ONNX file."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np

from cnnlab.inference.card import Card

Output = Literal["probabilities", "features", "strangeness"]


class Engine(Protocol):
    card: Card

    def run(self, pixels: np.ndarray, outputs: Sequence[Output]) -> list[np.ndarray]:
        """A row of each output for each of any number of (N, H, W, C) uint8 images."""

    def how_to_gain_unknown(self) -> str:
        """What to tell a user who asks for `unknown` of a model that gives no strangeness."""


def joined(batches: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(rows) for rows in zip(*batches, strict=True)]
