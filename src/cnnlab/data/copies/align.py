"""Laying one picture over another, and measuring how much of their detail agrees.

Whole batches of pairs are aligned at once, by inverse compositional Lucas-Kanade steps.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from cnnlab.data.copies.detail import detail
from cnnlab.data.copies.thumbnail import THUMBNAIL

_LEAST_OVERLAP = 0.4
_JUDGED_SIDE = 72  # Under the thumbnail's, so that a copy made from a 70% crop is as sharp.


def refine(
    maps: Tensor, partners: Tensor, warps: Tensor, steps: int, within: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Better affine `warps` from `partners` into `maps`, and the correlation that they give."""
    side = partners.shape[-1]
    inside, points = _disc(side, 1)
    down, across = (
        slope.flatten(1)[:, inside]
        for slope in torch.gradient(partners, spacing=2 / side, dim=(1, 2))
    )
    target, shared = (
        partners.flatten(1)[:, inside],
        _overlap(warps if within is None else within, points),
    )
    across, down = across * shared, down * shared
    products = (points[:, :, None] * points[:, None]).flatten(1)
    xx, xy, yy = (
        (a * b @ products).view(-1, 3, 3)
        for a, b in ((across, across), (across, down), (down, down))
    )
    hessian = torch.cat([torch.cat([xx, xy], 2), torch.cat([xy, yy], 2)], 1)
    inverse = torch.linalg.inv_ex(hessian + torch.eye(6)).inverse
    for _ in range(steps):
        error = _sample(maps, warps, points) - target
        slopes = torch.cat([across * error @ points, down * error @ points], 1)
        warps = warps - warps[:, :, :2] @ (inverse @ slopes[..., None]).view(-1, 2, 3)
    return warps, _correlation(_sample(maps, warps, points) * shared, target * shared)


def refine_finely(greys: Tensor, partners: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
    """`refine` on halved thumbnails, warped first so that both have one scale of detail."""
    unchanged = torch.eye(2, 3).expand_as(warps)
    halved = [functional.avg_pool2d(each, 2) for each in (greys, partners)]
    maps = _shared_detail(halved[0], halved[1], warps, THUMBNAIL // 2)
    change, scores = refine(*maps, unchanged, 4, within=warps)
    return warps[:, :, :2] @ (change - unchanged) + warps, scores


def agreement(greys: Tensor, partners: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
    """The correlation of the fine detail, and the share of the overlap that has such detail.

    The share is 0 where the two hardly overlap.
    """
    inside, points = _disc(_JUDGED_SIDE, 0.9)
    shared = _overlap(warps, points)
    first, second = (
        each.flatten(1)[:, inside] * shared
        for each in _shared_detail(greys, partners, warps, _JUDGED_SIDE)
    )
    is_enough = shared.mean(1) > _LEAST_OVERLAP
    return _correlation(first, second), (first * second).sum(1) / shared.sum(1).clamp(
        min=1
    ) * is_enough


def _shared_detail(
    greys: Tensor, partners: Tensor, warps: Tensor, side: int
) -> tuple[Tensor, Tensor]:
    """The detail of both in the partners' frame, from the part that both show."""
    everywhere = _disc(greys.shape[-1], 2)[1]
    aligned = _sample(greys, warps, everywhere).view_as(greys)
    mask = _overlap(warps, everywhere, 0.97).view_as(greys)
    return detail(aligned, side, mask), detail(partners, side, mask)


@cache
def _disc(side: int, radius: float) -> tuple[Tensor, Tensor]:
    """The pixels within `radius` of the middle: their numbers, and (x, y, 1) for each."""
    centres = (torch.arange(side) + 0.5) / side * 2 - 1
    y, x = (axis.flatten() for axis in torch.meshgrid(centres, centres, indexing="ij"))
    inside = (torch.hypot(x, y) < radius).nonzero()[:, 0]
    return inside, torch.stack([x, y, torch.ones_like(x)], 1)[inside]


def _overlap(warps: Tensor, points: Tensor, edge: float = 0.93) -> Tensor:
    """Which points land inside the picture, short of its rim."""
    x, y = (warps @ points.T).abs_().unbind(1)
    return (x.maximum(y) < edge).float()


def _sample(maps: Tensor, warps: Tensor, points: Tensor) -> Tensor:
    places = (warps @ points.T).mT[:, None]
    found = functional.grid_sample(
        maps[:, None], places, padding_mode="border", align_corners=False
    )
    return found[:, 0, 0]


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    return functional.cosine_similarity(first, second, eps=1e-3)
