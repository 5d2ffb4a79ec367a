"""CIFAR-10 and CIFAR-100, in their Python and binary versions."""

import codecs
import pickle
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy._core import multiarray, numeric

from cnnlab.data.download import Published, locate
from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.errors import UserError

_TORONTO = "https://www.cs.toronto.edu/~kriz/"
_KERAS = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"


def _archive(name: str, md5: str | None, *hosts: str) -> Published:
    return Published(name, md5, [host + name for host in hosts])


class Cifar10(ImageData):
    folder_name = "cifar10"
    archives: ClassVar = [
        _archive("cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a", _KERAS, _TORONTO),
        _archive("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530", _TORONTO),
    ]
    batches: ClassVar = {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]}
    binary_names, pickled_names = "batches.meta.txt", "batches.meta"
    key_prefix, label_bytes = "", 1

    def read(self) -> Splits:
        markers = [self.binary_names, self.pickled_names]
        names = locate(self.location, markers, self.archives, None if self.path else self.mirrors)
        is_binary = names.name == self.binary_names
        if is_binary:
            classes = names.read_text("utf-8").split()
        else:
            classes = list(_unpickle(names, self.key_prefix + "label_names")[0])
        sets = {}
        for side, files in self.batches.items():
            read = self._read_binary if is_binary else self._read_pickle
            parts = [read(names.with_name(file)) for file in files]
            if len({len(labels) for _, labels in parts}) > 1:
                short = min(zip(files, parts, strict=True), key=lambda pair: len(pair[1][1]))[0]
                raise UserError(
                    f"{names.with_name(short)} is cut off: the other batches are longer."
                )
            labels = np.concatenate([labels for _, labels in parts])
            if labels.max() >= len(classes):
                raise UserError(f"{names} names {len(classes)} classes, but the labels use more.")
            pixels = _interleaved([planes for planes, _ in parts])
            sets[side] = ImageSet.numbered(pixels, labels, side)
        return self.hold_out(classes, sets["train"], sets["test"])

    def _read_binary(self, file: Path) -> tuple[np.ndarray, np.ndarray]:
        file, width = file.with_suffix(".bin"), self.label_bytes + 3072
        content = np.fromfile(file, np.uint8)
        if len(content) % width or not len(content):
            raise UserError(f"{file} is cut off: its size is not a whole number of images.")
        records = content.reshape(-1, width)
        return records[:, self.label_bytes :], records[:, self.label_bytes - 1]

    def _read_pickle(self, file: Path) -> tuple[np.ndarray, np.ndarray]:
        planes, labels = _unpickle(file, "data", self.key_prefix + "labels")
        return planes, np.array(labels)


class Cifar100(Cifar10):
    folder_name = "cifar100"
    archives: ClassVar = [
        _archive("cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85", _KERAS, _TORONTO),
        _archive("cifar-100-binary.tar.gz", None, _TORONTO),
    ]
    batches: ClassVar = {"train": ["train"], "test": ["test"]}
    binary_names, pickled_names = "fine_label_names.txt", "meta"
    key_prefix, label_bytes = "fine_", 2


def _interleaved(batches: list[np.ndarray]) -> np.ndarray:
    """A colour at a time: NumPy is slow to copy a transpose whose last axis is only three long."""
    pixels = np.empty((len(batches), len(batches[0]), 32, 32, 3), np.uint8)
    for planes, images in zip(batches, pixels, strict=True):
        np.stack(list(planes.reshape(-1, 3, 32, 32).swapaxes(0, 1)), -1, out=images)
    return pixels.reshape(-1, 32, 32, 3)


class _ArraysOnly(pickle.Unpickler):
    """A plain unpickler runs whatever function the file names."""

    allowed: ClassVar[dict[str, Any]] = {
        "numpy.ndarray": np.ndarray,
        "numpy.dtype": np.dtype,
        "numpy.core.multiarray._reconstruct": multiarray._reconstruct,
        "numpy.core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
        "_codecs.encode": codecs.encode,
    }

    def find_class(self, module: str, name: str) -> Any:
        if found := self.allowed.get(f"{module.replace('._core', '.core')}.{name}"):
            return found
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickle(file: Path, *keys: str) -> list[Any]:
    with file.open("rb") as stream:
        try:
            content = _ArraysOnly(stream, encoding="latin1").load()
            named = {k.decode() if isinstance(k, bytes) else k: v for k, v in content.items()}
            return [named[key] for key in keys]
        except (pickle.UnpicklingError, EOFError, LookupError, ValueError, AttributeError) as error:
            raise UserError(f"{file} is cut off or is not a CIFAR file ({error}).") from error
