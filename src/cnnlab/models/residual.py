"""ResNets and DenseNet for small images, from torchvision's and timm's blocks."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cnnlab.models.fused import speed_up
from cnnlab.models.layers import Head, Shape


def resnet20(image_shape: Shape, class_count: int) -> nn.Module:
    return _resnet(image_shape, class_count, widths=(16, 32, 64), blocks=3)


def se_resnet20(image_shape: Shape, class_count: int) -> nn.Module:
    """With squeeze-and-excitation attention in every block."""
    return _resnet(image_shape, class_count, widths=(16, 32, 64), blocks=3, attention="se")


def resnet18(image_shape: Shape, class_count: int) -> nn.Module:
    """With a 3x3 stem and no first pooling, which would throw away most of a small image."""
    return _resnet(image_shape, class_count, widths=(64, 128, 256, 512), blocks=2)


def densenet(image_shape: Shape, class_count: int) -> nn.Module:
    """DenseNet-BC with 100 layers and a growth rate of 12."""
    from torchvision.models import DenseNet  # Most of a second, which the others need not pay.

    whole = DenseNet(growth_rate=12, block_config=(16, 16, 16), num_init_features=24)
    stem_names = {"conv0", "norm0", "relu0", "pool0"}
    layers = {
        name: _DenseBlock(dict(layer.items())) if isinstance(layer, nn.ModuleDict) else layer
        for name, layer in whole.features.named_children()
        if name not in stem_names
    }
    stem = nn.Conv2d(image_shape[2], 24, 3, padding=1, bias=False)
    return _with_head(
        {"stem": stem, **layers, "relu": nn.ReLU()}, whole.classifier.in_features, class_count
    )


class _DenseBlock(nn.ModuleDict):
    """Grows one tensor. torchvision's keeps a list, and adds up its gradients piece by piece."""

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self.values():
            maps = torch.cat([maps, layer(maps)], 1)
        return maps


def _resnet(
    image_shape: Shape,
    class_count: int,
    widths: Sequence[int],
    blocks: int,
    attention: str | None = None,
) -> nn.Module:
    from timm.layers import get_attn
    from timm.models.resnet import BasicBlock, downsample_conv

    before = widths[0]
    stem = nn.Conv2d(image_shape[2], before, 3, padding=1, bias=False)
    layers: dict[str, nn.Module] = {
        "stem": nn.Sequential(stem, nn.BatchNorm2d(before), nn.ReLU(True))
    }
    for number, width in enumerate(widths, 1):
        stage = nn.Sequential()
        for _ in range(blocks):
            stride = 1 if width == before else 2
            shortcut = downsample_conv(before, width, 1, stride) if stride > 1 else None
            stage.append(
                BasicBlock(before, width, stride, shortcut, attn_layer=get_attn(attention))
            )
            before = width
        layers[f"stage{number}"] = stage
    return _with_head(layers, before, class_count)


def _with_head(layers: dict[str, nn.Module], width: int, class_count: int) -> nn.Module:
    top = {
        "pool": nn.AdaptiveAvgPool2d(1),
        "flatten": nn.Flatten(),
        "head": Head(width, class_count),
    }
    return speed_up(nn.Sequential(OrderedDict(layers | top)))
