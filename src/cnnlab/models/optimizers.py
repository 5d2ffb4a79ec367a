"""Fused optimisers for a recipe, and Muon for convolutions, which torch's own does not take."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from cnnlab.config.recipe import Recipe
from cnnlab.config.targets import call
from cnnlab.models.freezing import weighted_layers

MakeOptimizer = Callable[..., torch.optim.Optimizer]  # Takes the parameter groups.
_DEPTH_BANDS = 6


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the groups marked `muon`, and AdamW for the others."""

    def __init__(self, groups: list[dict[str, Any]], recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__(groups, betas=(0.8, 0.95), eps=recipe.eps, fused=True)
        self._recipe, self._dtype = recipe, dtype

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if group["muon"] and weight.grad is not None:
                        self._update(weight, weight.grad, group)
                        weight.grad = None  # AdamW passes over a weight with no gradient.
            inspect.unwrap(torch.optim.AdamW.step)(self)  # Its wrapper would run the hooks again.
        return loss

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not self.state[weight]:  # AdamW expects a `step` in every state that it loads.
            self.state[weight].update(velocity=torch.zeros_like(weight), step=torch.zeros(()))
        velocity = self.state[weight]["velocity"].mul_(self._recipe.momentum).add_(gradient)
        lookahead = gradient.add(velocity, alpha=self._recipe.momentum).movedim(1, -1)
        direction = _orthogonalize(lookahead.flatten(1).to(self._dtype)).reshape(lookahead.shape)
        if self._recipe.renormalize:
            weight.mul_(len(weight) ** 0.5 / weight.norm())
        else:
            weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.add_(direction.movedim(-1, 1), alpha=-group["lr"])


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Three Newton-Schulz steps, which bring the singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


def build_optimizer(
    network: nn.Module,
    lr: float,
    recipe: Recipe,
    dtype: torch.dtype,
    own: MakeOptimizer | None = None,
    others: Sequence[nn.Parameter] = (),
) -> torch.optim.Optimizer:
    """The recipe's optimiser, or the user's `own`. Muon does its algebra in `dtype`.

    `others` are parameters outside the network, such as a loss's. They train as biases do.
    """
    optimizer: torch.optim.Optimizer
    if own:
        # Its own weight decay, if it was given one, holds for the weights that decay at all.
        decay = getattr(own, "keywords", {}).get("weight_decay", recipe.weight_decay)
        groups = _groups(network, lr, replace(recipe, optimizer="sgd", weight_decay=decay), others)
        return call("optimizer", own, groups)
    groups = _groups(network, lr, recipe, others)
    if recipe.optimizer == "muon":
        optimizer = Muon(groups, recipe, dtype)
    elif recipe.optimizer == "sgd":
        # Fused SGD cannot start the momentum of a thawed layer once other layers have theirs.
        nesterov = recipe.momentum > 0
        optimizer = torch.optim.SGD(
            groups, momentum=recipe.momentum, nesterov=nesterov, foreach=True
        )
    else:
        kind = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
        optimizer = kind(groups, betas=(recipe.momentum, 0.999), eps=recipe.eps, fused=True)
    # Muon needs fp16 gradients already unscaled, and Lightning will not clip them otherwise.
    optimizer._step_supports_amp_scaling = False
    return optimizer


def _groups(
    network: nn.Module, peak_lr: float, recipe: Recipe, others: Sequence[nn.Parameter]
) -> list[dict[str, Any]]:
    """The weights, gathered by their rate, their decay and whether Muon takes them."""
    layers = list(weighted_layers(network).values())
    grouped = defaultdict(list)
    for position, layer in enumerate(layers):
        is_head = layer is layers[-1]
        bands_below_head = math.ceil((len(layers) - 1 - position) * _DEPTH_BANDS / len(layers))
        for weight in layer.parameters(recurse=False):
            muon = recipe.optimizer == "muon" and weight.ndim > 1 and not is_head
            lr = peak_lr * recipe.layer_decay**bands_below_head
            lr *= recipe.adam_ratio if recipe.optimizer == "muon" and not muon else 1
            grouped[lr, recipe.weight_decay if weight.ndim > 1 else 0, muon].append(weight)
    for weight in others:
        lr = peak_lr * (recipe.adam_ratio if recipe.optimizer == "muon" else 1)
        grouped[lr, 0, False].append(weight)
    return [
        {"params": weights, "lr": lr, "weight_decay": decay, "muon": muon}
        for (lr, decay, muon), weights in grouped.items()
    ]
