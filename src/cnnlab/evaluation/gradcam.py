"""Grad-CAM: which parts of an image drove a network to its answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ToMaps = Callable[[Tensor], Tensor]  # From a layer's output to (N, C, H, W).


def grad_cam(network: nn.Module, images: Tensor, answers: Tensor) -> Tensor | None:
    """(N, H, W) maps in [0, 1], from the last layer whose output still has some extent.

    The maps of several backbones add up, each by how much it drove the answer.
    """
    committees = (each for each in network.modules() if hasattr(each, "working_pixels"))
    parts = getattr(next(committees, None), "members", [network])
    kept: dict[nn.Module, tuple[Tensor, ToMaps]] = {}

    def keep(part: nn.Module, to_maps: ToMaps, *called: object) -> Tensor | None:
        if isinstance(output := called[-1], Tensor) and _has_extent(to_maps(output)):
            kept[part] = output.detach().requires_grad_(), to_maps  # Cuts the graph before it.
            return kept[part][0].clone()
        return None

    hooks = []
    for part in parts:
        layers, to_maps = _layers_with_maps(part)
        hooks += [layer.register_forward_hook(partial(keep, part, to_maps)) for layer in layers]
    try:
        with torch.enable_grad():
            logits = network(images)
            chosen = (logits - logits.mean(1, keepdim=True)).gather(1, answers[:, None]).sum()
    finally:
        for hook in hooks:
            hook.remove()
    outputs, heats = [output for output, _ in kept.values()], []
    slopes = torch.autograd.grad(chosen, outputs, allow_unused=True) if kept else []
    for (output, to_maps), slope in zip(kept.values(), slopes, strict=True):
        if slope is not None:
            weights = to_maps(slope).sum((2, 3), keepdim=True)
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
