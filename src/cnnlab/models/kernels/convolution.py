"""The convolution kernels as one step of autograd, with any pooling, ReLU and dropout after it."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from cnnlab.models.kernels import winograd
from cnnlab.models.kernels.bridge import by_pixel, empty_maps, require, scratch, to_fill
from cnnlab.models.kernels.planes import PANEL, ROOM


class _Plan(NamedTuple):
    tiles: np.ndarray  # The image, top and left of each.
    starts: np.ndarray  # Each thread's first tile, and the end. A thread has whole images.
    block: int  # Tiles at a time.
    padding: int
    is_pooled: bool
    floor: np.float32  # Pooled values up to this become 0. Without ReLU it is NaN, which none is.
    dropped: np.uint32  # The share of the pooled values that dropout takes, of 2**32.
    scale: np.float32  # Of those that it leaves.
    seed: int
    corners: np.ndarray  # Of each pooled value.


class _Gradients(NamedTuple):
    inputs: np.ndarray
    weight: np.ndarray  # As planes, for each thread.
    bias: np.ndarray  # For each thread.


class Convolution(Function):
    """3x3 with a stride of 1. Maps keep their dtype, and the arithmetic is float32."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        padding: int,
        is_pooled: bool,
        rectify: bool,
        dropout: float,
    ) -> Tensor:
        maps = by_pixel(inputs)
        (count, height, width, channels), filters = maps.shape, len(weight)
        shrink = 2 if is_pooled else 1
        height, width = (height + 2 * padding - 2) // shrink, (width + 2 * padding - 2) // shrink
        require(weight, (filters, channels, 3, 3), torch.float32)
        if bias is not None:
            require(bias, (filters,), torch.float32)
        if min(count, height, width) < 1 or padding not in (0, 1):
            raise ValueError(f"No 3x3 convolution of {maps.shape} has a padding of {padding}.")

        seed = int(torch.randint(2**32, ())) if dropout else 0
        floor = np.float32(0 if rectify else np.nan)
        pooling = (
            is_pooled,
            floor,
            np.uint32(dropout * 2**32),
            np.float32(1 / (1 - dropout)),
            seed,
        )
        tiles, starts = _tiles(count, height * shrink, width * shrink, torch.get_num_threads())
        outputs = empty_maps((count, filters, height, width), inputs.dtype)
        corners = np.empty((count * is_pooled, height, width, filters), np.uint8)
        plan = _Plan(tiles, starts, _block(channels, filters), padding, *pooling, corners)
        offsets = np.zeros(_panels(filters) * PANEL, np.float32)
        if bias is not None:
            offsets[:filters] = bias.detach()
        weights, room = _as_planes(weight.permute(1, 2, 3, 0)), _room(plan, channels, filters)
        winograd.forward(len(starts) - 1, plan, room, maps, weights, offsets, to_fill(outputs))
        ctx.plan, ctx.outputs = plan, (outputs.shape, outputs.dtype)
        ctx.save_for_backward(inputs, weight)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require(gradient, *ctx.outputs)
        (inputs, weight), plan = ctx.saved_tensors, ctx.plan
        wants_inputs, wants_weight, wants_bias = ctx.needs_input_grad[:3]
        (filters, channels), threads = weight.shape[:2], len(plan.starts) - 1

        of_inputs = empty_maps(inputs.shape if wants_inputs else (0, 0, 0, 0), inputs.dtype)
        sums = _Gradients(
            to_fill(of_inputs),
            scratch(threads, _panels(filters) * wants_weight, 36, channels | 1, PANEL),
            np.zeros((threads, _panels(filters) * PANEL), np.float32),
        )
        weights = _as_planes(weight.permute(0, 2, 3, 1)) if wants_inputs else scratch(0, 0, 0, 0)
        room = _room(plan, channels, filters)
        winograd.backward(threads, plan, room, by_pixel(inputs), weights, by_pixel(gradient), sums)
        of_weight = torch.zeros(channels, 3, 3, filters, dtype=torch.float32)
        if wants_weight:
            winograd.add_planes_to_weights(threads, sums.weight, of_weight.numpy())
        return (
            of_inputs if wants_inputs else None,
            of_weight.permute(3, 0, 1, 2) if wants_weight else None,
            torch.from_numpy(sums.bias.sum(0)[:filters]) if wants_bias else None,
            *[None] * 4,
        )


@lru_cache(64)
def _tiles(count: int, height: int, width: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    tiles = np.mgrid[:count, :height:4, :width:4].reshape(3, -1).T.copy()
    threads = min(threads, count)
    return tiles, np.arange(threads + 1) * count // threads * (len(tiles) // count)


def _block(channels: int, filters: int) -> int:
    """Few tiles keep the planes in the cache, but each block has to read all the weights."""
    return 24 if channels * filters <= 2**14 else ROOM - 1


def _panels(channels: int) -> int:
    return math.ceil(channels / PANEL)


def _as_planes(weight: Tensor) -> np.ndarray:
    planes = scratch(_panels(weight.shape[3]), 36, len(weight) | 1, PANEL)
    winograd.weights_to_planes(
        torch.get_num_threads(), weight.detach().contiguous().numpy(), planes
    )
    return planes


def _room(plan: _Plan, *widths: int) -> tuple[np.ndarray, ...]:
    """Each thread's planes of inputs and of outputs."""
    return tuple(scratch(len(plan.starts) - 1, _panels(each), 36, ROOM, PANEL) for each in widths)
