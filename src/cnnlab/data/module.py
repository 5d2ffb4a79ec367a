"""The LightningDataModule that every data set builds on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from cnnlab.config.data import DataSettings
from cnnlab.data.augment import Augment
from cnnlab.data.batches import (
    EpochPlan,
    EvalBatches,
    Source,
    TrainBatches,
    eval_batch_size,
)
from cnnlab.data.conforming import conform
from cnnlab.data.features import FeatureSet
from cnnlab.data.folders import default_data_dir
from cnnlab.data.images import ImageSet, Shape, Splits
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.rendering import Rendering
from cnnlab.data.split import deal
from cnnlab.devices.hardware import Placement
from cnnlab.errors import UserError
from cnnlab.tasks.naming import Naming

UNBALANCED = 3  # The largest class against the smallest, from which the loss is reweighted.


@dataclass(eq=False, kw_only=True)
class ImageData(DataSettings, LightningDataModule):
    """A data set. A subclass implements `read`; all else is shared."""

    folder_name: ClassVar[str] = "data"  # Under `data_dir`.

    data_dir: str | Path = field(default_factory=default_data_dir)
    batch_size: int = 128
    seed: int = 0
    augment: Augment = field(default_factory=Augment)
    # From checkpoints: the input that they take, and the photos that they have met.
    shape: Shape | None = None
    rendering: Rendering | None = None
    seen: list[Provenance] = field(default_factory=list)
    learnt_by: Naming | None = None  # The first one's task and classes.

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        super().__post_init__()
        self._features: dict[str, FeatureSet] = {}
        self._features_until: float = 0

    def read(self) -> Splits:
        raise NotImplementedError

    @cached_property
    def splits(self) -> Splits:
        splits = self.read()
        if self.shape is None or splits.train.shape == self.shape:
            return splits
        how = (self.rendering or Rendering()).fit
        resized = {side: conform(images, self.shape, how) for side, images in splits.sides.items()}
        return replace(splits, train=resized["train"], val=resized["val"], test=resized["test"])

    @property
    def location(self) -> Path:
        """Where the data is, or the first such place."""
        first = self.path[0] if isinstance(self.path, list) else self.path
        return Path(first or Path(self.data_dir, self.folder_name)).expanduser()

    @property
    def sources(self) -> list[Path]:
        """The folders or archives that the images are read from."""
        if isinstance(self.path, list):
            return [Path(path).expanduser() for path in self.path]
        return [self.location]

    @property
    def stages(self) -> list[str]:
        """Names of the parts that are trained on one after another; none for most sets."""
        return []

    def members(self, epoch: int, epochs: int) -> np.ndarray:
        """The training images that an epoch visits."""
        return np.arange(len(self.splits.train))

    def hold_out(self, classes: list[str], train: ImageSet, test: ImageSet) -> Splits:
        """Take the validation set out of the training set."""
        is_val = self.validation_mask(train.labels)
        return Splits(classes, train[~is_val], train[is_val], test)

    def validation_mask(self, labels: np.ndarray) -> np.ndarray:
        if self.val_from == "end":
            return np.arange(len(labels)) >= round(len(labels) * (1 - self.val_fraction))
        return deal(labels, [self.val_fraction], self.split_seed) == 0

    def model_arguments(self) -> dict[str, Any]:
        """What a Classifier must know about this data."""
        classes, train = self.splits.classes, self.splits.train
        if len(np.unique(train.labels)) < 2:
            found = (
                f"only the class '{train[:1].spelled(classes)[0]}'" if len(train) else "no images"
            )
            raise UserError(
                f"Training needs two classes or more, but the training set has {found}."
            )
        rendering = self.splits.rendering or self.rendering or Rendering()
        return rendering.to_blueprint() | {
            "classes": classes,
            "task": train.task.name,
            "image_shape": train.shape,
            "crop": self.augment.crop_pixels(train.shape),
            "standardize": self.augment.standardize,
            "mirror": self.augment.flip,
        }

    def class_weights(self) -> np.ndarray:
        """Loss weights, with a mean of 1 over the images, so that rare classes are not ignored."""
        counts = np.bincount(self.splits.train.labels, minlength=len(self.splits.classes))
        if counts.max() < UNBALANCED * counts[counts > 0].min():
            return np.ones(len(counts))
        weights = 1 / np.sqrt(counts.clip(min=1))
        return weights * counts.sum() / (weights * counts).sum()

    @property
    def has_features(self) -> bool:
        return self._features_until > 0

    def use_features(self, features: dict[str, FeatureSet], until_epoch: float) -> None:
        """Serve each side's cached features in place of its images, in the epochs before this."""
        self._features, self._features_until = features, until_epoch

    def train_dataloader(self) -> TrainBatches:
        source = self._source_by_epoch("train")

        def plan() -> EpochPlan:
            epoch, epochs = self._epoch, max(1, (self.trainer and self.trainer.max_epochs) or 1)
            return EpochPlan(source(), self.members(epoch, epochs), epoch, epochs)

        return TrainBatches(plan, self.batch_size, self.augment, self.class_weights(), self.seed)

    def val_dataloader(self) -> EvalBatches | list[EvalBatches]:
        if not len(self.splits.val):
            return []
        pixels = 1 if self._features_until == np.inf else self._pixels_per_image
        size = eval_batch_size(pixels, self._placement.device)
        return EvalBatches(self._source_by_epoch("val"), size)

    def test_dataloader(self) -> EvalBatches:
        """The images behind the headline score."""
        source = Source(self.splits.without_overlap().test, self._placement)
        size = eval_batch_size(self._pixels_per_image, self._placement.device)
        return EvalBatches(lambda: source, size)

    def predict_dataloader(self) -> EvalBatches:
        return self.test_dataloader()

    @property
    def _epoch(self) -> int:
        return self.trainer.current_epoch if self.trainer else 0

    @property
    def _placement(self) -> Placement:
        if self.trainer is None:
            return Placement(torch.device("cpu"))
        trainer = self.trainer
        return Placement(trainer.strategy.root_device, trainer.global_rank, trainer.world_size)

    @property
    def _pixels_per_image(self) -> int:
        height, width, _ = self.splits.train.shape
        model = self.trainer and self.trainer.lightning_module
        return getattr(model, "pixels_per_image", height * width)

    def _source_by_epoch(self, side: str) -> Callable[[], Source]:
        @cache
        def source(is_cached: bool) -> Source:
            examples = self._features[side] if is_cached else self.splits.sides[side]
            return Source(examples, self._placement)

        return lambda: source(self._epoch < self._features_until)
