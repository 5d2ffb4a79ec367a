"""MNIST-C: the MNIST digits under 15 corruptions, and once clean."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cnnlab.config.data import MnistCSettings
from cnnlab.data.download import Published, locate
from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.errors import UserError, check_choice

_ARCHIVE = Published(
    "mnist_c.zip",
    "4b34b33045869ee6d424616cd3a65da3",
    ["https://zenodo.org/record/3239543/files/mnist_c.zip"],
)


@dataclass(eq=False, kw_only=True)
class MnistC(MnistCSettings, ImageData):
    folder_name = "mnist_c"

    def read(self) -> Splits:
        mirrors = None if self.path else self.mirrors
        root = locate(self.location, ["*/test_images.npy"], [_ARCHIVE], mirrors).parents[1]
        present = sorted(file.parent.name for file in root.glob("*/test_images.npy"))
        chosen = [self.corruptions] if isinstance(self.corruptions, str) else self.corruptions
        for name in chosen or []:
            check_choice("data.corruptions", name, present)
        names = list(dict.fromkeys(chosen or present))
        train, test = _read_side(root, names, "train"), _read_side(root, names, "test")
        # Every folder holds the same digits in the same order, so one mask serves them all.
        is_val = np.tile(self.validation_mask(train.labels[: len(train) // len(names)]), len(names))
        return Splits(list("0123456789"), train[~is_val], train[is_val], test)

    @property
    def stages(self) -> list[str]:
        folders = self.splits.train.corruptions
        return list(dict.fromkeys(folders)) if self.sequential and folders is not None else []

    def members(self, epoch: int, epochs: int) -> np.ndarray:
        if not (stages := self.stages):
            return super().members(epoch, epochs)
        stage = stages[min(epoch, epochs - 1) * len(stages) // epochs]
        return np.flatnonzero(self.splits.train.corruptions == stage)


def _read_side(root: Path, names: list[str], side: str) -> ImageSet:
    labels = _load(root / names[0] / f"{side}_labels.npy")
    parts = [_load(root / name / f"{side}_images.npy") for name in names]
    for name, pixels in zip(names, parts, strict=True):
        same_labels = np.array_equal(_load(root / name / f"{side}_labels.npy"), labels)
        if not same_labels or pixels.shape[:3] != (len(labels), 28, 28) or pixels.dtype != np.uint8:
            raise UserError(f"{root / name} does not hold the same 28x28 digits as {names[0]}.")
    images = ImageSet.numbered(np.concatenate(parts), np.tile(labels, len(names)), side)
    ids = [f"{name}/{side}/{row}" for name in names for row in range(len(labels))]
    corruptions = np.repeat(np.array(names, dtype=object), len(labels))
    digits = np.tile(np.arange(len(labels)), len(names))  # A digit's corruptions are its copies.
    return replace(images, ids=np.array(ids, dtype=object), groups=digits, corruptions=corruptions)


def _load(file: Path) -> np.ndarray:
    try:
        return np.load(file, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{file} is cut off or is not a NumPy array file.") from error
