"""The matrix products of planes, with the sums in registers.

At these sizes `torch.bmm` has about half of their rate, and could not work block by block.

             depth              PANEL           PANEL
           +-------+          +-------+       +-------+
    _ROWS  |#######|    @     |#######|   =   |#######|  in registers
           |       |    depth |#######|       |       |
           +-------+          +-------+       +-------+
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from cnnlab.models.kernels.planes import PANEL, ROOM
from cnnlab.models.kernels.vectors import (
    LANES,
    SIZE,
    VECTOR,
    Memory,
    add_product,
    instruction,
    repeated,
)

_ROWS = 8 if LANES == 16 else 6  # AVX2 has 16 registers: twelve sums, and three operands.
_COLUMNS = (0, LANES)
_AHEAD = SIZE(LANES // 2)  # Weights to prefetch at each step: wide layers outgrow the cache.


@instruction
def multiply(
    builder: Any, plane: Any, left: Memory, weights: Memory, result: Memory, tiles: Any, depth: Any
) -> None:
    """result = left @ weights, of (tiles, depth) and (depth, any)."""
    left.shape[1:] = result.shape[1:] = [36, ROOM, PANEL]
    weights.shape[3] = PANEL
    with _count(builder, result.shape[0]) as panel:
        following = _following(builder, weights, panel, plane)

        def some_rows(first: Any, count: int) -> None:
            sums = _Sums(builder, count)
            passed = builder.mul(builder.udiv(first, SIZE(_ROWS)), depth)
            with _panels(builder, depth) as (part, start, width), _count(builder, width) as lane:
                step = builder.add(start, lane)
                weights.prefetch(following, builder.mul(builder.add(passed, step), _AHEAD))
                share = builder.mul(lane, SIZE(_ROWS))
                left.prefetch([part, builder.add(plane, SIZE(1)), first, 0], share)
                result.prefetch([panel, plane, first, 0], share)
                sums.add(
                    lambda row: left.scalar([part, plane, builder.add(first, SIZE(row)), lane]),
                    [weights.load([panel, plane, step, column]) for column in _COLUMNS],
                )
            for row, column, total in sums:
                result.store([panel, plane, builder.add(first, SIZE(row)), column], total)

        _in_groups(builder, tiles, some_rows)


@instruction
def multiply_transposed(
    builder: Any,
    plane: Any,
    left: Memory,
    right: Memory,
    result: Memory,
    tiles: Any,
    rows: Any,
    adds: Any,
) -> None:
    """result = left.T @ right, of (tiles, rows) and (tiles, any). With `adds`, it is +=."""
    left.shape[1:] = right.shape[1:] = [36, ROOM, PANEL]
    result.shape[3] = PANEL
    with _count(builder, result.shape[0]) as panel, _panels(builder, rows) as (part, start, width):

        def some_rows(first: Any, count: int) -> None:
            sums, top = _Sums(builder, count), builder.add(start, first)
            with _count(builder, tiles) as tile:
                result.prefetch(
                    [panel, plane, builder.add(top, SIZE(_ROWS)), 0], builder.mul(tile, SIZE(LANES))
                )
                sums.add(
                    lambda row: left.scalar([part, plane, tile, builder.add(first, SIZE(row))]),
                    [right.load([panel, plane, tile, column]) for column in _COLUMNS],
                )
            for row, column, total in sums:
                index = [panel, plane, builder.add(top, SIZE(row)), column]
                before = builder.select(adds, result.load(index), VECTOR(0))
                result.store(index, builder.fadd(before, total))

        _in_groups(builder, width, some_rows)


class _Sums:
    def __init__(self, builder: Any, rows: int) -> None:
        self._builder = builder
        self._rows = [
            [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in _COLUMNS]
            for _ in range(rows)
        ]

    def add(self, factor_of: Callable[[int], Any], vectors: list[Any]) -> None:
        builder = self._builder
        for row, totals in enumerate(self._rows):
            factor = repeated(builder, factor_of(row))
            for total, vector in zip(totals, vectors, strict=True):
                builder.store(add_product(builder, builder.load(total), factor, vector), total)

    def __iter__(self) -> Iterator[tuple[int, int, Any]]:
        for row, totals in enumerate(self._rows):
            for column, total in zip(_COLUMNS, totals, strict=True):
                yield row, column, self._builder.load(total)


def _in_groups(builder: Any, rows: Any, some_rows: Callable[[Any, int], None]) -> None:
    done = SIZE(0)
    for count in (_ROWS, 4, 2, 1):
        groups = builder.udiv(builder.sub(rows, done), SIZE(count))
        with _count(builder, groups) as group:
            some_rows(builder.add(done, builder.mul(group, SIZE(count))), count)
        done = builder.add(done, builder.mul(groups, SIZE(count)))


@contextmanager
def _panels(builder: Any, channels: Any) -> Iterator[tuple[Any, Any, Any]]:
    """A loop that gives each panel's number, first channel and width."""
    with _count(builder, builder.udiv(builder.add(channels, SIZE(PANEL - 1)), SIZE(PANEL))) as part:
        start = builder.mul(part, SIZE(PANEL))
        left = builder.sub(channels, start)
        is_last = builder.icmp_signed("<", left, SIZE(PANEL))
        yield part, start, builder.select(is_last, left, SIZE(PANEL))


@contextmanager
def _count(builder: Any, end: Any) -> Iterator[Any]:
    """A loop that LLVM leaves rolled. Unrolled, it would run out of registers."""
    with cgutils.for_range(builder, end) as loop:
        yield loop.index
        body = builder.block
    hint = body.module.add_metadata(["llvm.loop.unroll.disable"])
    node = ir.MDValue(body.module, [], str(len(body.module.metadata)))
    node.operands = (node, hint)  # LLVM wants a loop's node to name itself.
    body.terminator.set_metadata("llvm.loop", node)


def _following(builder: Any, planes: Memory, panel: Any, plane: Any) -> list[Any]:
    """Where the panel that is read next begins."""
    after, panels = builder.add(panel, SIZE(1)), planes.shape[0]
    return [builder.urem(after, panels), builder.add(plane, builder.udiv(after, panels)), 0, 0]
