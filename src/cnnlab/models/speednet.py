"""A network that learns in few epochs, from the ideas in Keller Jordan's airbench."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.errors import check_number
from cnnlab.models.fused import BatchNorm2d, Conv2d, FixedGELU, FusingSequential
from cnnlab.models.layers import Head, MaxPool


class Whitening(nn.Module):
    """A fixed convolution that decorrelates 2x2 patches. Each filter also comes negated."""

    filters: Tensor
    offsets: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("filters", torch.randn(8 * channels, channels, 2, 2))
        self.register_buffer("offsets", torch.zeros(8 * channels))

    def adapt(self, images: Tensor) -> None:
        patches = functional.unfold(images, 2).transpose(1, 2).flatten(0, 1)
        variances, directions = torch.linalg.eigh(patches.T.cov())
        filters = (directions / (variances.clamp(min=0) + 3e-5).sqrt()).T
        filters = torch.cat([filters, -filters])
        self.filters.copy_(filters.view(self.filters.shape))
        self.offsets.copy_(-filters @ patches.mean(0))

    def forward(self, images: Tensor) -> Tensor:
        return functional.conv2d(images, self.filters, self.offsets)


class ShiftOnlyNorm(BatchNorm2d):
    """BatchNorm with its scale fixed at 1, and statistics that keep up with a short run."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, momentum=0.4)
        del self.weight
        self.register_buffer("weight", torch.ones(channels))


class GlobalMax(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3)) / 9  # Small inputs keep the head's first steps gentle.


class SpeedNet(nn.Sequential):
    whiten: Whitening

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        class_count: int,
        width: int | Sequence[int] = 64,
        depth: int = 2,
    ) -> None:
        """`width` is a list with each group's filters, or the first of three that double."""
        widths: list[Any] = list(width) if isinstance(width, list | tuple) else [width]
        for filters in widths or [0]:
            check_number("model.width", filters, least=1, most=4096, whole=True)
        check_number("model.depth", depth, least=1, most=16, whole=True)
        if isinstance(width, int):
            widths = [width, 2 * width, 4 * width]
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            whiten=Whitening(image_shape[2]), act=FixedGELU()
        )
        before, side = 8 * image_shape[2], min(image_shape[:2]) - 1
        for number, filters in enumerate(widths, 1):
            group = layers[f"group{number}"] = FusingSequential()
            for position in range(1, depth + 1):
                conv = Conv2d(before, filters, 3, padding=1, bias=False)
                nn.init.dirac_(conv.weight[:before])  # Passing the input through trains sooner.
                group.add_module(f"conv{position}", conv)
                if position == 1 and side >= 6:
                    group.add_module("pool", MaxPool())
                    side //= 2
                group.add_module(f"norm{position}", ShiftOnlyNorm(filters))
                group.add_module(f"act{position}", nn.GELU())
                before = filters
        layers.update(pool=GlobalMax(), head=Head(before, class_count, bias=False))
        super().__init__(layers)

    def adapt(self, images: Tensor) -> None:
        self.whiten.adapt(images)
