"""A classifier's layers, with their output shapes, parameters and whether they are frozen."""

import torch
from torch import Tensor, nn

from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.metrics import Layer

_MOST_ROWS = 32


def count_parameters(classifier: PlainClassifier) -> dict[str, int]:
    total = sum(weight.numel() for weight in classifier.network.parameters())
    never_trained = _frozen_within(classifier, "") if classifier.thaw_epoch is None else 0
    return {"total": total, "trainable": total - never_trained}


def summarize(classifier: PlainClassifier) -> list[Layer]:
    """One row a layer, as finely as fits on a screen. The names are those that `freeze` takes."""
    layers = _children("", classifier.network)
    finer = {
        k: v for name, layer in layers.items() for k, v in _children(f"{name}.", layer).items()
    }
    layers = finer if len(finer) <= _MOST_ROWS else layers
    shapes: dict[nn.Module, str] = {}

    def note_shape(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            shapes[layer] = " x ".join(map(str, output.shape[1:]))

    hooks = [layer.register_forward_hook(note_shape) for layer in layers.values()]
    height, width, channels = classifier.blueprint.image_shape
    with torch.enable_grad():  # Without, a backbone may answer through a copy with other layers.
        classifier.eval()(next(classifier.parameters()).new_zeros(1, channels, height, width))
    for hook in hooks:
        hook.remove()
    rows: list[Layer] = []
    for name, layer in layers.items():
        count, frozen = (
            sum(w.numel() for w in layer.parameters()),
            _frozen_within(classifier, f"{name}."),
        )
        state = "" if not frozen else "frozen" if frozen == count else "partly frozen"
        if state and classifier.thaw_epoch is not None:
            state += f" until epoch {classifier.thaw_epoch}"
        rows.append(
            {
                "name": name,
                "kind": type(layer).__name__,
                "output": shapes.get(layer, ""),
                "parameters": count,
                "state": state,
            }
        )
    return rows


def _children(prefix: str, module: nn.Module) -> dict[str, nn.Module]:
    return {prefix + name: child for name, child in module.named_children()} or {
        prefix[:-1]: module
    }


def _frozen_within(classifier: PlainClassifier, prefix: str) -> int:
    layers = (
        classifier.network.get_submodule(n) for n in classifier.frozen if f"{n}.".startswith(prefix)
    )
    return sum(weight.numel() for layer in layers for weight in layer.parameters(recurse=False))
