"""How unlike its training photos a photo is: the distance to the nearest of some of them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from cnnlab.models.freezing import weighted_layers
from cnnlab.models.kernel_head import FeatureBlock, KernelHead
from cnnlab.models.protocols import as_backbone
from cnnlab.runs.record import Familiar

_EARLY_LAYERS = 3
_MOST_FEATURES = 2048  # Of a network from scratch, whose head may take a whole map.
_LOGITS, _HEAD = 0, 1  # Places among the layers that are watched.


class Seen(NamedTuple):
    """What a network made of some images on its way to the answer."""

    features: Tensor  # (N, width): what its head took.
    maps: list[Tensor] | None  # What its first convolutions took; None for a backbone.

    def parts(self) -> list[Tensor]:
        """The features of a network from scratch tell its classes apart, and little else.

        The statistics of its early maps add colour and texture. Their roots set a plain photo as
        far from the usual as a busy one.
        """
        if self.maps is None:
            return [self.features.float()]
        parts = [self.features[:, :: self.features.shape[1] // _MOST_FEATURES + 1].float()]
        for each in map(Tensor.float, self.maps):
            mean = each.mean((2, 3), keepdim=True)
            both = [mean.flatten(1).abs(), (each - mean).square().mean((2, 3)).sqrt()]
            parts.append((torch.cat(both, 1) + 1e-4).sqrt())
        return parts


@contextmanager
def watching(network: nn.Module) -> Iterator[Callable[[], Seen]]:
    """Yields a function that gives what the network saw in its last pass.

    A user's network may leave a layer out, or call it on patches. The logits then stand in for the
    features.
    """
    backbone, layers = as_backbone(network), list(weighted_layers(network).values())
    head = backbone.head if backbone else layers[-1]
    early = [] if backbone else [each for each in layers[:-1] if isinstance(each, nn.Conv2d)]
    taken: dict[int, tuple[Tensor, ...]] = {}

    def take(place: int, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        taken[place] = (output,) if place == _LOGITS else inputs[:1]

    def seen() -> Seen:
        (logits,) = taken[_LOGITS]
        own = {n: t for n in sorted(taken) for t in taken[n] if t.shape[0] == logits.shape[0]}
        maps = None if backbone else [each for place, each in own.items() if place > _HEAD]
        return Seen(own.get(_HEAD, logits).flatten(1), maps)

    with ExitStack() as hooks:
        for place, layer in enumerate([network, head, *early[:_EARLY_LAYERS]]):
            hooks.enter_context(layer.register_forward_hook(partial(take, place)))
        yield seen


class Strangeness(nn.Module):
    """Gives about 5% of the user's own held-out photos more than 1."""

    weights: Tensor

    def __init__(self, familiar: Familiar) -> None:
        super().__init__()
        self.register_buffer("weights", familiar["weights"])
        self.references: KernelHead | None = None
        if stored := familiar["references"]:
            self.references = KernelHead([FeatureBlock(len(stored["centre"]), 1)], 1)
            self.references.load_state_dict(stored)

    def forward(self, seen: Seen, network: nn.Module) -> Tensor:
        references = self.references or cast(KernelHead, network.head)
        with torch.autocast(self.weights.device.type, enabled=False):
            distances = references.distances(torch.cat(seen.parts(), 1))
            return (distances * self.weights).amin(1).clamp(min=0).sqrt()
