"""Layers that run through `kernels` where `kernel_choice` says so, and else are PyTorch's own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules import module as torch_module

from cnnlab.models.kernel_choice import (
    convolution_suits,
    kernels_are_allowed,
    layer_suits,
    maps_suit,
    note_use,
    working_dtype,
)
from cnnlab.models.layers import Dropout, MaxPool

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


class Conv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if convolution_suits(input, self, is_pooled=False):
            return convolve(input, self.weight, self.bias, self.padding[0])
        return super().forward(input)


class BatchNorm2d(nn.BatchNorm2d):
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, input: Tensor, rectify: bool = False, gelu: bool = False) -> Tensor:
        """With `rectify`, ReLU comes first. With `gelu`, GELU follows."""
        is_usual = self.training and self.affine and self.track_running_stats
        if self.momentum is None or not (is_usual and layer_suits(input, self.weight, True)):
            output = super().forward(input.relu() if rectify else input)
            return functional.gelu(output) if gelu else output
        from cnnlab.models.kernels.norm import BatchNormalization

        note_use("batch_norm")
        output, statistics = BatchNormalization.apply(
            input, self.weight, self.bias, self.eps, rectify, gelu
        )
        mean, variance = torch.from_numpy(statistics)
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance, self.momentum)
        self.num_batches_tracked.add_(1)
        return output


class FixedGELU(nn.GELU):
    """For maps that need no gradient."""

    def forward(self, input: Tensor) -> Tensor:
        if input.requires_grad or not maps_suit(input, input.shape[1], self.training):
            return super().forward(input)
        from cnnlab.models.kernels.norm import gelu_alone

        note_use("gelu")
        return gelu_alone(input)


class FusingSequential(nn.Sequential):
    """Runs [convolution, pooling, any ReLU and dropout], [ReLU, norm] or [norm, GELU] as one."""

    def forward(self, input: Tensor) -> Tensor:
        if not kernels_are_allowed(input, self.training):
            return super().forward(input)
        layers = list(self)
        while layers:
            if _begins(layers, Conv2d, MaxPool) and convolution_suits(input, layers[0], True):  # type: ignore[arg-type]
                input, layers = _pooled_convolution(input, layers)
            elif _begins(layers, nn.ReLU, BatchNorm2d):
                input, layers = layers[1](input, rectify=True), layers[2:]
            elif _begins(layers, BatchNorm2d, nn.GELU) and layers[1].approximate == "none":
                input, layers = layers[0](input, gelu=True), layers[2:]
            else:
                input, layers = layers[0](input), layers[1:]
        return input


def speed_up(network: nn.Module) -> nn.Module:
    """Give PyTorch's own convolutions and norms in a network the `forward` of ours."""
    ours: dict[type, type] = {nn.Conv2d: Conv2d, nn.BatchNorm2d: BatchNorm2d}
    for layer in network.modules():
        layer.__class__ = ours.get(type(layer), type(layer))
    return network


def is_hooked(layer: nn.Module) -> bool:
    return any(
        getattr(layer, hooks) or getattr(torch_module, f"_global{hooks}") for hooks in _HOOKS
    )


def _begins(layers: list[nn.Module], *kinds: type[nn.Module]) -> bool:
    """Fusing would pass over a subclass's `forward`, and over any hook."""
    first = layers[: len(kinds)]
    is_alike = [type(layer).forward for layer in first] == [kind.forward for kind in kinds]
    return is_alike and not any(map(is_hooked, first))


def _pooled_convolution(inputs: Tensor, layers: list[nn.Module]) -> tuple[Tensor, list[nn.Module]]:
    """The result, and the later layers that it does not cover."""
    conv, _, *later = layers
    rectify, dropout = _begins(later, nn.ReLU), 0.0
    if rectify:
        later = later[1:]
    if _begins(later, Dropout) and later[0].training and later[0].p < 1:  # type: ignore[operator]
        dropout, later = later[0].p, later[1:]  # type: ignore[assignment]
    layer: Any = conv.weight, conv.bias, conv.padding[0]  # type: ignore[index]
    return convolve(inputs, *layer, is_pooled=True, rectify=rectify, dropout=dropout), later


def convolve(
    inputs: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Any,
    *,
    is_pooled: bool = False,
    rectify: bool = False,
    dropout: float = 0,
) -> Tensor:
    """By the kernel, for what `convolution_suits`."""
    from cnnlab.models.kernels.convolution import Convolution

    note_use("convolution")
    maps = inputs.to(working_dtype(inputs))
    return Convolution.apply(maps, weight, bias, padding, is_pooled, rectify, dropout)
