"""BatchNorm on a batch's own statistics, with any ReLU before it or GELU after it.

A few channels alone would not fill a vector, so the kernels take whole rows of pixels, and each
channel's factor is repeated along a row:

    maps     (N * H, W * C)    r g b r g b r g b ...
    factors  (5, W * C)        R G B R G B R G B ...
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import float32
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from cnnlab.models.kernels.bridge import by_pixel, empty_maps, kernel, part, require, step, to_fill
from cnnlab.models.kernels.gelu import gelu_slope, normal_share
from cnnlab.models.kernels.vectors import narrow, widen

# The rows of the factors. The last two carry the gradient of the statistics themselves.
_CENTRE, _GAIN, _SHIFT, _TILT, _LEVEL = range(5)


class _Pass(NamedTuple):
    rectify: bool
    gelu: bool
    backward: bool


class BatchNormalization(Function):
    """Gives the normalised maps, and each channel's mean and unbiased variance."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor,
        eps: float,
        rectify: bool,
        gelu: bool,
    ) -> tuple[Tensor, np.ndarray]:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        count, channels, height, width = inputs.shape
        require(weight, (channels,), torch.float32)
        require(bias, (channels,), torch.float32)
        maps, kind = by_pixel(inputs), _Pass(rectify, gelu, False)
        factors = np.zeros((5, channels), np.float32)
        # Measuring from near the mean keeps the variance from cancelling against it.
        sample = inputs[:, :, height // 2, width // 2].detach().float().numpy()
        factors[_CENTRE] = (sample.clip(min=0) if rectify else sample).mean(0)
        offset, square = _means(maps, maps, factors, kind)
        variance = (square - offset**2).clip(min=0)
        ctx.factors, ctx.unit, ctx.kind = factors, (variance + eps) ** -0.5, kind
        factors[_CENTRE] += offset
        factors[_GAIN], factors[_SHIFT] = weight.detach().numpy() * ctx.unit, bias.detach().numpy()
        ctx.save_for_backward(inputs)
        unbiased = variance / (1 - 1 / (count * height * width))
        statistics = np.array([factors[_CENTRE], unbiased], np.float32)
        return _combined(inputs, maps, factors, kind), statistics

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _: None) -> tuple[Tensor | None, ...]:
        (inputs,), factors, unit = ctx.saved_tensors, ctx.factors, ctx.unit
        require(gradient, inputs.shape, inputs.dtype)
        maps, slopes, kind = by_pixel(inputs), by_pixel(gradient), ctx.kind._replace(backward=True)
        level, tilt = _means(maps, slopes, factors, kind)
        factors[_TILT], factors[_LEVEL] = tilt * unit**2, level
        sums = np.array([tilt * unit, level], np.float32) * (maps.size // len(unit))
        return _combined(inputs, slopes, factors, kind), *torch.from_numpy(sums), None, None, None


def gelu_alone(inputs: Tensor) -> Tensor:
    """With no gradient, as after a fixed layer."""
    factors = np.zeros((5, inputs.shape[1]), np.float32)
    factors[_GAIN] = 1
    return _combined(inputs, by_pixel(inputs), factors, _Pass(False, True, False))


def _rows(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[2] * maps.shape[3])


def _means(maps: np.ndarray, slopes: np.ndarray, factors: np.ndarray, kind: _Pass) -> np.ndarray:
    _, _, width, channels = maps.shape
    sums = np.zeros((torch.get_num_threads(), 2, width * channels), np.float32)
    _sum(len(sums), _rows(maps), _rows(slopes), np.tile(factors, width), kind, sums)
    return sums.reshape(-1, 2, width, channels).sum((0, 2), np.float64) * channels / maps.size


def _combined(inputs: Tensor, slopes: np.ndarray, factors: np.ndarray, kind: _Pass) -> Tensor:
    result, along = empty_maps(inputs.shape, inputs.dtype), np.tile(factors, inputs.shape[3])
    maps, out = _rows(by_pixel(inputs)), _rows(to_fill(result))
    _combine(torch.get_num_threads(), maps, _rows(slopes), along, kind, out)
    return result


@kernel
def _sum(
    share: int, shares: int, maps: Any, slopes: Any, factors: Any, kind: Any, sums: Any
) -> None:
    """Of a term, and of that term times the centred value. Forward, the term is that value."""
    rectify, gelu, backward = kind
    for row in part(len(maps), share, shares):
        if gelu and backward:  # With constants, each loop is compiled without its branches.
            _sum_row(maps[row], slopes[row], factors, rectify, True, True, sums[share])
        else:
            _sum_row(maps[row], slopes[row], factors, rectify, False, backward, sums[share])


@kernel
def _combine(
    share: int, shares: int, maps: Any, slopes: Any, factors: Any, kind: Any, out: Any
) -> None:
    rectify, gelu, backward = kind
    for row in part(len(maps), share, shares):
        if gelu and backward:
            _combine_row(maps[row], slopes[row], factors, rectify, True, True, out[row])
        elif gelu:
            _combine_row(maps[row], slopes[row], factors, rectify, True, False, out[row])
        else:
            _combine_row(maps[row], slopes[row], factors, rectify, False, backward, out[row])


@step
def _sum_row(
    maps: Any, slopes: Any, factors: Any, rectify: bool, gelu: bool, backward: bool, sums: Any
) -> None:
    for i in range(len(maps)):
        value = widen(maps[i])
        centred = (float32(0) if rectify & (value <= 0) else value) - factors[_CENTRE, i]
        term = widen(slopes[i]) if backward else centred
        if gelu:
            term *= gelu_slope(centred * factors[_GAIN, i] + factors[_SHIFT, i])
        sums[0, i] += term
        sums[1, i] += term * centred


@step
def _combine_row(
    maps: Any, slopes: Any, factors: Any, rectify: bool, gelu: bool, backward: bool, out: Any
) -> None:
    for i in range(len(maps)):
        value = widen(maps[i])
        is_cut = rectify & (value <= 0)
        centred = (float32(0) if is_cut else value) - factors[_CENTRE, i]
        result = centred * factors[_GAIN, i] + factors[_SHIFT, i]
        if backward:
            slope = widen(slopes[i]) * gelu_slope(result) if gelu else widen(slopes[i])
            slope -= centred * factors[_TILT, i] + factors[_LEVEL, i]
            result = float32(0) if is_cut else slope * factors[_GAIN, i]
        elif gelu:
            result *= normal_share(result)
        out[i] = narrow(result, out)
