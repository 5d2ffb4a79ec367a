"""Heat maps for a report's photos, for as many as the time allows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.data.images import to_unit_range
from cnnlab.evaluation.gradcam import GradCam
from cnnlab.models.plain import PlainClassifier
from cnnlab.report.gallery import Gallery, Tile

_SIDE = 14  # The last maps of few networks are finer.
_LEAST = 16  # However slow the network is.
_PIXELS_A_BATCH = 2**18


def add_heat_maps(
    gallery: Gallery, model: PlainClassifier, fold_heads: list[nn.Module], seconds: float
) -> None:
    """The time is this thread's, so a busy machine draws as many as an idle one."""
    deadline = time.thread_time() + seconds
    tiles = [tile for tile in gallery.in_turn() if tile.side and tile.picture and tile.about]
    grad_cam, size = GradCam(model.cpu().requires_grad_(False)), _batch_size(model)
    numbers = {name: number for number, name in enumerate(model.blueprint.classes)}
    gallery.has_fold_maps = bool(fold_heads)
    done = 0
    while done < len(tiles) and (done < _LEAST or time.thread_time() < deadline):
        batch = tiles[done : done + (size if done else 1)]  # The first pass finds the layer.
        images = to_unit_range(torch.from_numpy(np.stack([tile.pixels for tile in batch])))
        with _heads_of(batch, model, fold_heads):
            maps = grad_cam(images, torch.tensor([numbers[tile.about] for tile in batch]))
        if maps is None:
            return
        for tile, heat in zip(batch, _coarse(maps, model.blueprint.crop), strict=True):
            tile.heat = heat
        done += len(batch)


def _batch_size(model: PlainClassifier) -> int:
    return min(64, max(1, _PIXELS_A_BATCH // model.pixels_per_image))


class _HeadOfEach(nn.Module):
    def __init__(self, heads: list[nn.Module]) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, features: Tensor) -> Tensor:
        logits = {head: head(features).float() for head in set(self.heads)}
        return torch.stack([logits[head][row] for row, head in enumerate(self.heads)])


@contextmanager
def _heads_of(tiles: list[Tile], model: PlainClassifier, heads: list[nn.Module]) -> Iterator[None]:
    """An answer out of fold is explained by the head that gave it, if the folds have their own."""
    if not heads:
        yield
        return
    own = model.network.get_submodule("head")
    model.network.head = _HeadOfEach([own if t.fold is None else heads[t.fold] for t in tiles])
    try:
        yield
    finally:
        model.network.head = own


def _coarse(maps: Tensor, crop: int | None) -> np.ndarray:
    """(N, side, side) bytes. A cropping network's map goes on the part that it saw."""
    maps, (height, width) = maps[:, None].float(), maps.shape[1:]
    if crop:
        top, left = (height - crop) // 2, (width - crop) // 2
        margins = (left, width - crop - left, top, height - crop - top)
        maps = functional.pad(functional.interpolate(maps, (crop, crop)), margins)
    return (255 * functional.adaptive_avg_pool2d(maps, _SIDE)[:, 0]).byte().numpy()
