"""What a network may offer beyond `forward`, and what it gets for it."""

import inspect
from typing import Protocol, cast, runtime_checkable

from torch import Tensor, nn


class Backbone(Protocol):
    """A network whose `forward` is `head(embed(images))`.

    Its head starts from a ridge fit, and while all else is frozen, its features are cached.
    """

    head: nn.Linear

    def embed(self, images: Tensor) -> Tensor:
        """(N, C, H, W) preprocessed images to (N, head.in_features) features."""


@runtime_checkable
class Adaptive(Protocol):
    """A network that sets some of its first weights from the data."""

    def adapt(self, images: Tensor) -> None:
        """Called once before training from scratch, with a sample of preprocessed images."""


def as_backbone(network: object) -> Backbone | None:
    # Many networks have a layer called `embed`, which is no such method.
    embeds = inspect.ismethod(getattr(network, "embed", None))
    if embeds and isinstance(getattr(network, "head", None), nn.Linear):
        return cast(Backbone, network)
    return None
