"""Grad-CAM: which parts of an image drove a network to its answer."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def grad_cam(network: nn.Module, images: Tensor, answers: Tensor) -> Tensor | None:
    """(N, H, W) maps in [0, 1], from the last layer whose output still has some extent."""
    maps: list[Tensor] = []

    def keep(layer: nn.Module, inputs: object, output: object) -> Tensor | None:
        if isinstance(output, Tensor) and output.ndim == 4 and output.shape[1] > 3:
            is_square_like = output.shape[2] * images.shape[3] // images.shape[2] - output.shape[
                3
            ] in (-1, 0, 1)
            if is_square_like and min(output.shape[2:]) >= 3:
                maps[:] = [
                    output.detach().requires_grad_()
                ]  # Also cuts the graph before this layer.
                return maps[0].clone()
        return None

    hooks = [layer.register_forward_hook(keep) for layer in network.modules()]
    try:
        with torch.enable_grad():
            logits = network(images)
            chosen = (logits - logits.mean(1, keepdim=True)).gather(1, answers[:, None]).sum()
    finally:
        for hook in hooks:
            hook.remove()
    if not maps or (slopes := torch.autograd.grad(chosen, maps[0], allow_unused=True)[0]) is None:
        return None
    heat = (slopes.mean((2, 3), keepdim=True) * maps[0].detach()).sum(1, keepdim=True).relu()
    heat = functional.interpolate(heat, images.shape[2:], mode="bilinear")[:, 0]
    return heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-12)
