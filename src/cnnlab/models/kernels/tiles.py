"""Moving a tile of (N, H, W, C) maps to its row of the planes, and back.

Each move takes `(maps, n, y, x, planes, row)`, where y and x are the tile's top left, and covers
every channel. What lies outside the maps reads as zero and is not written.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils

from cnnlab.models.kernels.planes import PANEL, ROOM, read_planes, write_planes
from cnnlab.models.kernels.reference import OF_INPUTS, OF_PRODUCTS, OF_WEIGHTS
from cnnlab.models.kernels.vectors import LANES, SIZE, VECTOR, Memory, instruction


class Window:
    """One vector of channels in a square of the maps, while code is generated."""

    def __init__(self, builder: Any, maps: Memory, corner: list[Any], count: Any) -> None:
        self.builder, self.maps, self.channel, self.count = builder, maps, corner[3], count
        self._corner = corner

    def index(self, i: int, j: int) -> list[Any]:
        n, y, x, channel = self._corner
        return [n, self.builder.add(y, SIZE(i)), self.builder.add(x, SIZE(j)), channel]

    def where_inside(self, i: int, j: int) -> Any:
        """A context for code that runs if the maps have this pixel."""
        builder, (_, y, x, _) = self.builder, self.index(i, j)
        has_row = builder.icmp_unsigned("<", y, self.maps.shape[1])
        has_column = builder.icmp_unsigned("<", x, self.maps.shape[2])
        return builder.if_then(builder.and_(has_row, has_column), likely=True)

    def read(self, i: int, j: int, maps: Memory | None = None, kind: Any = VECTOR) -> Any:
        """From the maps, or from others of their shape."""
        vector = cgutils.alloca_once_value(self.builder, kind(None))
        with self.where_inside(i, j):
            self.builder.store((maps or self.maps).load(self.index(i, j), self.count), vector)
        return self.builder.load(vector)

    def write(self, square: list[list[Any]], adds: bool = False) -> None:
        for i, j in np.ndindex(len(square), len(square)):
            with self.where_inside(i, j):
                index, vector = self.index(i, j), square[i][j]
                if adds:
                    vector = self.builder.fadd(self.maps.load(index, self.count), vector)
                self.maps.store(index, vector, self.count)


def move(of_tiles: bool = True) -> Callable[[Callable[..., None]], Any]:
    """Make a move of `generate(window, planes, row, *more)`, which handles one vector."""

    def decorate(generate: Callable[..., None]) -> Any:
        @instruction
        def every_vector(
            builder: Any, maps: Memory, n: Any, y: Any, x: Any, planes: Memory, *more: Any
        ) -> None:
            planes.shape[1:] = [36, ROOM if of_tiles else planes.shape[2], PANEL]
            rest = builder.urem(maps.shape[3], SIZE(LANES))
            whole = builder.sub(maps.shape[3], rest)
            with cgutils.for_range_slice(builder, SIZE(0), whole, SIZE(LANES)) as (channel, _):
                generate(Window(builder, maps, [n, y, x, channel], None), planes, *more)
            with builder.if_then(builder.icmp_unsigned(">", rest, SIZE(0))):
                generate(Window(builder, maps, [n, y, x, whole], rest), planes, *more)

        return every_vector

    return decorate


@move()
def read_inputs(window: Window, planes: Memory, row: Any) -> None:
    write_planes(window.builder, OF_INPUTS, window.read, planes, row, window.channel)


@move()
def add_to_inputs(window: Window, planes: Memory, row: Any) -> None:
    window.write(read_planes(window.builder, OF_INPUTS.T, planes, row, window.channel), adds=True)


@move(of_tiles=False)
def read_weights(window: Window, planes: Memory, row: Any) -> None:
    write_planes(window.builder, OF_WEIGHTS, window.read, planes, row, window.channel)


@move(of_tiles=False)
def add_to_weights(window: Window, planes: Memory, row: Any) -> None:
    window.write(read_planes(window.builder, OF_WEIGHTS.T, planes, row, window.channel), adds=True)


@move()
def write_outputs(window: Window, planes: Memory, row: Any, bias: Memory) -> None:
    window.write(outputs_of(window, planes, row, bias))


@move()
def read_gradient(window: Window, planes: Memory, row: Any, of_bias: Memory) -> None:
    gradient_to_planes(window, window.read, planes, row, of_bias)


def outputs_of(window: Window, planes: Memory, row: Any, bias: Memory) -> list[list[Any]]:
    builder, offsets = window.builder, bias.load([window.channel])
    square = read_planes(builder, OF_PRODUCTS, planes, row, window.channel)
    return [[builder.fadd(vector, offsets) for vector in line] for line in square]


def gradient_to_planes(
    window: Window, read: Any, planes: Memory, row: Any, of_bias: Memory
) -> None:
    builder, channel = window.builder, window.channel
    square = write_planes(builder, OF_PRODUCTS.T, read, planes, row, channel)
    # At the point 1, the transform is the sum of the tile.
    of_bias.store([channel], builder.fadd(of_bias.load([channel]), square[1][1]))
