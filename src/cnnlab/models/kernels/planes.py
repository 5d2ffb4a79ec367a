"""Winograd's transforms, between a square of pixels and one row of 36 planes.

Planes are stored as (panels, 36, rows, PANEL). A row belongs to a tile of the maps, or to a
channel of the weights. Its channels are cut into panels, so that a matrix product reads in a line:

                       panel 0      panel 1
      . . . . .       +------+     +------+
      . # # # .      +------+|    +------+|     Each transform moves one vector of channels, and
      . # # # . <->  |      ||    |      ||     computes `matrix @ square @ matrix.T` on the way.
      . # # # .      |###   |+    |      |+
      . . . . .      +------+     +------+

The rows are odd in number: with a power of two, all 36 planes would share a few lines of the cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cnnlab.models.kernels.vectors import LANES, SIZE, VECTOR, Memory, add_product

PANEL = 2 * LANES
ROOM = 97  # Rows in the planes of tiles.

Read = Callable[[int, int], Any]  # Gives the vector at a row and column of a square.
Square = list[list[Any]]

# The points come in pairs of opposite sign, which share their work through a sum and a difference.
_PAIRS = np.eye(6)
_PAIRS[1:3, 1:3] = _PAIRS[3:5, 3:5] = [[1, 1], [1, -1]]


def write_planes(
    builder: Any, matrix: np.ndarray, read: Read, planes: Memory, row: Any, channel: Any
) -> Square:
    """Transform a square with a (6, side) matrix. Also gives the result's columns."""
    factors, columns = [np.linalg.inv(_PAIRS) @ matrix, _PAIRS], []
    for j, column in enumerate(zip(*_across(builder, factors, read), strict=True)):
        columns.append(_applied(builder, factors, column))
        for i, vector in enumerate(columns[j]):
            planes.store(_place(builder, i, j, row, channel), vector)
    return columns


def read_planes(builder: Any, matrix: np.ndarray, planes: Memory, row: Any, channel: Any) -> Square:
    """The square that a (side, 6) matrix gives."""
    factors = [_PAIRS, matrix @ np.linalg.inv(_PAIRS)]
    half = _across(builder, factors, lambda i, j: planes.load(_place(builder, j, i, row, channel)))
    return [_applied(builder, factors, line) for line in zip(*half, strict=True)]


def _place(builder: Any, i: int, j: int, row: Any, channel: Any) -> list[Any]:
    return [builder.udiv(channel, SIZE(PANEL)), 6 * i + j, row, builder.urem(channel, SIZE(PANEL))]


def _across(builder: Any, factors: list[np.ndarray], read: Read) -> Square:
    sides = range(factors[0].shape[1])
    return [_applied(builder, factors, [read(i, j) for j in sides]) for i in sides]


def _applied(builder: Any, factors: list[np.ndarray], vectors: Sequence[Any]) -> list[Any]:
    for matrix in factors:
        vectors = [_combined(builder, weights, vectors) for weights in matrix.round(12)]
    return list(vectors)


def _combined(builder: Any, weights: np.ndarray, vectors: Sequence[Any]) -> Any:
    terms = [(float(w), vector) for w, vector in zip(weights, vectors, strict=True) if w]
    (weight, first), *rest = sorted(terms, key=lambda term: term[0] != 1)  # Saves a product.
    total = builder.fmul(VECTOR(weight), first)
    for weight, vector in rest:
        total = add_product(builder, total, VECTOR(weight), vector)
    return total
