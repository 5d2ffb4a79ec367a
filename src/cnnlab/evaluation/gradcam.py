"""Grad-CAM: which parts of an image drove a network to its answer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ToMaps = Callable[[Tensor], Tensor]  # From a layer's output to (N, C, H, W).


def grad_cam(network: nn.Module, images: Tensor, answers: Tensor) -> Tensor | None:
    """(N, H, W) maps in [0, 1], from the last layer whose output still has some extent."""
    layers, to_maps = _layers_with_maps(network)
    kept: list[Tensor] = []

    def keep(layer: nn.Module, inputs: object, output: object) -> Tensor | None:
        if isinstance(output, Tensor) and _has_extent(to_maps(output)):
            kept[:] = [output.detach().requires_grad_()]  # Also cuts the graph before this layer.
            return kept[0].clone()
        return None

    hooks = [layer.register_forward_hook(keep) for layer in layers]
    try:
        with torch.enable_grad():
            logits = network(images)
            chosen = (logits - logits.mean(1, keepdim=True)).gather(1, answers[:, None]).sum()
    finally:
        for hook in hooks:
            hook.remove()
    if not kept or (slopes := torch.autograd.grad(chosen, kept[0], allow_unused=True)[0]) is None:
        return None
    weights = to_maps(slopes).mean((2, 3), keepdim=True)
    heat = (weights * to_maps(kept[0].detach())).sum(1, keepdim=True).relu()
    heat = functional.interpolate(heat, images.shape[2:], mode="bilinear")[:, 0]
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
