"""Grad-CAM: which parts of an image drove a network to its answer."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ToMaps = Callable[[Tensor], Tensor]  # From a layer's output to (N, C, H, W).


class GradCam:
    """Maps from the last layer whose output still has some extent.

    The maps of several backbones add up, each by how much it drove the answer. The weights must
    need no gradient: then the backward pass goes only through what follows that layer.
    """

    def __init__(self, network: nn.Module) -> None:
        committees = (each for each in network.modules() if hasattr(each, "working_pixels"))
        parts = getattr(next(committees, None), "members", [network])
        self.network = network
        self._layers = {part: _layers_with_maps(part) for part in parts}

    def __call__(self, images: Tensor, answers: Tensor) -> Tensor | None:
        """(N, H, W) maps in [0, 1], or None for a network that has no such layer."""
        kept: dict[nn.Module, tuple[nn.Module, Tensor, ToMaps]] = {}

        def keep(part: nn.Module, to_maps: ToMaps, layer: nn.Module, _: Any, output: Any) -> Any:
            if isinstance(output, Tensor) and _has_extent(to_maps(output)):
                kept[part] = layer, output.detach().requires_grad_(), to_maps  # Cuts the graph.
                return kept[part][1].clone()
            return None

        with ExitStack() as hooks, torch.enable_grad():
            for part, (layers, to_maps) in self._layers.items():
                for layer in layers:
                    hooks.enter_context(layer.register_forward_hook(partial(keep, part, to_maps)))
            logits = self.network(images)
            chosen = (logits - logits.mean(1, keepdim=True)).gather(1, answers[:, None]).sum()
        # Only a pass tells which layer is last. Watching just that one spares a copy of each map.
        self._layers = {part: ([layer], to_maps) for part, (layer, _, to_maps) in kept.items()}
        outputs, heats = [output for _, output, _ in kept.values()], []
        slopes = torch.autograd.grad(chosen, outputs, allow_unused=True) if kept else []
        for (_, output, to_maps), slope in zip(kept.values(), slopes, strict=True):
            if slope is not None:
                weights = to_maps(slope).float().sum((2, 3), keepdim=True)
                heat = (weights * to_maps(output.detach())).sum(1, keepdim=True).relu()
                heats.append(functional.interpolate(heat, images.shape[2:], mode="bilinear")[:, 0])
        if not heats:
            return None
        heat = torch.stack(heats).sum(0)
        return heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-12)


def _has_extent(maps: Tensor) -> bool:
    return maps.ndim == 4 and maps.shape[1] > 3 and min(maps.shape[2:]) >= 3


def _layers_with_maps(network: nn.Module) -> tuple[list[nn.Module], ToMaps]:
    """In timm's transformers, most outputs with four dimensions are attention, and no maps."""
    module: Any
    for module in network.modules():
        if getattr(module, "output_fmt", None) == "NHWC" and hasattr(module, "feature_info"):
            stages = [module.get_submodule(stage["module"]) for stage in module.feature_info]
            return stages, lambda output: output.permute(0, 3, 1, 2)
        grid = getattr(getattr(module, "patch_embed", None), "grid_size", None)
        if grid and hasattr(module, "blocks"):
            # Only the class token leaves the last block, so the patches are taken as they enter it.
            last = module.blocks[-1]
            return [getattr(last, "norm1", last)], _patches_on(*grid)
    return list(network.modules()), lambda output: output


def _patches_on(height: int, width: int) -> ToMaps:
    def to_maps(tokens: Tensor) -> Tensor:
        if tokens.ndim != 3 or tokens.shape[1] < height * width:
            return tokens.flatten()
        return tokens[:, -height * width :].transpose(1, 2).unflatten(2, (height, width))

    return to_maps
