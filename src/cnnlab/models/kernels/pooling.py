"""Moves of a tile's outputs that also do 2x2 max pooling, ReLU and dropout.

      tile        pooled     corners
    a b | . .
    c d | . .      d  .       3  .       The corner that won is all that the gradient needs.
    ----+----      .  .       .  .       Where ReLU or dropout gave zero, it is NO_CORNER.
    . . | . .
    . . | . .

Their y and x count pooled pixels. The unpooled maps are never stored.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from cnnlab.models.kernels.reference import NO_CORNER
from cnnlab.models.kernels.tiles import Window, gradient_to_planes, move, outputs_of
from cnnlab.models.kernels.vectors import LANES, VECTOR, WORD, Memory, repeated

_BYTES, _WORDS = ir.VectorType(ir.IntType(8), LANES), ir.VectorType(WORD, LANES)


@move()
def write_pooled(
    window: Window,
    planes: Memory,
    row: Any,
    bias: Memory,
    corners: Memory,
    floor: Any,
    dropped: Any,
    scale: Any,
    seed: Any,
) -> None:
    builder, square = window.builder, outputs_of(window, planes, row, bias)
    for i, j in np.ndindex(2, 2):
        with window.where_inside(i, j):
            best, winner, index = square[2 * i][2 * j], _WORDS(0), window.index(i, j)
            for corner in range(1, 4):
                value = square[2 * i + corner // 2][2 * j + corner % 2]
                is_nan = builder.fcmp_unordered("uno", value, value)  # It must reach the loss.
                wins = builder.or_(builder.fcmp_ordered(">", value, best), is_nan)
                best = builder.select(wins, value, best)
                winner = builder.select(wins, _WORDS(corner), winner)
            draws = _draws(builder, builder.add(seed, window.maps.offset(index)))
            is_off = builder.or_(
                builder.fcmp_ordered("<=", best, repeated(builder, floor)),
                builder.icmp_unsigned("<", draws, repeated(builder, dropped)),
            )
            kept = builder.fmul(best, repeated(builder, scale))
            window.maps.store(index, builder.select(is_off, VECTOR(0), kept), window.count)
            winner = builder.select(is_off, _WORDS(NO_CORNER), winner)
            corners.store(index, builder.trunc(winner, _BYTES), window.count)


@move()
def read_pooled_gradient(
    window: Window, planes: Memory, row: Any, of_bias: Memory, corners: Memory, scale: Any
) -> None:
    builder = window.builder

    @cache
    def cell(i: int, j: int) -> tuple[Any, Any]:
        winners = builder.zext(window.read(i, j, corners, _BYTES), _WORDS)
        return builder.fmul(window.read(i, j), repeated(builder, scale)), winners

    def read(i: int, j: int) -> Any:
        slopes, winners = cell(i // 2, j // 2)
        has_won = builder.icmp_unsigned("==", winners, _WORDS(i % 2 * 2 + j % 2))
        return builder.select(has_won, slopes, VECTOR(0))

    gradient_to_planes(window, read, planes, row, of_bias)


def _draws(builder: Any, position: Any) -> Any:
    """A hash of each lane's position, so that the mask is the same on any number of threads."""
    first = repeated(builder, builder.trunc(position, WORD))
    draws = builder.mul(builder.add(first, _WORDS(list(range(LANES)))), _WORDS(0x9E3779B1))
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        draws = builder.mul(builder.xor(draws, builder.lshr(draws, _WORDS(shift))), _WORDS(factor))
    return draws
