"""Any timm backbone, with its own input size and normalisation, under a new head."""

import math
import os
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.config.data import sides_of
from cnnlab.console import console
from cnnlab.errors import UserError, unknown
from cnnlab.models.layers import Head


def backbone_settings(name: str) -> Any:
    """timm's record of a backbone. Only its own list counts, so no name can load foreign code."""
    name = str(name)
    try:
        settings = (
            timm.get_pretrained_cfg(name) if ":" not in name and timm.is_model(name) else None
        )
    except RuntimeError:  # A known architecture with an unknown tag.
        settings = None
    if settings is None:
        similar = timm.list_pretrained(f"{name[:5]}*") or [
            "efficientnet_b0.ra_in1k",
            "resnet50.a1_in1k",
        ]
        raise unknown("model.name", name, similar)
    return settings


def _cached_weights(repository: str) -> str | None:
    names = ("model.safetensors", "pytorch_model.bin")
    found = (huggingface_hub.try_to_load_from_cache(repository, name) for name in names)
    return next((file for file in found if isinstance(file, str)), None)


def _check_hub_answers(repository: str | None) -> None:
    """Raise at once if the hub is out of reach: a download would keep retrying for a minute."""
    if repository:
        url = huggingface_hub.hf_hub_url(repository, "model.safetensors")
        try:
            huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except HfHubHTTPError as error:
            if error.response.status_code != 404:  # The weights may be under another name.
                raise


def _why_not_downloaded(error: BaseException) -> str:
    """The hub wraps a host's refusal in an error that speaks of the connection."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, HfHubHTTPError):
            answer = cause.response
            return f"({answer.url.host} answered HTTP {answer.status_code}). Give"
        cause = cause.__cause__
    return f"({type(error).__name__}). Connect to the network, give"


class Pretrained(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        class_count: int,
        name: str,
        size: int | list[int] | None = None,
    ) -> None:
        """Starts with random weights, and needs no network; `load_weights` brings the real ones."""
        super().__init__()
        settings = backbone_settings(name)
        self.name, native = name, (settings.input_size[1],) * 2
        self.size = native if size is None else sides_of("model.size", size, least=32)
        if settings.fixed_input_size and self.size != native:
            raise UserError(f"{name} takes only {native[0]}-pixel images, not {size}.")
        if isinstance(size, int) and not settings.fixed_input_size:
            # As many pixels as that square has, in the proportions of the images.
            stretch = math.sqrt(image_shape[0] / image_shape[1])
            self.size = (round(size * stretch), round(size / stretch))
        self.working_pixels = math.prod(self.size)
        self.backbone = timm.create_model(name, num_classes=0)
        width = getattr(self.backbone, "head_hidden_size", self.backbone.num_features)
        self.head = Head(width, class_count)  # type: ignore[arg-type]
        self.register_buffer("mean", torch.tensor(settings.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(settings.std).view(1, -1, 1, 1))

    def load_weights(self, file: str | None) -> None:
        if file is not None and not Path(file).is_file():
            raise UserError(f"model.weights: {file} is not a file.")
        repository = backbone_settings(self.name).hf_hub_id
        # Asking the hub about weights that are already here would cost a round trip every run.
        local = file or (_cached_weights(repository) if repository else None)
        try:
            if not local:
                console.print(f"Fetching the weights of {self.name}")
                _check_hub_answers(repository)
            overlay = {"file": os.fspath(local), "custom_load": False} if local else None
            self.backbone = timm.create_model(
                self.name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay
            )
        except Exception as error:  # The hub, safetensors and torch each raise their own kinds.
            if local:
                raise UserError(f"{local} does not hold weights for {self.name}.") from error
            raise UserError(
                f"The weights of {self.name} are not on this machine and could not be downloaded"
                f" {_why_not_downloaded(error)} a local file with"
                " model.weights=FILE, or train from scratch with model=speednet."
            ) from error
        self.to(memory_format=torch.channels_last)

    def embed(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.size:
            images = functional.interpolate(images, self.size, mode="bilinear")
        return self.backbone((images - self.mean) / self.std)  # Broadcasting turns grey into RGB.

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.embed(images))
