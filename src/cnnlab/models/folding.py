"""An EfficientNet for answering on a CPU, with BatchNorm and SiLU inside each convolution.

That saves two passes over every map: a fifth of the time in bf16, and an eighth in fp32.
"""

import copy
import itertools
import platform
from typing import Any
from weakref import WeakKeyDictionary

import torch
from timm.layers import BatchNormAct2d, Conv2dSame, pad_same
from timm.models import EfficientNet
from torch import Tensor, nn

from cnnlab.models.layers import is_eager_on_cpu

# Kept outside the modules, since oneDNN's packed weights can be neither copied nor saved.
_folded: WeakKeyDictionary[nn.Module, tuple[object, nn.Module]] = WeakKeyDictionary()


class _FoldedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.conv, self.activation, self.dtype = conv, activation, dtype
        self.packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        conv: Any = self.conv
        if isinstance(conv, Conv2dSame):
            input = pad_same(input, self.conv.kernel_size, self.conv.stride, self.conv.dilation)  # type: ignore[arg-type]
        layout = (conv.padding, conv.stride, conv.dilation, conv.groups)
        if self.packed is None:
            weight = conv.weight.to(self.dtype)
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *layout, input.shape)
        # The bias stays in fp32: it cancels large sums, and in bf16 would double the error.
        return torch.ops.mkldnn._convolution_pointwise(
            input.to(self.dtype), self.packed, conv.bias, *layout, self.activation, [], ""
        )


def quickest_form(backbone: nn.Module, images: Tensor) -> nn.Module:
    """The backbone itself, or where only its answer is wanted, a folded copy of it as it is now."""
    if not (isinstance(backbone, EfficientNet) and is_eager_on_cpu(images)):
        return backbone
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else images.dtype
    norms = (each for each in backbone.modules() if isinstance(each, nn.BatchNorm2d))
    if torch.is_grad_enabled() or any(norm.training for norm in norms) or not _has_kernels(dtype):
        forget_folded(backbone)
        return backbone
    tensors = itertools.chain(backbone.parameters(), backbone.buffers())
    state = dtype, [(each.data_ptr(), each._version) for each in tensors]
    if _folded.get(backbone, [None])[0] != state:
        _folded[backbone] = state, _fold(backbone, dtype)
    return _folded[backbone][1]


def forget_folded(backbone: nn.Module) -> None:
    """For when it may have trained: a fused optimiser's step leaves no mark on the weights."""
    _folded.pop(backbone, None)


def _has_kernels(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or platform.machine() not in ("x86_64", "AMD64"):
        return False
    is_bf16 = dtype == torch.bfloat16
    return dtype == torch.float32 or (is_bf16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _fold(backbone: nn.Module, dtype: torch.dtype) -> nn.Module:
    """In these networks, a BatchNorm that is declared after a convolution takes its output."""
    folded = copy.deepcopy(backbone).eval().requires_grad_(False)
    for parent in list(folded.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if type(conv) in (nn.Conv2d, Conv2dSame) and isinstance(norm, BatchNormAct2d):
                is_silu = isinstance(norm.act, nn.SiLU)
                fused = nn.utils.fuse_conv_bn_eval(conv, norm)  # type: ignore[type-var]
                setattr(parent, first, _FoldedConv(fused, "swish" if is_silu else "none", dtype))  # type: ignore[arg-type]
                setattr(parent, second, nn.Identity() if is_silu else norm.act)
    return folded
