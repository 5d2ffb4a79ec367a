"""Cutting a set into batches, on the training device and shared out among ranks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from cnnlab.batch import Batch
from cnnlab.data.features import FeatureSet
from cnnlab.data.images import ImageSet, to_unit_range
from cnnlab.devices.hardware import Placement

if TYPE_CHECKING:  # It imports torchvision, which predicting can do without.
    from cnnlab.data.augment import Augment

RESIDENT_BYTES = 2**30  # Larger sets stay memory-mapped, and reach a GPU a batch at a time.


@dataclass(frozen=True)
class Source:
    """A set's stored images, or their cached features, ready to be gathered on a device."""

    images: ImageSet | FeatureSet
    placement: Placement

    @cached_property
    def _resident(self) -> Tensor | None:
        on_cpu = self.placement.device.type == "cpu"
        if on_cpu or self.images.nbytes > RESIDENT_BYTES:
            return None
        return self.to_device(self.images.load())

    def to_device(self, array: np.ndarray) -> Tensor:
        tensor, device = torch.from_numpy(array), self.placement.device
        if device.type == "cuda":  # Only a copy from pinned memory does not wait for the GPU.
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    def gather(self, index: np.ndarray, weights: np.ndarray) -> Batch:
        positions = self.to_device(index)
        if self._resident is None:
            stored = self.to_device(self.images.load(index))
        else:
            stored = self._resident[positions]
        labels = self.to_device(self.images.targets[index])
        on_device = self.to_device(weights.astype(np.float32))
        is_features = isinstance(self.images, FeatureSet)
        return Batch(stored, labels, on_device, positions, is_features=is_features)


def batch_starts(count: int, batch_size: int) -> range:
    """A small remainder joins the batch before it: alone, it would jolt weights and BatchNorm."""
    return range(0, max(1, math.floor(count / batch_size + 0.5)) * batch_size, batch_size)


@dataclass(frozen=True)
class EpochPlan:
    source: Source
    members: np.ndarray  # The positions that this epoch visits.
    epoch: int
    epochs: int


@dataclass(frozen=True)
class TrainBatches:
    """Order, augmentation and dropout depend on (seed, epoch, rank) alone, so resuming is exact."""

    plan: Callable[[], EpochPlan]
    batch_size: int
    augment: Augment
    class_weights: np.ndarray
    seed: int

    def __len__(self) -> int:
        return len(batch_starts(len(self.plan().members), self.batch_size))

    def __iter__(self) -> Iterator[Batch]:
        # Read at the first batch: Lightning makes the iterator before it restores the epoch.
        plan = self.plan()
        source, rank, ranks = plan.source, plan.source.placement.rank, plan.source.placement.ranks
        order = np.random.default_rng([self.seed, plan.epoch]).permutation(plan.members)
        torch.manual_seed(
            np.random.SeedSequence([self.seed, plan.epoch, rank]).generate_state(1)[0]
        )
        # Each image's flip alternates between epochs, which wastes fewer views than a coin does.
        parity = np.random.default_rng([self.seed, 0, 0, 1]).integers(2, size=len(source.images))
        shared_batches = np.split(order, batch_starts(len(order), self.batch_size)[1:])
        for step, shared in enumerate(shared_batches):
            own = shared[rank::ranks]
            index = np.concatenate([own, np.resize(order, max(0, 2 - len(own)))])  # For BatchNorm.
            # DDP averages the ranks' gradients; these weights make that the mean over `shared`.
            weights = self.class_weights[source.images.labels[index]] * ranks / len(shared)
            batch = source.gather(index, weights * (np.arange(len(index)) < len(own)))
            if not batch.is_features:
                mirrored = source.to_device(parity[index] == plan.epoch % 2)
                progress = (plan.epoch + step / len(shared_batches)) / plan.epochs
                images, kept = self.augment.mix(self.augment(batch.inputs, mirrored, progress))
                batch = replace(batch, inputs=images, kept=kept)
            yield batch


@dataclass(frozen=True)
class EvalBatches:
    """Ranks take whole batches in turn, so an image's batch is the same for any number of ranks."""

    source: Callable[[], Source]
    batch_size: int
    effect: Callable[[Tensor], Tensor] | None = None

    def __len__(self) -> int:
        source = self.source()
        return math.ceil(len(source.images) / self.batch_size / source.placement.ranks)

    def __iter__(self) -> Iterator[Batch]:
        source = self.source()
        for step in range(len(self)):
            start = (step * source.placement.ranks + source.placement.rank) * self.batch_size
            index = np.arange(start, min(start + self.batch_size, len(source.images)))
            if len(index):
                batch = source.gather(index, np.ones(len(index)))
            else:  # Every rank must take the same number of steps.
                batch = source.gather(np.arange(1), np.zeros(1))
            if not batch.is_features:
                images = to_unit_range(batch.inputs)
                batch = replace(batch, inputs=self.effect(images) if self.effect else images)
            yield batch


def eval_batch_size(pixels_per_image: int, device: torch.device) -> int:
    """On a CPU, what stays in its cache, but no less than repays reading the weights."""
    fits_memory = min(1024, max(4, 2**22 // pixels_per_image))
    if device.type != "cpu":
        return fits_memory
    return min(fits_memory, max(32, 2**17 // pixels_per_image))
