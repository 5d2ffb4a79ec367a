"""The backbones that a budget may buy, in order of what they gained for their time."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cnnlab.config.model import DEFAULT_BACKBONE


class Member(NamedTuple):
    """A backbone in a committee."""

    name: str
    size: int
    views: int = 1

    @property
    def pixels(self) -> int:
        return self.size**2 * self.views

    def __str__(self) -> str:
        return f"{self.name} at {self.size}" + (" in two views" if self.views > 1 else "")


_DINO, _LARGE_DINO = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
CONVNEXT, _EFFICIENTNET = "convnext_tiny.fb_in22k", "tf_efficientnetv2_s.in21k"
# All are under Apache 2.0. Each has a pixel's time against the default's, until it is measured.
USUAL_COSTS = {DEFAULT_BACKBONE: 1, _DINO: 5, CONVNEXT: 4, _EFFICIENTNET: 3, _LARGE_DINO: 17}
_FIRST = [
    Member(DEFAULT_BACKBONE, 192),
    *(Member(_DINO, size) for size in (84, 98, 112)),
    Member(CONVNEXT, 128),
    *(Member(_DINO, size) for size in (126, 140, 154, 168)),
    *(Member(CONVNEXT, 160), Member(CONVNEXT, 192)),
    *(Member(_EFFICIENTNET, 160), Member(_EFFICIENTNET, 192)),
    Member(DEFAULT_BACKBONE, 192, 2),
    *(Member(_LARGE_DINO, size) for size in (126, 140, 154, 168)),
]
_LATER = [  # These gain less than fine-tuning does.
    *(Member(DEFAULT_BACKBONE, 256, 2), Member(_DINO, 224), Member(_EFFICIENTNET, 256, 2)),
    *(Member(CONVNEXT, 224, 2), Member(_DINO, 224, 2), Member(_LARGE_DINO, 224)),
    *(Member(_LARGE_DINO, 224, 2), Member(_DINO, 336, 2), Member(_LARGE_DINO, 336, 2)),
]
FILLERS = [  # For the last of the time.
    *(Member(name, size) for name in (CONVNEXT, _EFFICIENTNET) for size in (64, 96, 128)),
    *(Member(_LARGE_DINO, size) for size in (70, 84, 98, 112)),
]


def open_ladder() -> tuple[list[Member], list[Member]]:
    """The steps that come before fine-tuning, and those after it."""
    return _FIRST, _LATER


def ladder_of(members: list[Member], may_resize: bool) -> tuple[list[Member], list[Member]]:
    """The same for the user's own backbones."""
    larger = [Member(each.name, each.size // 48 * 64, 2) for each in members if may_resize]
    return [*members, *(each._replace(views=2) for each in members)], larger


def smaller_sizes(member: Member) -> list[Member]:
    """For when even the first step does not fit."""
    return [member, *(member._replace(size=size) for size in (128, 96, 64) if size < member.size)]


def with_member(members: Iterable[Member], new: Member) -> list[Member]:
    """A backbone sits in a committee once."""
    return list(({each.name: each for each in members} | {new.name: new}).values())


def climb(
    members: list[Member], steps: Iterable[Member], fits: Callable[[list[Member]], bool]
) -> list[Member]:
    """Take each step that fits. One that a later one replaces costs nothing."""
    for step in steps:
        is_larger = all(each.pixels < step.pixels for each in members if each.name == step.name)
        if is_larger and fits(wider := with_member(members, step)):
            members = wider
    return members
