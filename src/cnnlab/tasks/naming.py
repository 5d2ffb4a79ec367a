"""The task that a checkpoint, an ensemble or an ONNX file names."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from cnnlab.errors import UserError, check_choice
from cnnlab.tasks.classes import Classes
from cnnlab.tasks.tags import Tags
from cnnlab.tasks.task import PerTag, Task

CLASSES, TAGS = Classes(), Tags()
TASKS: dict[str, type[Task]] = {each.name: each for each in (Classes, Tags)}


class Naming(Protocol):
    """A blueprint or a card."""

    @property
    def classes(self) -> list[str]: ...
    @property
    def task(self) -> str: ...
    @property
    def per_tag(self) -> PerTag | None: ...


def task_of(model: Naming) -> Task:
    check_choice("task", model.task, TASKS)
    return TASKS[model.task](model.per_tag)


def shared_task(members: Sequence[Naming]) -> Task:
    """For probabilities that are the mean of the members', in the first one's order of classes."""
    if len({each.task for each in members}) > 1:
        raise UserError("An ensemble cannot mix models of classes with models of tags.")
    classes = members[0].classes
    thresholds = [
        [each.per_tag["threshold"][each.classes.index(name)] for name in classes]
        for each in members
        if each.per_tag and set(each.classes) == set(classes)
    ]
    per_tag = {"threshold": np.mean(thresholds, 0).tolist()} if thresholds else None
    return type(task_of(members[0]))(per_tag)
