"""Candidates for copies: photos whose middle looks like some window of another, at any angle.

A round window is expanded in Fourier-Bessel functions. Turning or mirroring it changes only the
phases of its coefficients, so their sizes find the neighbours and their phases give the angle.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import jn_zeros, jv
from torch import Tensor
from torch.nn import functional

from cnnlab.data.copies.detail import detail

# Positions run from -1 to 1 across a picture.
_SIDE = 24
_RADIUS = 0.75  # Inside the corners and smeared edges that tilting and shifting leave.
_HIGHEST_FREQUENCY = 16
_STEP = 0.11
_REACH_BY_SCALE = {1: 0.5, 0.88: 0.4, 0.77: 0.36, 0.68: 0.42}
_ASPECTS = (0.86, 0.75, 0.66, 0.56, 0.48)  # Of a picture that was padded or cut to a square.
_ANGLES = 48
_CELL, _CELLS_EACH = 128, 4
_BEST_WINDOWS = 48


class Candidates(NamedTuple):
    """`warps[n]` takes a position in the photo `partners[n]` to the same place in `photos[n]`."""

    photos: Tensor
    partners: Tensor
    warps: Tensor  # (N, 2, 3)
    scores: Tensor


class Index:
    """The middles of all photos, sorted into cells so that a search grows linearly."""

    def __init__(self, thumbnails: Callable[[np.ndarray], np.ndarray], count: int) -> None:
        self.maps = torch.empty(count, _SIDE, _SIDE)
        for part in torch.arange(count).split(128):
            self.maps[part] = detail(torch.from_numpy(thumbnails(part.numpy())).float(), _SIDE)
        self._middles = _coefficients(self.maps, windows=1)
        sizes = _invariants(self._middles)[:, :, 0]
        self._mean = sizes.mean(0)
        self._points = functional.normalize(sizes - self._mean)
        self._centres, self._cells = _sort_into_cells(self._points)

    def candidates(
        self, photos: np.ndarray, families: np.ndarray, most: int
    ) -> Iterator[Candidates]:
        """Each photo's best partner outside its family, then its second best, `most` times."""
        chunk, family_of = torch.from_numpy(photos), torch.from_numpy(families)
        windows = _coefficients(self.maps[chunk], len(_windows()))
        points = torch.cat([_invariants(part).mT - self._mean for part in windows.split(32)])
        closeness, nearest = self._nearest(points, family_of[chunk], family_of)
        best = closeness.topk(_BEST_WINDOWS).indices
        rows = torch.arange(len(chunk))[:, None]
        partners = nearest[rows, best]
        scores, turns = _best_turns(windows[rows, :, :, best], self._middles[partners][..., 0])
        scores[family_of[partners] == family_of[chunk][:, None]] = 0
        for _ in range(most):
            score, at = scores.max(1, keepdim=True)
            partner = partners.gather(1, at)
            scores[partners == partner] = 0
            warps = _windows()[best.gather(1, at)[:, 0]] @ _turns()[turns.gather(1, at)[:, 0]]
            yield Candidates(chunk, partner[:, 0], warps, score[:, 0])

    def _nearest(self, points: Tensor, own: Tensor, families: Tensor) -> tuple[Tensor, Tensor]:
        """For each window of each photo, the closest middle from another family."""
        flat = points.flatten(0, 1)
        own = own.repeat_interleave(points.shape[1])
        closeness, nearest = torch.zeros(len(flat)), torch.zeros(len(flat), dtype=torch.long)
        cell_of = torch.cat([_argmax(part @ self._centres.T) for part in flat.split(8192)])
        by_cell = cell_of.argsort(stable=True).split(cell_of.bincount().tolist())
        for queries, members in zip(by_cell, self._cells, strict=False):
            for part in queries.split(2048) if len(queries) and len(members) else []:
                alike = flat[part] @ self._points[members].T
                best, kin = _argmax(alike), families[members]
                again = (kin[best] == own[part]).nonzero()[:, 0]
                alike[again] = alike[again].masked_fill_(own[part[again], None] == kin, -1)
                best[again] = _argmax(alike[again])
                closeness[part], nearest[part] = alike.gather(1, best[:, None])[:, 0], members[best]
        closeness /= flat.norm(dim=1)
        return closeness.view(points.shape[:2]), nearest.view(points.shape[:2])


def _argmax(rows: Tensor) -> Tensor:
    return torch.from_numpy(rows.numpy().argmax(1))  # Several times as fast as PyTorch's.


def _sort_into_cells(points: Tensor) -> tuple[Tensor, list[Tensor]]:
    """A few rounds of k-means. Each point joins several cells, as a query looks in only one."""
    count = max(1, len(points) // _CELL)
    centres = points[torch.linspace(0, len(points) - 1, count).long()]
    for _ in range(4):
        closest = torch.cat([_argmax(part @ centres.T) for part in points.split(8192)])
        centres = functional.normalize(centres.index_add(0, closest, points))
    each = min(count, _CELLS_EACH)
    joined = torch.cat([(part @ centres.T).topk(each).indices for part in points.split(8192)])
    joined = joined.flatten()
    members = joined.argsort(stable=True) // each
    return centres, list(members.split(joined.bincount(minlength=count).tolist()))


@cache
def _windows() -> Tensor:
    """(windows, 2, 3): where a copy's middle may lie in its original. The first is the middle."""
    windows = [(1.0, 1.0, 0.0, 0.0)]
    for scale, reach in _REACH_BY_SCALE.items():
        for row in range(-8, 9):
            for column in range(-8, 9):  # A hexagonal grid covers a disc with the fewest points.
                x, y = _STEP * scale * (column + row % 2 / 2), _STEP * scale * row * 0.866
                if math.hypot(x, y) <= reach:
                    windows.append((scale, scale, x, y))
    for aspect in _ASPECTS:
        for shift in (aspect - 1, 0, 1 - aspect):
            windows += [(aspect, 1, shift, 0), (1, aspect, 0, shift)]
    return torch.tensor([[[w, 0, x], [0, h, y]] for w, h, x, y in dict.fromkeys(windows)])


@cache
def _modes() -> tuple[np.ndarray, np.ndarray]:
    """Each basis function's waves around the disc, and its frequency along the radius."""
    modes = [(m, zero) for m in range(_HIGHEST_FREQUENCY) for zero in jn_zeros(m, 6)]
    orders, zeros = np.array([mode for mode in modes if 3 < mode[1] <= _HIGHEST_FREQUENCY]).T
    return orders, zeros


@cache
def _basis() -> Tensor:
    """(2, modes, windows, pixels): the real and imaginary part of each function on each window."""
    (orders, zeros), windows = _modes(), _windows()
    pixels = (torch.arange(_SIDE) + 0.5) / _SIDE * 2 - 1
    x = (pixels[None, :, None] - windows[:, 0, 2]) / windows[:, 0, 0] / _RADIUS
    y = (pixels[:, None, None] - windows[:, 1, 2]) / windows[:, 1, 1] / _RADIUS
    radii = np.linspace(0, 1, 256)[:, None]
    profiles = jv(orders, zeros * radii) / abs(jv(orders + 1, zeros)) * np.where(orders, 2**0.5, 1)
    phases = orders * np.linspace(-np.pi, np.pi, 1024)[:, None]
    waves = np.stack([np.cos(phases), np.sin(phases)], 2)
    radius = (torch.hypot(x, y).clamp(max=1) * 255).round().long()
    angle = ((torch.atan2(y, x) / torch.pi + 1) * 511.5).round().long()
    basis = torch.from_numpy(waves).float()[angle]
    basis *= torch.from_numpy(profiles).float()[radius][..., None]
    return basis.flatten(0, 1).permute(3, 2, 1, 0).contiguous()


def _coefficients(maps: Tensor, windows: int) -> Tensor:
    """(N, 2, modes, windows), of unit length on each of the first so many windows."""
    # A matrix product, as a 1x1 convolution: oneDNN's is 2.5 times as fast as MKL's on AMD.
    pixels = maps.reshape(1, len(maps), 1, -1).permute(0, 3, 1, 2)
    products = functional.conv2d(pixels, _basis()[:, :, :windows].reshape(-1, _SIDE**2, 1, 1))
    parts = products.permute(0, 2, 3, 1).reshape(len(maps), -1, windows)
    for part in parts.split(32):  # A few at a time stay in the processor's cache.
        part *= (part.square().sum(1, keepdim=True) + 1e-9).rsqrt()
    return parts.view(len(maps), 2, -1, windows)


def _invariants(coefficients: Tensor) -> Tensor:
    """What neither turning nor mirroring changes: sizes, and how rings lie against each other."""
    orders = _modes()[0]
    rings = int((orders == 0).sum())  # These come first, and are real.
    real, imaginary = coefficients[:, :, rings:].unbind(1)
    power = real.square().addcmul_(imaginary, imaginary)
    together = (real[:, 1:] * real[:, :-1]).addcmul_(imaginary[:, 1:], imaginary[:, :-1])
    together *= (power[:, 1:] + power[:, :-1]).add_(1e-9).rsqrt_()
    same_order = np.flatnonzero(np.diff(orders[rings:]) == 0)
    return torch.cat([coefficients[:, 0, :rings], power.sqrt_(), together[:, same_order]], 1)


def _best_turns(windows: Tensor, middles: Tensor) -> tuple[Tensor, Tensor]:
    """For (..., 2, modes) each: the highest correlation over `_turns`, and which turn gives it."""
    phases = torch.from_numpy(_modes()[0]).float()[:, None] * _angles()
    cos, sin = phases.cos(), phases.sin()
    # Rows: window x middle, as real x real, real x imaginary, and so on. Columns: `_turns`.
    waves = torch.cat([torch.cat([cos, -sin, sin, cos]), torch.cat([cos, sin, sin, -cos])], 1)
    products = windows[..., :, None, :] * middles[..., None, :, :]
    correlations = products.flatten(-3).flatten(0, 1) @ waves
    best = _argmax(correlations)[:, None]
    return correlations.gather(1, best).view(windows.shape[:2]), best.view(windows.shape[:2])


def _angles() -> Tensor:
    return torch.arange(_ANGLES) * 2 * torch.pi / _ANGLES


@cache
def _turns() -> Tensor:
    """(2 x angles, 3, 3): every rotation, and then every rotation of the mirror image."""
    return torch.tensor(
        [
            [[math.cos(a), -flip * math.sin(a), 0], [math.sin(a), flip * math.cos(a), 0], [0, 0, 1]]
            for flip in (1, -1)
            for a in _angles().tolist()
        ]
    )
