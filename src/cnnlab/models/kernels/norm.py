"""BatchNorm on a batch's own statistics, with or without a ReLU before it.

A few channels alone would not fill a vector, so the kernels take whole rows of pixels, and each
channel's factor is repeated along a row:

    maps     (N * H, W * C)    r g b r g b r g b ...
    factors  (4, W * C)        R G B R G B R G B ...
"""

from typing import Any

import numpy as np
import torch
from numba import float32, prange
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from cnnlab.models.kernels.bridge import by_pixel, empty_maps, kernel, require, to_fill
from cnnlab.models.kernels.vectors import narrow, widen


class BatchNormalization(Function):
    """Gives the normalised maps, and each channel's mean and unbiased variance."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, eps: float, rectify: bool
    ) -> tuple[Tensor, np.ndarray]:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        count, channels, height, width = inputs.shape
        require(weight, (channels,), torch.float32)
        require(bias, (channels,), torch.float32)
        maps = by_pixel(inputs)
        # Measuring from near the mean keeps the variance from cancelling against it.
        sample = inputs[:, :, height // 2, width // 2].detach().float().numpy()
        pivot = (sample.clip(min=0) if rectify else sample).mean(0)
        offset, square = _means(maps, maps, pivot, rectify, False)
        variance = (square - offset**2).clip(min=0)
        ctx.mean, ctx.unit, ctx.rectify = pivot + offset, (variance + eps) ** -0.5, rectify
        ctx.gain = weight.detach().numpy() * ctx.unit
        ctx.save_for_backward(inputs)
        outputs = empty_maps(inputs.shape, inputs.dtype)
        factors = _per_row([ctx.mean, ctx.gain, bias.detach().numpy(), ctx.gain], width)
        _combine(_rows(maps), _rows(maps), factors, rectify, False, _rows(to_fill(outputs)))
        unbiased = variance / (1 - 1 / (count * height * width))
        return outputs, np.array([ctx.mean, unbiased], np.float32)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _: None) -> tuple[Tensor | None, ...]:
        (inputs,), gain, unit = ctx.saved_tensors, ctx.gain, ctx.unit
        require(gradient, inputs.shape, inputs.dtype)
        maps, slopes = by_pixel(inputs), by_pixel(gradient)
        level, tilt = _means(maps, slopes, ctx.mean, ctx.rectify, True)
        of_inputs = empty_maps(inputs.shape, inputs.dtype)
        factors = _per_row([ctx.mean, -gain * tilt * unit**2, -gain * level, gain], maps.shape[2])
        _combine(_rows(maps), _rows(slopes), factors, ctx.rectify, True, _rows(to_fill(of_inputs)))
        sums = np.array([tilt * unit, level], np.float32) * (maps.size // len(gain))
        return of_inputs, torch.from_numpy(sums[0]), torch.from_numpy(sums[1]), None, None


def _rows(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[2] * maps.shape[3])


def _per_row(per_channel: list[np.ndarray], width: int) -> np.ndarray:
    return np.tile(np.array(per_channel, np.float32), width)


def _means(
    maps: np.ndarray, slopes: np.ndarray, centre: np.ndarray, rectify: bool, backward: bool
) -> np.ndarray:
    _, _, width, channels = maps.shape
    sums = np.zeros((torch.get_num_threads(), 2, width * channels), np.float32)
    _sum(_rows(maps), _rows(slopes), _per_row([centre], width), rectify, backward, sums)
    return sums.reshape(-1, 2, width, channels).sum((0, 2), np.float64) * channels / maps.size


@kernel
def _sum(maps: Any, slopes: Any, centre: Any, rectify: bool, backward: bool, sums: Any) -> None:
    """Of a term, and of that term times the centred value. Forward, the term is that value."""
    shares = len(sums)
    for share in prange(shares):
        for row in range(len(maps) * share // shares, len(maps) * (share + 1) // shares):
            for i in range(maps.shape[1]):
                value = widen(maps[row, i])
                centred = (float32(0) if rectify & (value <= 0) else value) - centre[0, i]
                term = widen(slopes[row, i]) if backward else centred
                sums[share, 0, i] += term
                sums[share, 1, i] += term * centred


@kernel
def _combine(maps: Any, slopes: Any, factors: Any, rectify: bool, backward: bool, out: Any) -> None:
    """`factors` are the centre, the centred value's factor, a constant, and the slope's factor."""
    for row in prange(len(maps)):
        for i in range(maps.shape[1]):
            value = widen(maps[row, i])
            is_cut = rectify & (value <= 0)
            centred = (float32(0) if is_cut else value) - factors[0, i]
            result = centred * factors[1, i] + factors[2, i]
            if backward:
                result = float32(0) if is_cut else result + widen(slopes[row, i]) * factors[3, i]
            out[row, i] = narrow(result, out)
