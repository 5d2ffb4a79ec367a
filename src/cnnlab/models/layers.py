"""Layers that do what PyTorch's do, faster on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Cuts its mask from random bytes: on a CPU, `bernoulli_` is a fifth of a training step."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = self.p * 256
        if not self.training or input.device.type != "cpu" or dropped % 1 or not 0 < self.p < 1:
            return super().forward(input)
        words = torch.empty(input.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = words.view(torch.uint8).ge_(int(dropped)).to(input.dtype).mul_(1 / (1 - self.p))
        return input * kept.as_strided(input.shape, torch.empty_like(input).stride())


class Head(nn.Linear):
    """The last layer, always in fp32: half precision would leave a confidence two good digits."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
