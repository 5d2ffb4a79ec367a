"""Choosing layers to freeze, and carrying weights over to a network with other classes."""

from collections.abc import Sequence

from torch import nn

from cnnlab.classes import match_classes
from cnnlab.errors import UserError, check_number, unknown

Freeze = int | str | Sequence[str] | None


def weighted_layers(network: nn.Module) -> dict[str, nn.Module]:
    """The layers that have weights of their own, in order. The last is the head."""
    modules = network.named_modules()
    return {name: m for name, m in modules if next(m.parameters(recurse=False), None) is not None}


def layers_to_freeze(network: nn.Module, freeze: Freeze) -> list[str]:
    """Names of the first N layers with weights, or of those at or under the given names."""
    layers = list(weighted_layers(network))
    if freeze is None:
        return []
    if isinstance(freeze, str | list | tuple):
        chosen = set()
        for wanted in [freeze] if isinstance(freeze, str) else freeze:
            under = {name for name in layers if f"{name}.".startswith(f"{wanted}.")}
            if not under:
                prefixes = (
                    ".".join(name.split(".")[:depth]) for depth in (1, 2) for name in layers
                )
                raise unknown("layer to freeze", wanted, dict.fromkeys(prefixes))
            chosen |= under
        frozen = [name for name in layers if name in chosen]
    else:
        check_number("freeze", freeze, whole=True)
        frozen = layers[:freeze]  # type: ignore[index]
    if len(frozen) == len(layers):
        raise UserError(
            f"freeze={freeze} leaves nothing to train: {len(layers)} layers have weights."
        )
    return frozen


def carry_over(
    source: nn.Module, source_classes: list[str], target: nn.Module, target_classes: list[str]
) -> None:
    """Copy all weights. Of the head, copy only the rows of classes with the same name."""
    head_name, head = list(weighted_layers(target).items())[-1]
    old_rows = match_classes(target_classes, source_classes)
    state = source.state_dict()
    for name, fresh in head.named_parameters(head_name, recurse=False):
        rows = fresh.detach().clone()
        if rows.shape[1:] != state[name].shape[1:]:  # A kernel head is as wide as its data made it.
            rows = state[name].new_zeros(len(rows), *state[name].shape[1:])
        for row, old_row in enumerate(old_rows):
            if old_row >= 0:
                rows[row] = state[name][old_row]
        state[name] = rows
    target.load_state_dict(state)
