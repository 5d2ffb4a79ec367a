"""The LightningModule around every network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.errors import UserError, check_flag
from cnnlab.models.catalog import build_network
from cnnlab.models.freezing import Freeze, layers_to_freeze
from cnnlab.models.optimizers import build_optimizer
from cnnlab.models.recipe import Recipe
from cnnlab.models.tutorial import imitate_keras

FORMAT_VERSION = 1


@dataclass
class Blueprint:
    """Plain data that rebuilds a classifier and its preprocessing. Checkpoints store it."""

    network: str
    classes: list[str]
    image_shape: list[int]  # height, width, channels
    options: dict[str, Any] = field(default_factory=dict)
    crop: int = 0
    standardize: bool = False
    symmetric: bool = False  # Pixels in [-1, 1] rather than [0, 1].
    keras: bool = False
    mirror: bool = False  # Whether a mirrored image is still of its class.
    tta: bool | str = False
    temperature: float = 1.0


class Classifier(LightningModule):
    """Takes (N, C, H, W) images in [0, 1] and gives logits. Unknown keywords go to the network."""

    def __init__(
        self,
        network: str,
        classes: Sequence[str],
        image_shape: Sequence[int],
        *,
        crop: int = 0,
        standardize: bool = False,
        symmetric: bool = False,
        keras: bool = False,
        mirror: bool = False,
        tta: bool | str = False,
        temperature: float = 1.0,
        recipe: Recipe | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        check_flag("model.symmetric", symmetric)
        check_flag("model.keras", keras)
        height, width, channels = image_shape
        self.blueprint = Blueprint(
            network, list(classes), [height, width, channels], options,
            crop, standardize, symmetric, keras, mirror, tta, temperature,
        )  # fmt: skip
        self.recipe = recipe or Recipe()
        self.network = build_network(
            network, (crop or height, crop or width, channels), len(classes), options
        )
        if keras:
            imitate_keras(self.network)
        self.network.to(memory_format=torch.channels_last)
        self.frozen: list[str] = []
        self.thaw_epoch: int | None = None
        self.scores: dict[str, float] = {}  # Of the last epoch, over all ranks.
        self.compiled: Callable[[Tensor], Tensor] | None = None
        self._sums: dict[str, Tensor] = {}

    @classmethod
    def from_blueprint(cls, blueprint: dict[str, Any], **changes: Any) -> Self:
        arguments = blueprint | changes
        return cls(**arguments.pop("options"), **arguments)

    @property
    def pixels_per_image(self) -> int:
        """As the network works on them, which for a backbone may be after enlarging."""
        height, width, _ = self.blueprint.image_shape
        return getattr(self.network, "working_pixels", height * width)

    def preprocess(self, images: Tensor) -> Tensor:
        crop, (height, width) = self.blueprint.crop, images.shape[2:]
        if crop and min(height, width) >= crop:
            top, left = (height - crop) // 2, (width - crop) // 2
            images = images[:, :, top : top + crop, left : left + crop]
        if self.blueprint.standardize:
            centred = images - images.mean((1, 2, 3), keepdim=True)
            floor = (
                images.shape[1] * images.shape[2] * images.shape[3]
            ) ** -0.5  # For flat images.
            images = centred / centred.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(
                min=floor
            )
        elif self.blueprint.symmetric:
            images = images * 2 - 1
        return images.contiguous(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == 2:  # Features that the frozen backbone gave earlier.
            return self.network.get_submodule("head")(inputs)
        return self.network(self.preprocess(inputs)).float()

    def freeze_layers(self, freeze: Freeze, thaw_epoch: int | None = None) -> None:
        self.frozen, self.thaw_epoch = layers_to_freeze(self.network, freeze), thaw_epoch
        if thaw_epoch is not None and not self.frozen:
            raise UserError("thaw_epoch is set, but nothing is frozen. Set freeze too.")
        if thaw_epoch is None:  # DDP must find the others trainable when it wraps the module.
            self._hold_frozen(True)

    def _hold_frozen(self, held: bool) -> None:
        for name in self.frozen:
            layer = self.network.get_submodule(name)
            layer.training = not held  # In eval mode, BatchNorm leaves its statistics alone.
            for weight in layer.parameters(recurse=False):
                weight.requires_grad_(not held)

    def on_train_epoch_start(self) -> None:
        self.scores = {}
        self.train()  # `fit` keeps the mode that a module came in.
        self._hold_frozen(self.thaw_epoch is None or self.current_epoch < self.thaw_epoch)
        if self.recipe.fixed_statistics and self.blueprint.network == "pretrained":
            # The head was fitted to the features that these statistics give.
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.training = False

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        trainer = self.trainer
        per_epoch = int(trainer.num_training_batches)
        epochs = trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else 1000
        step = self.current_epoch * per_epoch + batch_idx
        factor = self.recipe.lr_factor(step, epochs * per_epoch, self.current_epoch)
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = group["base_lr"] * factor
        self.scores["lr"] = self.recipe.lr * factor

    def training_step(self, batch: Any) -> Tensor:
        logits = (self.compiled or self.forward)(batch.inputs)
        smoothing = self.recipe.label_smoothing
        losses = functional.cross_entropy(
            logits, batch.labels, reduction="none", label_smoothing=smoothing
        )
        if batch.kept is not None:
            others = batch.labels.roll(1)
            other_losses = functional.cross_entropy(
                logits, others, reduction="none", label_smoothing=smoothing
            )
            losses = other_losses.lerp(losses, batch.kept)
        self._tally("train", logits.detach(), batch)
        return (losses * batch.weights).sum()

    def validation_step(self, batch: Any) -> None:
        self._tally("val", self(batch.inputs), batch)

    def test_step(self, batch: Any) -> None:
        self._tally("test", self(batch.inputs), batch)

    def on_train_epoch_end(self) -> None:
        self._close_tally("train")

    def on_validation_epoch_end(self) -> None:
        self._close_tally("val")

    def on_test_epoch_end(self) -> None:
        self._close_tally("test")

    def _tally(self, side: str, logits: Tensor, batch: Any) -> None:
        """Sum the plain loss and the hits on the device: reading them would stall a GPU."""
        hits = logits.argmax(1) == batch.labels
        losses = functional.cross_entropy(logits, batch.labels, reduction="none")
        sums = (torch.stack([losses, hits, torch.ones_like(losses)]) * (batch.weights > 0)).sum(1)
        self._sums[side] = self._sums.get(side, 0) + sums

    def _close_tally(self, side: str) -> None:
        """Turn a side's sums into means over its images."""
        if side in self._sums:
            loss, hits, count = self.trainer.strategy.reduce(
                self._sums.pop(side), reduce_op="sum"
            ).tolist()
            self.scores |= {f"{side}_loss": loss / count, f"{side}_accuracy": hits / count}
            self.log_dict({k: v for k, v in self.scores.items() if k.startswith(side)})

    def configure_optimizers(self) -> torch.optim.Optimizer:
        dtype = torch.bfloat16 if self.trainer.precision.startswith("bf16") else torch.float32
        return build_optimizer(self.network, self.recipe, dtype)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        own = {"format": FORMAT_VERSION, "blueprint": dict(vars(self.blueprint))}
        checkpoint["cnnlab"] = checkpoint.get("cnnlab", {}) | own
