"""How strongly a model that did not train on an image disputes its label."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from cnnlab.data.images import ImageSet
from cnnlab.runs.metrics import Suspects

_CONFIDENT = 0.95


class Suspect(NamedTuple):
    images: ImageSet
    position: int
    rival: int  # The class that speaks most against its label.
    score: float
    suggested: str  # A label.


def rank_suspects(
    judged: list[ImageSet], rivals: Tensor, scores: Tensor, classes: list[str]
) -> list[Suspect]:
    """The images of these sets, the most suspicious first."""
    places = [(images, position) for images in judged for position in range(len(images))]
    task, targets = judged[0].task, np.concatenate([images.targets for images in judged])
    suggested = task.spell(task.suggest(targets, rivals.numpy()), classes)
    rows = zip(places, rivals.tolist(), scores.tolist(), suggested, strict=True)
    return sorted((Suspect(*place, *rest) for place, *rest in rows), key=lambda s: -s.score)


def worst_of_each_family(ranked: Iterable[Suspect]) -> list[Suspect]:
    first: dict[int, Suspect] = {}
    for place, suspect in enumerate(ranked):
        families = suspect.images.families
        first.setdefault(place if families is None else families[suspect.position], suspect)
    return list(first.values())


def count_suspects(ranked: list[Suspect], is_whole_set: bool) -> Suspects:
    disputed = sum(suspect.score > _CONFIDENT for suspect in worst_of_each_family(ranked))
    return {"judged": len(ranked), "whole_set": is_whole_set, "disputed": disputed}
