"""Layers that train through `kernels` on a CPU, and are PyTorch's own everywhere else."""

import sys

import torch
from torch import Tensor, nn

from cnnlab.models.layers import MaxPool, is_eager_on_cpu

_VALUES_THAT_REPAY_LOADING = 2**18  # In a layer's output. Small runs never import Numba.


class BatchNorm2d(nn.BatchNorm2d):
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, input: Tensor, rectify: bool = False) -> Tensor:
        """With `rectify`, ReLU comes first."""
        if self.momentum is None or not (self.training and _kernels_suit(input, self.weight)):
            return super().forward(input.relu() if rectify else input)
        from cnnlab.models.kernels.norm import BatchNormalization

        output, statistics = BatchNormalization.apply(
            input, self.weight, self.bias, self.eps, rectify
        )
        mean, variance = torch.from_numpy(statistics)
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance, self.momentum)
        self.num_batches_tracked.add_(1)
        return output


class FusingSequential(nn.Sequential):
    """Trains [3x3 convolution, 2x2 pooling, any ReLU and dropout], or [ReLU, norm], as one step."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and _may_use_kernels(input)) or any(map(_is_hooked, self)):
            return super().forward(input)
        layers = list(self)
        while layers:
            match layers:
                case [nn.Conv2d() as conv, MaxPool(), *rest] if _sparse_suits(input, conv):
                    input, layers = _pooled_convolution(input, conv, rest)
                case [nn.ReLU(), BatchNorm2d() as norm, *layers]:
                    input = norm(input, rectify=True)
                case [layer, *layers]:
                    input = layer(input)
        return input


def _pooled_convolution(
    inputs: Tensor, conv: nn.Conv2d, later: list[nn.Module]
) -> tuple[Tensor, list[nn.Module]]:
    """The result, and the later layers that it does not cover."""
    from cnnlab.models.kernels.pooling import PooledConvolution

    rectify, dropout = False, 0.0
    if later and isinstance(later[0], nn.ReLU):
        rectify, later = True, later[1:]
    if later and isinstance(later[0], nn.Dropout) and later[0].training:
        dropout, later = later[0].p, later[1:]
    inputs = inputs.to(_working_dtype(inputs))
    arguments = conv.weight, conv.bias, conv.padding[0], rectify, dropout
    return PooledConvolution.apply(inputs, *arguments), later


def _may_use_kernels(inputs: Tensor) -> bool:
    """Only on Linux do Numba and PyTorch share one OpenMP."""
    return is_eager_on_cpu(inputs) and torch.is_grad_enabled() and sys.platform == "linux"


def _kernels_suit(inputs: Tensor, weight: Tensor) -> bool:
    """Never depends on timing or on what is loaded, so that a resumed run computes the same."""
    return (
        _may_use_kernels(inputs)
        and inputs.numel() // inputs.shape[1] * len(weight) >= _VALUES_THAT_REPAY_LOADING
        and weight.dtype == torch.float32
        and _working_dtype(inputs) in (torch.float32, torch.bfloat16)
    )


def _sparse_suits(inputs: Tensor, conv: nn.Conv2d) -> bool:
    """The kernels check no bounds, so they take only the geometry that they were written for."""
    geometry = conv.kernel_size, conv.stride, conv.dilation, conv.groups, conv.padding_mode
    return (
        geometry == ((3, 3), (1, 1), (1, 1), 1, "zeros")
        and conv.padding in ((0, 0), (1, 1))
        and _kernels_suit(inputs, conv.weight)
        # Intel's matrix unit does dense bf16 at many times the rate of the vector units.
        and not (_working_dtype(inputs) == torch.bfloat16 and torch.cpu._is_amx_tile_supported())
    )


def _working_dtype(inputs: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else inputs.dtype


def _is_hooked(layer: nn.Module) -> bool:
    """Fusing would pass over the hooks."""
    return bool(layer._forward_pre_hooks or layer._forward_hooks or layer._backward_hooks)
