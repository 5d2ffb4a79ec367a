"""Where the CPU kernels are used: where they were measured to win, unless `kernels=off`.

The choice never depends on timing or on what is loaded, so that a resumed run computes the same.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from cnnlab.models.layers import is_eager_on_cpu

_VALUES_THAT_REPAY_LOADING = 2**18  # In a layer's output. Small runs never import Numba.
_TILES_THAT_REPAY_WEIGHTS = 64  # For each thread, which has its own gradient of the weights.
_LEAST_FILL = 0.35  # Of the 4x4 tiles, by the maps.
# Only Linux on x86 has been run and timed.
IS_SUPPORTED = (
    sys.platform == "linux"
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and torch.backends.openmp.is_available()
)


@dataclass
class KernelUse:
    setting: str
    used: set[str] = field(default_factory=set)


_current: ContextVar[KernelUse | None] = ContextVar("kernels", default=None)


@contextmanager
def kernels(setting: str) -> Iterator[KernelUse]:
    """Apply `auto` or `off` for a while, and note the kernels that run."""
    use = KernelUse(setting)
    token = _current.set(use)
    try:
        yield use
    finally:
        _current.reset(token)


def note_use(kernel: str) -> None:
    if use := _current.get():
        use.used.add(kernel)


def working_dtype(inputs: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else inputs.dtype


def kernels_are_allowed(inputs: Tensor, is_training: bool) -> bool:
    if not (IS_SUPPORTED and is_eager_on_cpu(inputs)) or torch.jit.is_tracing():
        return False
    use, dtype = _current.get(), working_dtype(inputs)
    if use and use.setting == "off":
        return False
    if torch.is_grad_enabled():
        return is_training and dtype in (torch.float32, torch.bfloat16)
    # A training run also scores with them, but not in bf16: `predict` would round differently.
    return bool(use) and dtype == torch.float32


def maps_suit(inputs: Tensor, output_channels: int, is_training: bool) -> bool:
    return (
        kernels_are_allowed(inputs, is_training)
        and inputs.ndim == 4
        and inputs.numel() // inputs.shape[1] * output_channels >= _VALUES_THAT_REPAY_LOADING
    )


def layer_suits(inputs: Tensor, weight: Tensor, is_training: bool) -> bool:
    return maps_suit(inputs, len(weight), is_training) and weight.dtype == torch.float32


def convolution_suits(inputs: Tensor, conv: nn.Conv2d, is_pooled: bool) -> bool:
    geometry = conv.kernel_size, conv.stride, conv.dilation, conv.groups, conv.padding_mode
    return (
        geometry == ((3, 3), (1, 1), (1, 1), 1, "zeros")
        and conv.padding in ((0, 0), (1, 1))
        and layer_suits(inputs, conv.weight, conv.training)
        and _winograd_wins(inputs, int(conv.padding[0]), is_pooled)
    )


def _winograd_wins(inputs: Tensor, padding: int, is_pooled: bool) -> bool:
    count, channels, height, width = inputs.shape
    sides = [side + 2 * padding - 2 for side in (height, width)]
    tiles = count * math.prod(math.ceil((side - side % 2 * is_pooled) / 4) for side in sides)
    least_tiles = _TILES_THAT_REPAY_WEIGHTS * torch.get_num_threads()
    fill = count * math.prod(sides) / (16 * max(1, tiles))
    if working_dtype(inputs) == torch.float32:
        return tiles >= least_tiles and fill >= _LEAST_FILL
    # The kernels multiply in fp32, at half of bf16's rate, and at far less than Intel's AMX has.
    has_work = is_pooled or channels >= 16
    is_ahead = has_work and tiles >= 2 * least_tiles and fill >= 1.5 * _LEAST_FILL
    return is_ahead and not torch.cpu._is_amx_tile_supported()
