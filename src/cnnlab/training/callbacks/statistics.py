"""BatchNorm statistics that keep up with a run's first steps."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import nn

_NORMS = nn.BatchNorm1d | nn.BatchNorm2d | nn.SyncBatchNorm


class QuickStatistics(Callback):
    """Begins with a short memory, or a brief run would be scored with statistics from its start."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        norms = (layer for layer in pl_module.modules() if isinstance(layer, _NORMS))
        self._own_momenta = {layer: layer.momentum for layer in norms if layer.momentum}

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        least = 9 / (9 + trainer.global_step)
        for layer, own in self._own_momenta.items():
            if layer.momentum is not None:  # Weight averaging measures them anew without one.
                layer.momentum = max(own, least)
