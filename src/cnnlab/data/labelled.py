"""What a set of images and a set of their features have in common."""

from typing import Any

import numpy as np

from cnnlab.tasks.naming import CLASSES, TAGS
from cnnlab.tasks.task import Task


def task_for(targets: np.ndarray) -> Task:
    return CLASSES if targets.ndim == 1 else TAGS


def label_columns(targets: np.ndarray) -> dict[str, Any]:
    """The `labels` and `tags` of a set with these targets."""
    labels = task_for(targets).strata(targets)
    return {"labels": labels, "tags": None if labels is targets else targets}


class Labelled:
    labels: np.ndarray  # Each image's class. With tags, only its stratum in a split.
    tags: np.ndarray | None  # (images, tags) flags.

    @property
    def targets(self) -> np.ndarray:
        """What a model learns, and is scored by."""
        return self.labels if self.tags is None else self.tags

    @property
    def task(self) -> Task:
        return task_for(self.targets)
