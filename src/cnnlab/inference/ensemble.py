"""What answers at test time: one classifier or several, calibrated, with or without TTA."""

import math
from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.batch import Batch
from cnnlab.errors import UserError, check_choice, listing
from cnnlab.inference.card import Threshold
from cnnlab.models.plain import PlainClassifier, Predictions
from cnnlab.runs.blueprint import Blueprint
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.tasks.naming import shared_task

_LUMA = (0.299, 0.587, 0.114)


class Ensemble(nn.Module):
    """The mean of its members' probabilities. One member is the common case."""

    def __init__(self, members: Sequence[PlainClassifier]) -> None:
        super().__init__()
        self.members = list(members)
        self._registered = nn.ModuleList(members)
        self.classes = members[0].blueprint.classes
        self.task = shared_task([member.blueprint for member in members])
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
    def pixels_per_image(self) -> int:
        return max(member.pixels_per_image for member in self.members)

    @property
    def uses_tta(self) -> bool:
        return any(member.blueprint.tta for member in self.members)

    def forward(self, images: Tensor) -> Predictions:
        return self._mean([m.predict(self._adapt(images, m.blueprint)) for m in self.members])

    def predict_batch(self, batch: Batch) -> Predictions:
        if batch.is_features:
            return self._mean([member.predict_batch(batch) for member in self.members])
        return self(batch.inputs)

    def _mean(self, by_member: list[Predictions]) -> Predictions:
        aligned = []
        for member, predictions in zip(self.members, by_member, strict=True):
            own = member.blueprint.classes
            order = slice(None) if own == self.classes else [own.index(n) for n in self.classes]
            aligned.append([log_probs[:, order] for log_probs in predictions])
        sums = (torch.stack(each).logsumexp(0) for each in zip(*aligned, strict=True))
        return Predictions(*(each - math.log(len(aligned)) for each in sums))

    def _adapt(self, images: Tensor, blueprint: Blueprint) -> Tensor:
        """From the size and intensity range that cover all members to those of one."""
        shape, span = blueprint.image_shape, blueprint.intensity_range
        if span and span != self._whole_range:
            low, high = self._whole_range
            images = ((images * (high - low) + (low - span[0])) / (span[1] - span[0])).clamp(0, 1)
        if shape[2] < self.image_shape[2]:
            images = (images * images.new_tensor(_LUMA).view(1, 3, 1, 1)).sum(1, keepdim=True)
        if tuple(shape[:2]) != self.image_shape[:2]:
            images = shrink(images, shape[0], shape[1])
        return images


def shrink(images: Tensor, height: int, width: int) -> Tensor:
    """Adaptive average pooling, which on Apple's GPUs takes only sizes that divide."""
    if images.shape[2] % height == 0 and images.shape[3] % width == 0:
        return functional.adaptive_avg_pool2d(images, (height, width))

    def means(before: int, after: int) -> Tensor:  # (after, before)
        cells = torch.arange(after, device=images.device)[:, None]
        pixels = torch.arange(before, device=images.device)
        overlaps = ((pixels + 1) * after > cells * before) & (pixels * after < (cells + 1) * before)
        return overlaps.float() / overlaps.float().sum(1, keepdim=True)

    with torch.autocast(images.device.type, enabled=False):
        return means(images.shape[2], height) @ images @ means(images.shape[3], width).T


def open_ensemble(
    checkpoints: Sequence[Checkpoint], trust: Collection[str], tta: bool | str | None
) -> Ensemble:
    """With a `tta` of None, each checkpoint keeps the setting that it was trained with."""
    check_choice("tta", tta, [None, False, True, "full"])
    changes = {} if tta is None else {"tta": tta}
    return Ensemble(
        [
            PlainClassifier.from_checkpoint(checkpoint, trust, **changes)
            for checkpoint in checkpoints
        ]
    )


def stored_threshold(
    checkpoints: Sequence[Checkpoint], tta: bool | str | None
) -> tuple[Threshold | None, str | None]:
    """The threshold that applies, or else why a stored one does not."""
    blueprints = [each.blueprint for each in checkpoints]
    if not any(each.threshold for each in blueprints):
        return None, None
    if len(blueprints) > 1:
        return None, "A stored threshold is not applied: it was chosen for one model alone."
    if tta not in (None, blueprints[0].tta):
        trained = str(blueprints[0].tta).lower()
        return None, f"The stored threshold is not applied: it was chosen with tta={trained}."
    return blueprints[0].threshold, None
