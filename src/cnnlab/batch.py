"""What a data set hands a classifier in one step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass
class Batch:
    """It unpacks as `inputs, labels = batch`, like a DataLoader's."""

    inputs: Tensor  # (N, C, H, W) images in [0, 1], or with `is_features` (N, D) vectors.
    labels: Tensor  # (N,) classes, or (N, tags) flags.
    weights: Tensor  # Of each image in the loss; 0 for one that only fills a rank's batch.
    positions: Tensor  # In the set.
    kept: Tensor | None = None  # After mixing, the share not taken from the image before.
    is_features: bool = False  # Whether a frozen backbone has already seen the images.

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.inputs, self.labels))

    def __getitem__(self, index: int) -> Tensor:
        return (self.inputs, self.labels)[index]

    def to(self, device: torch.device, **options: Any) -> Self:
        """Lightning calls this in each step, though our batches are made on their device."""
        if self.inputs.device == device:
            return self
        tensors = {name: each for name, each in vars(self).items() if isinstance(each, Tensor)}
        moved: dict[str, Any] = {name: each.to(device, **options) for name, each in tensors.items()}
        return replace(self, **moved)


def as_batch(batch: Any) -> Batch:
    """Ours as it is, or one from an ordinary DataLoader's `(images, labels)` or images alone."""
    if isinstance(batch, Batch):
        return batch
    images, *rest = [batch] if isinstance(batch, Tensor) else batch
    images = images / 255 if images.dtype == torch.uint8 else images
    positions = torch.arange(len(images), device=images.device)
    labels = rest[0].long() if rest else torch.full_like(positions, -1)
    return Batch(images, labels, torch.full_like(positions, 1) / len(images), positions)
