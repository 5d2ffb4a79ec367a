"""A network with its preprocessing. Predicting needs no more, so it never waits for Lightning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from cnnlab.errors import UserError, check_flag
from cnnlab.models.catalog import build_network
from cnnlab.models.freezing import Freeze, layers_to_freeze
from cnnlab.models.tutorial import imitate_keras

FORMAT_VERSION = 2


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
    # How a file becomes pixels; see `data.rendering.Rendering`.
    fit: str = "squash"
    intensity_range: list[float] | None = None
    decoder: int = 2


class PlainClassifier(nn.Module):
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
        fit: str = "squash",
        intensity_range: list[float] | None = None,
        decoder: int = 2,
        **options: Any,
    ) -> None:
        super().__init__()
        check_flag("model.symmetric", symmetric)
        check_flag("model.keras", keras)
        height, width, channels = image_shape
        self.blueprint = Blueprint(
            network, list(classes), [height, width, channels], options,
            crop, standardize, symmetric, keras, mirror, tta, temperature,
            fit, intensity_range, decoder,
        )  # fmt: skip
        self.network = build_network(
            network, (crop or height, crop or width, channels), len(classes), options
        )
        if keras:
            imitate_keras(self.network)
        self.network.to(memory_format=torch.channels_last)
        self.frozen: list[str] = []
        self.thaw_epoch: int | None = None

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
