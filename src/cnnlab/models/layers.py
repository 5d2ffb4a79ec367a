"""Layers that do what PyTorch's do, faster on a CPU."""

import torch
from torch import Tensor, nn

Shape = tuple[int, int, int]  # Height, width and channels.


def is_eager_on_cpu(inputs: Tensor) -> bool:
    """Compilers and exporters do better with PyTorch's own operators."""
    return inputs.is_cpu and not torch.compiler.is_compiling()


class Dropout(nn.Dropout):
    """Cuts its mask from random bytes: on a CPU, `bernoulli_` is a fifth of a training step."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = self.p * 256
        if not (self.training and is_eager_on_cpu(input) and 0 < self.p < 1) or dropped % 1:
            return super().forward(input)
        words = torch.empty(input.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = words.view(torch.uint8).ge_(int(dropped)).to(input.dtype).mul_(1 / (1 - self.p))
        return input * kept.as_strided(input.shape, torch.empty_like(input).stride())


class MaxPool(nn.MaxPool2d):
    """Over 2x2 pixels. PyTorch's also finds the winners' indices, which only a gradient needs."""

    def __init__(self) -> None:
        super().__init__(2)

    def forward(self, input: Tensor) -> Tensor:
        if input.requires_grad or not is_eager_on_cpu(input):
            return super().forward(input)
        rows = torch.maximum(input[:, :, :-1:2], input[:, :, 1::2])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


class Head(nn.Linear):
    """The last layer, always in fp32: half precision would leave a confidence two good digits."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
