"""What a user might write, for tests to name by `_target_`."""

import warnings
from typing import TYPE_CHECKING

import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from torch import nn

from cnnlab.models.classifier import Classifier

if TYPE_CHECKING:
    from cnnlab.models.layers import Shape

calls = []


class Small(nn.Sequential):
    def __init__(self, image_shape, class_count, width=8):
        height, side, channels = image_shape
        flat = height * side * channels
        super().__init__(nn.Flatten(), nn.Linear(flat, width), nn.Linear(width, class_count))


class OwnBackbone(nn.Module):
    scale = 1

    def __init__(self, image_shape: Shape, class_count):
        super().__init__()
        self.backbone = nn.Conv2d(image_shape[2], 16, 3)
        self.head = nn.Linear(16, class_count)

    def embed(self, images):
        calls.append(len(images))
        return self.scale * self.backbone(images).mean((2, 3))

    def forward(self, images):
        return self.head(self.embed(images))


class PatchEmbedding(nn.Module):
    """Its `embed` is a layer, as in many transformers, and gives no features."""

    def __init__(self, image_shape, class_count):
        super().__init__()
        self.embed = nn.Conv2d(image_shape[2], 4, 2)
        self.head = nn.Linear(4, class_count)

    def forward(self, images):
        return self.head(self.embed(images).mean((2, 3)))


class MeanHinge(nn.Module):
    """It gives one number for the batch, and has a buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("margin", torch.tensor(1.0))

    def forward(self, logits, labels):
        calls.append("hinge")
        return self.margin * nn.functional.multi_margin_loss(logits, labels)


class Witness(Callback):
    def __init__(self):
        self.matrices, self.tested, self.rates = [], 0, []

    def on_train_batch_start(self, trainer, module, *_):
        self.rates.append(trainer.optimizers[0].param_groups[-1]["lr"])

    def on_validation_end(self, trainer, module):
        self.matrices.append(module.confusion_matrix)
        trainer.logger.log_metrics({"own": 1.0}, step=trainer.current_epoch)

    def on_test_batch_end(self, trainer, module, outputs, batch, *_):
        self.tested += len(batch.labels)

    def on_test_end(self, trainer, module):
        self.accuracy = trainer.callback_metrics["test_accuracy"].item()


class LogsAnInteger(Callback):
    def on_train_epoch_end(self, trainer, module):
        module.log("my_count", torch.tensor(3))
        warnings.warn("from my own callback", stacklevel=1)


class Memory(Logger):
    name, version = "memory", 0

    def __init__(self):
        super().__init__()
        self.settings, self.scalars, self.images = {}, [], []

    def log_hyperparams(self, params):
        self.settings |= params

    def log_metrics(self, metrics, step):
        self.scalars += [(name, step, value) for name, value in metrics.items()]

    def log_image(self, key, images, step):
        self.images.append(key)


class Tutorial(Classifier):
    """A subclass as Lightning's tutorials would have it."""

    def __init__(self, *args, boost=1.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.save_hyperparameters()
        self.gain = nn.Parameter(torch.tensor(boost))

    def training_step(self, batch, batch_idx):
        images, labels = batch
        loss = nn.functional.cross_entropy(self.gain * self(images), labels)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        super().validation_step(batch, batch_idx)


class OwnOptimizer(Classifier):
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


class Inverted(Classifier):
    def forward(self, images):
        return super().forward(1 - images)
