"""MNIST and Fashion-MNIST, from IDX files, gzipped or not."""

import gzip
import re
from pathlib import Path
from typing import ClassVar

import numpy as np

from cnnlab.data.download import Published, find
from cnnlab.data.folders import DAMAGE, as_folder
from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.errors import UserError

_FILES = [
    f"{side}-{kind}-ubyte" for side in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


class Mnist(ImageData):
    folder_name = "mnist"
    torchvision_name = "MNIST"
    classes: ClassVar = list("0123456789")
    hosts: ClassVar = [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ]
    md5s: ClassVar = [
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ]

    def read(self) -> Splits:
        folder = as_folder(self.location) if self.path else self.location
        # The two sets' files have the same names, and often lie side by side.
        homes = [folder / self.folder_name] if self.path else []
        homes.append((folder if self.path else folder.parent) / self.torchvision_name)
        folder = next(filter(Path.is_dir, homes), folder)
        files = [self._file(folder, name, md5) for name, md5 in zip(_FILES, self.md5s, strict=True)]
        sets = []
        for side, (image_file, label_file) in {"train": files[:2], "test": files[2:]}.items():
            pixels, labels = _read_idx(image_file, 3), _read_idx(label_file, 1)
            if len(pixels) != len(labels) or labels.max(initial=0) >= len(self.classes):
                raise UserError(
                    f"The labels in {label_file} do not fit the images in {image_file}."
                )
            sets.append(ImageSet.numbered(pixels, labels, side))
        return self.hold_out(self.classes, *sets)

    def _file(self, folder: Path, name: str, md5: str) -> Path:
        spellings = [name, f"{name}.gz", name.replace("-idx", ".idx")]
        if found := find(folder, spellings):
            above = {re.sub("[_-]", "", part.lower()) for part in found.parts[-3:-1]}
            if self.torchvision_name.lower() in above or not above & {"mnist", "fashionmnist"}:
                return found
        if self.path:
            raise UserError(f"{self.location} does not hold {self.torchvision_name}'s {name}.gz.")
        published = Published(f"{name}.gz", md5, [f"{host}{name}.gz" for host in self.hosts])
        return published.fetch(folder, self.mirrors)


class FashionMnist(Mnist):
    folder_name = "fashion_mnist"
    torchvision_name = "FashionMNIST"
    classes: ClassVar = [
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ]
    hosts: ClassVar = [
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ]
    md5s: ClassVar = [
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ]


def _read_idx(file: Path, dimensions: int) -> np.ndarray:
    try:
        content = file.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        if content[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError("wrong header")
        shape = np.frombuffer(content, ">u4", dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (*DAMAGE, ValueError) as error:
        raise UserError(f"{file} is cut off or is not an IDX file ({error}).") from error
