"""timm's backbones and their weights: on this machine, in a user's file, or from the hub."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError
from torch import nn

from cnnlab.console import console
from cnnlab.errors import UserError, unknown

_DOWNLOAD = "import sys, huggingface_hub as h; h.hf_hub_download(sys.argv[1], 'model.safetensors')"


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


def with_weights(name: str, file: str | None, **arguments: Any) -> nn.Module:
    """The backbone with the weights in `file`, or else with its published ones."""
    if file is not None and not Path(file).is_file():
        raise UserError(f"model.weights: {file} is not a file.")
    # Asking the hub about weights that are already here would cost a round trip every run.
    local = file or cached_weights(name)
    try:
        if not local:
            console.print(f"Fetching the weights of {name} ({licence_of(name)})")
            _check_hub_answers(backbone_settings(name).hf_hub_id)
        overlay = {"file": os.fspath(local), "custom_load": False} if local else None
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **arguments)
    except Exception as error:  # The hub, safetensors and torch each raise their own kinds.
        if local:
            raise UserError(f"{local} does not hold weights for {name}.") from error
        raise UserError(
            f"The weights of {name} are not on this machine and could not be downloaded"
            f" {_why_not_downloaded(error)} a local file with"
            " model.weights=FILE, or train from scratch with model=speednet."
        ) from error


def licence_of(name: str) -> str:
    return backbone_settings(name).license or "licence unknown"


def fetch_within(name: str, seconds: float) -> bool:
    """Whether the weights are here by then. Only a process of its own can be stopped on time."""
    repository = backbone_settings(name).hf_hub_id
    if repository and not cached_weights(name):
        with suppress(Exception):  # Whatever keeps them away, the caller does without.
            _check_hub_answers(repository)
            console.print(f"Fetching the weights of {name} ({licence_of(name)})")
            command = [sys.executable, "-c", _DOWNLOAD, repository]
            subprocess.run(command, capture_output=True, timeout=seconds)
    return cached_weights(name) is not None


def cached_weights(name: str) -> str | None:
    if not (repository := backbone_settings(name).hf_hub_id):
        return None
    names = ("model.safetensors", "pytorch_model.bin")
    found = (huggingface_hub.try_to_load_from_cache(repository, file) for file in names)
    return next((file for file in found if isinstance(file, str)), None)


def _check_hub_answers(repository: str | None) -> None:
    """Raise at once if the hub is out of reach: a download would keep retrying for a minute."""
    if repository:
        url = huggingface_hub.hf_hub_url(repository, "model.safetensors")
        seconds = min(constants.HF_HUB_ETAG_TIMEOUT, 3600)  # One of years overflows the client's.
        try:
            huggingface_hub.get_hf_file_metadata(url, timeout=seconds)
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
