"""How strongly a model that did not train on an image disputes its label."""

from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from cnnlab.data.images import ImageSet
from cnnlab.runs.metrics import Suspects

_CONFIDENT = 0.95


class Suspect(NamedTuple):
    images: ImageSet
    position: int
    suggested: int
    score: float


def dispute(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest other class, and a score that passes 0.5 where it beats the label."""
    probabilities = logits.softmax(1)
    own = probabilities.gather(1, labels[:, None])[:, 0]
    rival, suggested = probabilities.scatter(1, labels[:, None], -1).max(1)
    return suggested, (1 + rival - own) / 2


def lead_of(logits: Tensor) -> Tensor:
    """How far the judge's answer is ahead of its runner-up, whatever the label."""
    top = logits.topk(min(2, logits.shape[1])).values
    return top[:, 0] - top[:, -1]


def rank_suspects(judged: list[ImageSet], suggested: Tensor, scores: Tensor) -> list[Suspect]:
    """The images of these sets, the most suspicious first."""
    places = [(images, position) for images in judged for position in range(len(images))]
    rows = zip(places, suggested.tolist(), scores.tolist(), strict=True)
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
