"""Answers for images that the model did not learn from, none of them a test image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cnnlab.data.images import ImageSet
from cnnlab.tasks.task import Task


@dataclass(frozen=True)
class HeldOut:
    """What thresholds and advice rest on."""

    task: Task
    targets: np.ndarray
    groups: np.ndarray  # Images that are not independent share a number.
    log_probs: Tensor
    source: str

    @classmethod
    def of(cls, **parts: tuple[ImageSet, Tensor]) -> HeldOut:
        """From images and their answers, by the name of their source. It fits its task."""
        sets, answers = zip(*parts.values(), strict=True)
        targets = np.concatenate([images.targets for images in sets])
        names = [name.replace("_", "-") for name, (images, _) in parts.items() if len(images)]
        task, log_probs = sets[0].task.fitted(torch.cat(answers), targets)
        return cls(task, targets, groups_of(sets), log_probs, " and ".join(names))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def hits(self) -> np.ndarray:
        return self.task.hits(self.task.answers(self.log_probs), self.targets)


def groups_of(sets: Sequence[ImageSet]) -> np.ndarray:
    """Of these sets one after another. An image of a published set is a group of its own."""
    own = [images.groups for images in sets if images.groups is not None]
    return np.concatenate(own) if len(own) == len(sets) else np.arange(sum(map(len, sets)))
