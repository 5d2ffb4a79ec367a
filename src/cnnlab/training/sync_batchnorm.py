"""BatchNorm over the batches of all ranks, for `trainer.sync_batchnorm=true`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from lightning.pytorch.plugins import LayerSync
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from cnnlab.models import fused


class SyncInPlace(LayerSync):
    """Every layer keeps its class, and only its call of `batch_norm` is answered differently.

    Lightning's own replaces the layers, which drops the activation inside timm's, fails on a scale
    that is a buffer, and hides them from the code that holds their statistics fixed.
    """

    def __init__(self) -> None:
        self._hooks: dict[nn.Module, RemovableHandle] = {}

    def apply(self, model: nn.Module) -> nn.Module:
        for layer in model.modules():
            if isinstance(layer, _BatchNorm):
                layer.forward = partial(_forward, layer)  # type: ignore[method-assign]
                # A layer with a hook is called as it is, and never fused with its neighbours.
                self._hooks[layer] = layer.register_forward_pre_hook(lambda *_: None)
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        while self._hooks:
            layer, hook = self._hooks.popitem()
            hook.remove()
            del layer.forward
        return model


@torch.compiler.disable
def _forward(layer: _BatchNorm, *arguments: Any, **named: Any) -> Tensor:
    # The CPU kernels would take their statistics without `batch_norm`.
    kind: Any = nn.BatchNorm2d if isinstance(layer, fused.BatchNorm2d) else type(layer)
    with _AcrossRanks():
        return kind.forward(layer, *arguments, **named)


class _AcrossRanks(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.batch_norm and kwargs["training"]:
            function = _batch_norm
        return function(*args, **kwargs or {})


def _batch_norm(
    inputs: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """PyTorch's `SyncBatchNorm` has kernels only for GPUs."""
    values = inputs.float()
    own_variance, own_mean = torch.var_mean(values, [0, *range(2, values.ndim)], correction=0)
    own_mean = own_mean.double()  # A variance from squares loses half of its digits.
    moments = torch.stack([torch.ones_like(own_mean), own_mean, own_variance + own_mean**2])
    count, total, squares = _Sum.apply(moments * (values.numel() // values.shape[1]))
    mean, variance = (total / count).float(), (squares / count - (total / count) ** 2).float()
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(variance * (count / (count - 1)).float(), momentum)
    by_channel = (-1, *[1] * (values.ndim - 2))
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    outputs = (values - mean.view(by_channel)) * scale.view(by_channel)
    return (outputs if bias is None else outputs + bias.view(by_channel)).to(inputs.dtype)


class _Sum(torch.autograd.Function):
    """Over the ranks. Every rank's loss depends on it, so its gradient is summed too."""

    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        total = own.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)
