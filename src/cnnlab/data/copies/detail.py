"""A thumbnail's detail: what is left of it when brightness, contrast and colour are taken away."""

from functools import cache

import torch
from torch import Tensor

_NOISE = 0.7  # In grey levels. Detail weaker than this is mostly JPEG's.


@cache
def _gaussian(side: int, width: float, new_side: int) -> Tensor:
    new, old = ((torch.arange(n) + 0.5) / n for n in (new_side, side))
    weights = torch.exp(-0.5 * ((new[:, None] - old) / width) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers make a matrix product many times slower.
    return weights / weights.sum(1, keepdim=True)


def blur(maps: Tensor, width: float, side: int | None = None) -> Tensor:
    """Blur (N, S, S) maps and resample them to `side`. `width` is a share of the picture."""
    matrix = _gaussian(maps.shape[-1], width, side or maps.shape[-1])
    return matrix @ (maps @ matrix.T)


def detail(greys: Tensor, side: int, mask: Tensor | None = None) -> Tensor:
    """(N, side, side): the finest shapes that this size can hold, equally strong everywhere.

    Faint texture then counts as much as a bold outline. Look-alikes share only the outline.
    Pixels outside `mask` leave no trace, so a border beside the picture makes no edge.
    """
    widths = (0.55 / side, 2 / side)
    if mask is None:
        fine, coarse = (blur(greys, width, side) for width in widths)
        band = fine - coarse
    else:
        greys, covers = greys * mask, [blur(mask, width, side).clamp_(min=1e-3) for width in widths]
        fine, coarse = (
            blur(greys, w, side) / cover for w, cover in zip(widths, covers, strict=True)
        )
        band = (fine - coarse) * (covers[0] > 0.5)
    return band * (blur(band.square(), 2.5 / side) + _NOISE**2).rsqrt_()
