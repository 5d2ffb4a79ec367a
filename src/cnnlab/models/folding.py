"""An EfficientNet for a CPU, with each BatchNorm of fixed statistics inside its convolution.

That saves passes over every map. In answering, it is a fifth of the time in bf16 and an eighth in
fp32. In training, with the kernels, it is an eighth in fp32.
"""

import copy
import itertools
import platform
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from timm.layers import BatchNormAct2d, Conv2dSame, pad_same
from timm.models import EfficientNet
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.models.fused import convolve, is_hooked
from cnnlab.models.kernel_choice import convolution_suits, working_dtype
from cnnlab.models.layers import is_eager_on_cpu

# Kept outside the modules, since oneDNN's packed weights can be neither copied nor saved.
_folded: WeakKeyDictionary[nn.Module, tuple[object, nn.Module]] = WeakKeyDictionary()


class _FoldedConv(nn.Module):
    """For answering, with oneDNN's SiLU in the same pass."""

    def __init__(self, conv: Any, norm: Any, is_silu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.conv = nn.utils.fuse_conv_bn_eval(copy.deepcopy(conv).eval(), norm).requires_grad_(
            False
        )
        self.activation, self.dtype = "swish" if is_silu else "none", dtype
        self.packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        conv, input = self.conv, _padded(input, self.conv)
        layout = (conv.padding, conv.stride, conv.dilation, conv.groups)
        if self.packed is None:
            weight = conv.weight.to(self.dtype)
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *layout, input.shape)
        # The bias stays in fp32: it cancels large sums, and in bf16 would double the error.
        return torch.ops.mkldnn._convolution_pointwise(
            input.to(self.dtype), self.packed, conv.bias, *layout, self.activation, [], ""
        )


class _FoldingConv(nn.Module):
    """For training. It folds the weights anew in each step, so their gradients are the same."""

    def __init__(self, conv: Any, norm: Any, is_silu: bool) -> None:
        super().__init__()
        self.conv, self.norm, self.is_silu = conv, norm, is_silu

    def forward(self, input: Tensor) -> Tensor:
        conv, norm, input = self.conv, self.norm, _padded(input, self.conv)
        gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
        centre = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias
        weight, bias = conv.weight * gain.view(-1, 1, 1, 1), norm.bias - centre * gain
        if convolution_suits(input, conv, is_pooled=False):
            output = convolve(input, weight, bias, conv.padding[0])
        else:
            layout = conv.stride, conv.padding, conv.dilation, conv.groups
            output = functional.conv2d(input, weight, bias, *layout)
        return functional.silu(output) if self.is_silu else output  # In place, it would be copied.


def _padded(input: Tensor, conv: Any) -> Tensor:
    is_same = isinstance(conv, Conv2dSame)
    return pad_same(input, conv.kernel_size, conv.stride, conv.dilation) if is_same else input


def quickest_form(backbone: nn.Module, images: Tensor) -> nn.Module:
    """The backbone itself, or a folded copy of it as it is now."""
    if not (isinstance(backbone, EfficientNet) and is_eager_on_cpu(images)):
        return backbone
    dtype = working_dtype(images)
    norms = (each for each in backbone.modules() if isinstance(each, nn.BatchNorm2d))
    if torch.is_grad_enabled():
        is_foldable = backbone.training and not any(map(is_hooked, backbone.modules()))
    else:
        is_foldable = _has_kernels(dtype)
    if not is_foldable or any(norm.training for norm in norms):
        forget_folded(backbone)
        return backbone
    state: object
    make: Callable[..., nn.Module]
    if torch.is_grad_enabled():
        state, make = [id(each) for each in backbone.modules()], _FoldingConv
    else:
        state = dtype, [(each.data_ptr(), each._version) for each in _tensors(backbone)]
        make = partial(_FoldedConv, dtype=dtype)
    if _folded.get(backbone, [None])[0] != state:
        _folded[backbone] = state, _fold(backbone, make)
    return _folded[backbone][1]


def forget_folded(backbone: nn.Module) -> None:
    """For when it may have trained: a fused optimiser's step leaves no mark on the weights."""
    _folded.pop(backbone, None)


def _has_kernels(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or platform.machine() not in ("x86_64", "AMD64"):
        return False
    is_bf16 = dtype == torch.bfloat16
    return dtype == torch.float32 or (is_bf16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _tensors(backbone: nn.Module) -> Iterator[Tensor]:
    return itertools.chain(backbone.parameters(), backbone.buffers())


def _fold(backbone: nn.Module, make: Callable[..., nn.Module]) -> nn.Module:
    """In these networks, a BatchNorm that is declared after a convolution takes its output."""
    folded = copy.deepcopy(backbone, {id(each): each for each in _tensors(backbone)})  # Shared.
    if not torch.is_grad_enabled():
        folded.eval()
    for parent, twin in list(zip(backbone.modules(), folded.modules(), strict=True)):
        for (first, conv), (second, norm) in itertools.pairwise(parent.named_children()):
            if type(conv) in (nn.Conv2d, Conv2dSame) and isinstance(norm, BatchNormAct2d):
                is_silu = isinstance(norm.act, nn.SiLU)
                setattr(twin, first, make(conv, norm, is_silu))
                setattr(twin, second, nn.Identity() if is_silu else norm.act)
    return folded
