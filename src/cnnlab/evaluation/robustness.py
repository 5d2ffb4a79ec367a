"""Accuracy on the test images as they are spoiled more and more."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cnnlab.data import effects
from cnnlab.data.images import ImageSet
from cnnlab.devices.hardware import Hardware
from cnnlab.evaluation.predicting import predict_set
from cnnlab.inference.ensemble import Ensemble
from cnnlab.runs.metrics import Effect, Robustness

MOST_IMAGES = 2000
Spoiler = Callable[[Tensor, Any], Tensor]


def _evenly(effect: Callable[[Tensor, Tensor], Tensor]) -> Spoiler:
    return lambda images, amount: effect(images, images.new_full([len(images)], amount)).clamp(0, 1)


# Each with what its strength measures, and three rising strengths.
_SPOILERS: dict[str, tuple[Spoiler, str, list[float]]] = {
    "noise": (_evenly(effects.add_noise), "deviation", [0.04, 0.1, 0.2]),
    "blur": (effects.blur, "sigma over side", [0.01, 0.025, 0.05]),
    "darkness": (_evenly(effects.scale_brightness), "brightness left", [0.6, 0.35, 0.15]),
    "low contrast": (_evenly(effects.scale_contrast), "contrast left", [0.6, 0.35, 0.15]),
    "rotation": (_evenly(effects.rotate), "degrees", [10, 25, 45]),
    "jpeg": (effects.compress, "quality", [50, 20, 5]),
}


def count_spoiled(test_images: int) -> int:
    """How many images `measure_robustness` scores."""
    passes = 1 + sum(len(levels) for _, _, levels in _SPOILERS.values())
    return passes * min(test_images, MOST_IMAGES)


def measure_robustness(ensemble: Ensemble, test: ImageSet, hardware: Hardware) -> Robustness:
    images = test.spread(MOST_IMAGES)

    def accuracy(spoil: Spoiler, strength: float) -> float:
        torch.manual_seed(0)
        predictions = predict_set(ensemble, images, hardware, lambda batch: spoil(batch, strength))
        return ensemble.task.accuracy(predictions.final, images.targets)

    spoiled: dict[str, Effect] = {
        name: {"unit": unit, "strengths": levels, "accuracy": [accuracy(spoil, s) for s in levels]}
        for name, (spoil, unit, levels) in _SPOILERS.items()
    }
    return {"images": len(images), "clean": accuracy(lambda batch, _: batch, 0), "effects": spoiled}
