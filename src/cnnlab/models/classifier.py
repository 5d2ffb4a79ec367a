"""The LightningModule around every network."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.models.optimizers import build_optimizer
from cnnlab.models.plain import FORMAT_VERSION, PlainClassifier
from cnnlab.models.recipe import Recipe


class Classifier(PlainClassifier, LightningModule):
    """A `PlainClassifier` that trains by a recipe."""

    _taught: Tensor | None

    def __init__(
        self,
        network: str,
        classes: Sequence[str],
        image_shape: Sequence[int],
        *,
        recipe: Recipe | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, classes, image_shape, **settings)
        self.recipe = recipe or Recipe()
        self.scores: dict[str, float] = {}  # Of the last epoch, over all ranks.
        self.compiled: Callable[[Tensor], Tensor] | None = None
        self._sums: dict[str, Tensor] = {}
        self.register_buffer("_taught", None, persistent=False)

    def spare_classes(self, spared: Sequence[int]) -> None:
        """Leave these classes out of the training loss, which would otherwise unlearn them."""
        taught = [n for n in range(len(self.blueprint.classes)) if n not in spared]
        self._taught = torch.tensor(taught) if spared else None

    def on_train_epoch_start(self) -> None:
        self.scores = {}
        self.train()  # `fit` keeps the mode that a module came in.
        self._hold_frozen(self.thaw_epoch is None or self.current_epoch < self.thaw_epoch)
        is_fixed = self.recipe.fixed_statistics and self.blueprint.network == "pretrained"
        if is_fixed or self._taught is not None:
            # The head was fitted to the features that these statistics give.
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d) or (
                    not is_fixed and isinstance(layer, nn.BatchNorm1d)
                ):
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
        self._tally("train", logits.detach(), batch)
        labels, smoothing = batch.labels, self.recipe.label_smoothing
        if self._taught is not None:
            logits, labels = logits[:, self._taught], torch.searchsorted(self._taught, labels)
        losses = functional.cross_entropy(
            logits, labels, reduction="none", label_smoothing=smoothing
        )
        if batch.kept is not None:
            others = labels.roll(1)
            other_losses = functional.cross_entropy(
                logits, others, reduction="none", label_smoothing=smoothing
            )
            losses = other_losses.lerp(losses, batch.kept)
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
