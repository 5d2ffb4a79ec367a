"""Layers that do what PyTorch's do, faster on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Cuts its mask from random bytes: on a CPU, `bernoulli_` is a fifth of a training step."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = self.p * 256
        if not self.training or input.device.type != "cpu" or dropped % 1 or not 0 < self.p < 1:
            return super().forward(input)
        seed = int(torch.randint(2**62, ()))  # NumPy's generator is three times as fast as torch's.
        words = torch.from_numpy(np.random.SFC64(seed).random_raw(input.numel() // 8 + 1))
        kept = words.view(torch.uint8).ge_(int(dropped)).to(input.dtype).mul_(1 / (1 - self.p))
        return input * kept.as_strided(input.shape, torch.empty_like(input).stride())


class Flatten(nn.Module):
    """Channels last, as in Keras and in memory: PyTorch's order costs a transpose each way."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


class Head(nn.Linear):
    """The last layer, always in fp32: half precision would leave a confidence two good digits."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
