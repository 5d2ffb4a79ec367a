"""Answers for images that the model did not learn from, none of them a test image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cnnlab.data.images import ImageSet


@dataclass(frozen=True)
class HeldOut:
    """What thresholds and advice rest on."""

    labels: np.ndarray
    groups: np.ndarray  # Images that are not independent share a number.
    log_probs: Tensor
    source: str

    @classmethod
    def of(cls, **parts: tuple[ImageSet, Tensor]) -> "HeldOut":
        """From images and their answers, by the name of their source."""
        sets, answers = zip(*parts.values(), strict=True)
        labels = np.concatenate([images.labels for images in sets])
        names = [name.replace("_", "-") for name, (images, _) in parts.items() if len(images)]
        return cls(labels, groups_of(sets), torch.cat(answers), " and ".join(names))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def hits(self) -> np.ndarray:
        return self.log_probs.argmax(1).numpy() == self.labels


def groups_of(sets: Sequence[ImageSet]) -> np.ndarray:
    """Of these sets one after another. An image of a published set is a group of its own."""
    own = [images.groups for images in sets if images.groups is not None]
    return np.concatenate(own) if len(own) == len(sets) else np.arange(sum(map(len, sets)))
