"""What answers at test time: one classifier or several, calibrated, with or without TTA."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.errors import UserError, listing
from cnnlab.models.plain import Blueprint, PlainClassifier

_LUMA = (0.299, 0.587, 0.114)


def view_logits(classifier: PlainClassifier, images: Tensor) -> Tensor:
    """(N, 2, classes): logits of the plain image, and their mean over the TTA views."""
    blueprint, views = classifier.blueprint, [images]
    if blueprint.tta == "full" or (blueprint.tta and not blueprint.mirror):
        padded = functional.pad(images, (1, 1, 1, 1), "replicate")
        views += [padded[:, :, :-2, :-2], padded[:, :, 2:, 2:]]
    if blueprint.tta and blueprint.mirror:
        views += [view.flip(3) for view in views]
    logits = torch.stack([classifier(view) for view in views], 1)
    return torch.stack([logits[:, 0], logits.mean(1)], 1)


class Ensemble(nn.Module):
    """The mean of its members' probabilities. One member is the common case."""

    def __init__(self, members: Sequence[PlainClassifier]) -> None:
        super().__init__()
        self.members = list(members)
        self._registered = nn.ModuleList(members)
        self.classes = members[0].blueprint.classes
        for member in members:
            if differing := set(self.classes) ^ set(member.blueprint.classes):
                raise UserError(
                    "An ensemble's checkpoints must have the same classes; not all have"
                    f" {listing(sorted(differing), 5)}."
                )
        height, width, channels = map(
            max, zip(*(m.blueprint.image_shape for m in members), strict=True)
        )
        self.image_shape: tuple[int, int, int] = (height, width, channels)
        ends = [end for member in members for end in member.blueprint.intensity_range or []]
        self._whole_range = [min(ends), max(ends)] if ends else []
        self.eval()

    @property
    def is_calibrated(self) -> bool:
        """A temperature is exactly 1 until it has been fitted on validation images."""
        return all(member.blueprint.temperature != 1 for member in self.members)

    @property
    def pixels_per_image(self) -> int:
        return max(member.pixels_per_image for member in self.members)

    @property
    def uses_tta(self) -> bool:
        return any(member.blueprint.tta for member in self.members)

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, 2, classes): log-probabilities without TTA, and with it."""
        answers = []
        for member in self.members:
            own = inputs if inputs.ndim == 2 else self._adapt(inputs, member.blueprint)
            logits = view_logits(member, own) / member.blueprint.temperature
            if member.blueprint.classes != self.classes:
                logits = logits[
                    :, :, [member.blueprint.classes.index(name) for name in self.classes]
                ]
            answers.append(logits.log_softmax(2))
        return torch.stack(answers).logsumexp(0) - math.log(len(answers))

    def _adapt(self, images: Tensor, blueprint: Blueprint) -> Tensor:
        """From the size and intensity range that cover all members to those of one."""
        shape, span = blueprint.image_shape, blueprint.intensity_range
        if span and span != self._whole_range:
            low, high = self._whole_range
            images = ((images * (high - low) + (low - span[0])) / (span[1] - span[0])).clamp(0, 1)
        if shape[2] < self.image_shape[2]:
            images = (images * images.new_tensor(_LUMA).view(1, 3, 1, 1)).sum(1, keepdim=True)
        if tuple(shape[:2]) != self.image_shape[:2]:
            images = functional.adaptive_avg_pool2d(images, (shape[0], shape[1]))
        return images
