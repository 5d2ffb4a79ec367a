"""A 3x3 convolution, 2x2 max pooling, ReLU and dropout as one step."""

from typing import Any

import numpy as np
import torch
from numba import float32, prange, uint32
from torch import Tensor
from torch.autograd.function import Function, once_differentiable
from torch.nn import functional

from cnnlab.models.kernels.bridge import by_pixel, empty_maps, kernel
from cnnlab.models.kernels.instructions import narrow, widen
from cnnlab.models.kernels.sparse import NO_CORNER, sparse_gradients


class PooledConvolution(Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        padding: int,
        rectify: bool,
        dropout: float,
    ) -> Tensor:
        """Works in the precision of `inputs`."""
        offsets = None if bias is None else bias.to(inputs.dtype)
        maps = functional.conv2d(inputs, weight.to(inputs.dtype), offsets, padding=padding)
        count, filters, height, width = maps.shape
        pooled = empty_maps((count, filters, height // 2, width // 2), maps.dtype)
        ctx.corners = np.empty((count, height // 2, width // 2, filters), np.uint8)
        ctx.padding, ctx.scale = padding, np.float32(1 / (1 - dropout))
        ctx.save_for_backward(inputs, weight)
        seed = int(torch.randint(2**32, ())) if dropout else 0
        _pool(
            by_pixel(maps), rectify, np.uint32(dropout * 2**32), ctx.scale, seed,
            by_pixel(pooled), ctx.corners,
        )  # fmt: skip
        return pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        wants_inputs, _, wants_bias = ctx.needs_input_grad[:3]
        of_inputs, of_weight, of_bias = sparse_gradients(
            inputs, weight, ctx.padding, ctx.corners, gradient, ctx.scale, wants_inputs
        )
        return of_inputs, of_weight, of_bias if wants_bias else None, None, None, None


@kernel
def _pool(
    maps: Any, rectify: bool, dropped: Any, scale: Any, seed: int, pooled: Any, corners: Any
) -> None:
    """Also notes the corner that each result came from, which is all that its gradient needs."""
    count, height, width, filters = pooled.shape
    for n in prange(count):
        for y in range(height):
            for x in range(width):
                counter = seed + ((n * height + y) * width + x) * filters
                for k in range(filters):
                    best, winner = widen(maps[n, 2 * y, 2 * x, k]), 0
                    for corner in range(1, 4):
                        value = widen(maps[n, 2 * y + corner // 2, 2 * x + corner % 2, k])
                        if (value > best) | (value != value):  # NaN must reach the loss.
                            best, winner = value, corner
                    # A hash of the position, so that the mask is the same on any number of threads.
                    draw = uint32(uint32(counter + k) * uint32(0x9E3779B1))
                    draw = uint32((draw ^ (draw >> uint32(16))) * uint32(0x85EBCA6B))
                    draw = uint32((draw ^ (draw >> uint32(13))) * uint32(0xC2B2AE35))
                    is_off = (rectify & (best <= 0)) | (draw < dropped)
                    pooled[n, y, x, k] = narrow(float32(0) if is_off else best * scale, pooled)
                    corners[n, y, x, k] = NO_CORNER if is_off else winner
