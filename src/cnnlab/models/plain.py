"""A network with its preprocessing. Predicting needs no more, so it never waits for Lightning."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.batch import Batch
from cnnlab.config.model import ModelSettings
from cnnlab.config.trust import refuse_foreign_code
from cnnlab.errors import UserError
from cnnlab.models.catalog import build_network
from cnnlab.models.freezing import Freeze, layers_to_freeze
from cnnlab.models.protocols import as_backbone
from cnnlab.models.strangeness import watching
from cnnlab.models.tutorial import imitate_keras
from cnnlab.runs.blueprint import Blueprint
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.tasks.naming import task_of
from cnnlab.tasks.task import Task


class Predictions(NamedTuple):
    """(N, classes) calibrated log-probabilities."""

    plain: Tensor  # From each image as it is.
    final: Tensor  # With test-time augmentation, if the model has any.

    def of(self, which: Any) -> Predictions:
        return Predictions(self.plain[which], self.final[which])


class PlainClassifier(nn.Module):
    """Takes (N, C, H, W) images in [0, 1] and gives logits.

    Keywords that are fields of `Blueprint` set those, and the others go to the network.
    """

    def __init__(
        self, network: str, classes: Sequence[str], image_shape: Sequence[int], **settings: Any
    ) -> None:
        super().__init__()
        own = {
            each.name: settings.pop(each.name)
            for each in fields(Blueprint)
            if each.name in settings
        }
        ModelSettings.check_values(own)
        self.blueprint = Blueprint(network, list(classes), list(image_shape), settings, **own)
        (height, width, channels), crop = image_shape, self.blueprint.crop
        self.network = build_network(
            network, (crop or height, crop or width, channels), len(classes), settings
        )
        if self.blueprint.keras:
            imitate_keras(self.network)
        self.network.to(memory_format=torch.channels_last)
        self.frozen: list[str] = []
        self.thaw_epoch: int | None = None

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, trust: Collection[str] = (), **changes: Any
    ) -> Self:
        """The trained classifier. Code that is not shipped loads only if `trust` names it."""
        arguments = vars(checkpoint.blueprint) | changes
        network, options = arguments["network"], arguments.pop("options")
        refuse_foreign_code({"model": options | {"network": network}}, trust, checkpoint.path)
        with torch.random.fork_rng(devices=[]):
            classifier = cls(**options, **arguments)
        state = checkpoint.content["state_dict"].items()
        try:
            classifier.network.load_state_dict(
                {key.removeprefix("network."): v for key, v in state if key.startswith("network.")}
            )
        except RuntimeError as error:
            raise UserError(
                f"The weights in {checkpoint.path} do not fit the network {network}."
            ) from error
        # A subclass or a loss may have state of its own, which a plain classifier does without.
        rest = {key: value for key, value in state if not key.startswith("network.")}
        classifier.load_state_dict(rest, strict=False)
        return classifier.eval()

    @property
    def task(self) -> Task:
        return task_of(self.blueprint)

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
            floor = (images.shape[1] * images.shape[2] * images.shape[3]) ** -0.5  # If it is flat.
            deviation = centred.square().mean((1, 2, 3), keepdim=True).sqrt()
            images = centred / deviation.clamp(min=floor)
        elif self.blueprint.symmetric:
            images = images * 2 - 1
        return images.contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.preprocess(images)).float()

    def embed(self, images: Tensor) -> Tensor:
        """(N, width) features: what the head, the last layer with weights, takes."""
        if backbone := as_backbone(self.network):
            return backbone.embed(self.preprocess(images))
        with watching(self.network) as seen:
            self(images)
        return seen().features

    def logits_of(self, batch: Batch) -> Tensor:
        if batch.is_features:
            return self.network.get_submodule("head")(batch.inputs).float()
        return self(batch.inputs)

    def predict(self, images: Tensor) -> Predictions:
        blueprint, views = self.blueprint, [images]
        if blueprint.tta == "full" or (blueprint.tta and not blueprint.mirror):
            padded = functional.pad(images, (1, 1, 1, 1), "replicate")
            views += [padded[:, :, :-2, :-2], padded[:, :, 2:, 2:]]
        if blueprint.tta and blueprint.mirror:
            views += [view.flip(3) for view in views]
        logits = [self(view) for view in views[::-1]][::-1]  # `watching` sees the last pass.
        return self._calibrated(logits[0], torch.stack(logits, 1).mean(1))

    def predict_batch(self, batch: Batch) -> Predictions:
        """Cached features have only the one view."""
        if batch.is_features:
            logits = self.logits_of(batch)
            return self._calibrated(logits, logits)
        return self.predict(batch.inputs)

    def _calibrated(self, plain: Tensor, final: Tensor) -> Predictions:
        temperature = self.blueprint.temperature
        return Predictions(*(self.task.log_probs(each / temperature) for each in (plain, final)))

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
