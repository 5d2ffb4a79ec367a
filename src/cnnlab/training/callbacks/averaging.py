"""A moving average of the weights, which validation and checkpoints then use."""

from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from torch import nn


class MovingAverage(WeightAveraging):
    """Counts steps on the host: PyTorch's `AveragedModel` waits for a GPU to read its count."""

    def __init__(self, decay: float, device: torch.device) -> None:
        super().__init__(device)
        self._decay = decay

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        if self._average_model and trainer.global_step > self._latest_update_step:
            blend(self._average_model.module, pl_module, self._decay, trainer.global_step)
            self._latest_update_step = trainer.global_step


@torch.no_grad()
def blend(average: nn.Module, current: nn.Module, decay: float, step: int) -> None:
    """Move the average towards the current weights and buffers."""
    # It begins with a short memory, or a brief run would stay near its random start.
    share = 1 if step == 1 else 1 - min(decay, step / (9 + step))
    averages, weights = [], []
    for kept, now in zip(_tensors(average), _tensors(current), strict=True):
        if kept.is_floating_point():
            averages.append(kept)
            weights.append(now)
        else:  # A count.
            kept.copy_(now)
    torch._foreach_lerp_(averages, weights, share)


def _tensors(module: nn.Module) -> list[torch.Tensor]:
    return [*module.parameters(), *module.buffers()]
