"""The gradients of a pooled 3x3 convolution, from the terms that are not zero.

Pooling passes a gradient back to one corner of each 2x2 cell, and ReLU and dropout stop about half
of those. A dense backward pass would multiply by zero seven times in eight.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import float32, int64, prange, uint64
from torch import Tensor
from torch.nn import functional

from cnnlab.models.kernels.bridge import by_pixel, empty_maps, kernel
from cnnlab.models.kernels.instructions import (
    LANES,
    add_scaled,
    copy_vector,
    load_patch,
    lowest_bit,
    store_patch,
    widen,
)

NO_CORNER = 4  # For a cell that passes no gradient back.

_TILE = 64  # Cells at a time: a word has a bit for each, and their pixels fit the first cache.
_FILTER_ROW, _FILTER = 3 * LANES, 9 * LANES


class _Canvas(NamedTuple):
    """The places of things, once LANES channels of a group of images are padded and stacked."""

    images: int
    size: int
    row: int
    lines: np.ndarray  # The first pixel of each row of each image.
    cells: np.ndarray  # The group's cells, in the order to visit them.
    patches: np.ndarray  # For each of those and each corner, the patch that gave it.


class _Terms(NamedTuple):
    """The gradients that are not zero, listed by group, tile and filter."""

    values: np.ndarray
    places: np.ndarray  # Of their patches.
    ends: np.ndarray  # Of each filter's terms, after where the tile's begin.


@lru_cache(64)
def _canvas(height: int, width: int, padding: int) -> _Canvas:
    row = (width + 2 * padding) * LANES
    image = (height + 2 * padding) * row
    pooled = (height // 2 + padding - 1, width // 2 + padding - 1)
    images = max(1, _TILE // math.prod(pooled))
    n, y = np.indices((images, height)).reshape(2, -1)
    lines = n * image + (y + padding) * row + padding * LANES
    n, y, x = np.indices((images, *pooled)).reshape(3, -1)
    # The patches of neighbouring cells overlap, so each would wait for the sums of the one before.
    cells = np.lexsort((x % 2, y % 2, np.arange(len(x)) // _TILE))
    patches = (n * image + 2 * y * row + 2 * x * LANES)[cells, None] + [0, LANES, row, row + LANES]
    return _Canvas(images, images * image, row, lines, cells.astype(np.uint64), patches)


def sparse_gradients(
    inputs: Tensor,
    weight: Tensor,
    padding: int,
    corners: np.ndarray,
    gradient: Tensor,
    scale: np.float32,
    wants_inputs: bool,
) -> tuple[Tensor | None, Tensor, Tensor]:
    """Of the inputs, weight and bias, when the pooled maps' gradient is `scale * gradient`."""
    filters, given_channels = weight.shape[:2]
    if given_channels < LANES:
        widening = (0, 0, 0, 0, 0, LANES - given_channels)
        inputs, weight = functional.pad(inputs, widening), functional.pad(weight, widening)
    count, channels, height, width = inputs.shape
    canvas = _canvas(height, width, padding)

    tiles = (math.ceil(count / canvas.images), math.ceil(len(canvas.cells) / _TILE))
    room = math.prod(tiles) * _TILE * filters
    terms = _Terms(
        np.empty(room, np.float32),
        np.empty(room, np.uint32),
        np.empty((*tiles, filters + 1), np.uint64),
    )
    of_bias = np.empty((*tiles, filters), np.float32)
    by_cell = corners.reshape(-1, filters), by_pixel(gradient).reshape(-1, filters)
    _list_terms(*by_cell, scale, canvas, *terms, of_bias)

    # A job is one slice of channels for one share of the batch. Two slices fill a cache line.
    slices, threads = math.ceil(channels / LANES), torch.get_num_threads()
    shares = threads // math.gcd(threads, math.ceil(slices / 2))
    # PyTorch aligns its memory for vectors, and NumPy does not.
    planes = torch.empty(shares * slices, 2, canvas.size).numpy()
    banks = torch.empty(shares * slices, 2, filters * _FILTER).numpy()
    of_inputs = empty_maps(inputs.shape, inputs.dtype)
    of_weight = torch.empty(shares, filters, 3, 3, channels)
    _add_terms(
        by_pixel(inputs), by_pixel(weight), canvas, *terms, wants_inputs,
        planes, banks, by_pixel(of_inputs), of_weight.numpy(),
    )  # fmt: skip
    return (
        of_inputs[:, :given_channels] if wants_inputs else None,
        of_weight.sum(0).permute(0, 3, 1, 2)[:, :given_channels],
        torch.from_numpy(of_bias.sum((0, 1))),
    )


@kernel
def _list_terms(
    corners: Any, gradient: Any, scale: Any, canvas: Any,
    values: Any, places: Any, ends: Any, totals: Any,
) -> None:  # fmt: skip
    (groups, tiles, filters), cells, patches = totals.shape, canvas.cells, canvas.patches
    for job in prange(groups * tiles):
        group, tile = int64(job) // tiles, int64(job) % tiles
        first_cell, first_visit = uint64(group * len(cells)), uint64(tile * _TILE)
        live, total = ends[group, tile, 1:], totals[group, tile]  # Each mask is then overwritten.
        for k in range(filters):
            live[k] = total[k] = 0
        for bit in range(uint64(min(_TILE, len(cells) - tile * _TILE))):
            cell = first_cell + cells[first_visit + bit]
            if cell < uint64(len(corners)):  # The last group may lack some images.
                for k in range(filters):
                    is_live = corners[cell, k] != NO_CORNER
                    live[k] |= uint64(is_live) << bit
                    total[k] += scale * widen(gradient[cell, k]) if is_live else float32(0)
        end = ends[group, tile, 0] = uint64(job * _TILE * filters)
        for k in range(filters):
            bits = live[k]
            while bits:
                visit = first_visit + lowest_bit(bits)
                cell = first_cell + cells[visit]
                values[end] = scale * widen(gradient[cell, k])
                places[end] = patches[visit, corners[cell, k]]
                bits, end = bits & (bits - uint64(1)), end + uint64(1)
            live[k] = end


@kernel
def _add_terms(
    inputs: Any, weight: Any, canvas: Any, values: Any, places: Any, ends: Any, wants_inputs: bool,
    planes: Any, banks: Any, of_inputs: Any, of_weight: Any,
) -> None:  # fmt: skip
    (count, height, width, channels), filters, shares = inputs.shape, len(weight), len(of_weight)
    groups, slices, row, lines = len(ends), len(planes) // shares, canvas.row, canvas.lines
    for job in prange(len(planes)):
        share = int64(job) // slices
        channel = min(int64(job) % slices * LANES, channels - LANES)  # The last may overlap.
        pixels, pixel_sums = planes[job, 0], planes[job, 1]
        bank, bank_sums = banks[job, 0], banks[job, 1]
        for i in range(len(pixels)):
            pixels[i] = 0
        for i in range(len(bank_sums)):
            bank_sums[i] = 0
        for tap in range(9 * filters):
            copy_vector(weight, tap * channels + channel, bank, tap * LANES)

        for group in range(groups * share // shares, groups * (share + 1) // shares):
            first_line = group * len(lines)
            line_count = min(len(lines), count * height - first_line)
            for line in range(line_count):
                at, to = (first_line + line) * width * channels + channel, lines[line]
                for x in range(width):
                    copy_vector(inputs, at + x * channels, pixels, to + x * LANES)
            for i in range(len(pixel_sums) * wants_inputs):
                pixel_sums[i] = 0

            for tile in range(ends.shape[1]):
                for k in range(filters):
                    taps = load_patch(bank, k * _FILTER, _FILTER_ROW)
                    sums = load_patch(bank_sums, k * _FILTER, _FILTER_ROW)
                    for term in range(ends[group, tile, k], ends[group, tile, k + 1]):
                        value, place = values[term], places[term]
                        sums = add_scaled(sums, value, load_patch(pixels, place, row))
                        if wants_inputs:
                            spread = add_scaled(load_patch(pixel_sums, place, row), value, taps)
                            store_patch(pixel_sums, place, row, spread)
                    store_patch(bank_sums, k * _FILTER, _FILTER_ROW, sums)

            for line in range(line_count * wants_inputs):
                at, to = (first_line + line) * width * channels + channel, lines[line]
                for x in range(width):
                    copy_vector(pixel_sums, to + x * LANES, of_inputs, at + x * channels)

        for tap in range(9 * filters):
            to = (share * 9 * filters + tap) * channels + channel
            copy_vector(bank_sums, tap * LANES, of_weight, to)
