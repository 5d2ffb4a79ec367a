"""What every data source becomes: uint8 images with labels and ids."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from cnnlab.classes import match_classes
from cnnlab.data.labelled import Labelled, label_columns
from cnnlab.data.rendering import Rendering
from cnnlab.tasks.task import Task

Shape = tuple[int, int, int]  # height, width, channels
NO_MARKS = np.empty((0, 9), np.int64)


@dataclass(frozen=True)
class ImageSet(Labelled):
    """Labelled images. Subsets share `pixels`, which may be memory-mapped, and differ in `rows`."""

    pixels: np.ndarray  # (stored, height, width, channels) uint8
    rows: np.ndarray
    labels: np.ndarray
    ids: np.ndarray
    marks: np.ndarray | None = None  # Photos: (N, 9) int64, the file's digest and a sketch.
    families: np.ndarray | None = None  # Photos: copies of one original share a number.
    subjects: np.ndarray | None = None  # Photos: the name of the patient or the like, or "".
    groups: np.ndarray | None = None  # Images that are not independent share a number.
    learnt: np.ndarray | None = None  # Photos: whether a checkpoint knows its family or subject.
    files: np.ndarray | None = None  # Photos: the path of each one's file.
    corruptions: np.ndarray | None = None  # MNIST-C: each image's folder.
    tags: np.ndarray | None = None

    @classmethod
    def numbered(cls, pixels: np.ndarray, labels: np.ndarray, prefix: str) -> Self:
        """A set from arrays, with the ids `prefix/0`, `prefix/1` and so on."""
        pixels = np.require(
            pixels[..., None] if pixels.ndim == 3 else pixels, requirements=["C", "W"]
        )
        ids = np.array([f"{prefix}/{row}" for row in range(len(pixels))], dtype=object)
        return cls(pixels, np.arange(len(pixels)), labels.astype(np.int64), ids)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        columns = {name: column for name, column in vars(self).items() if name != "pixels"}
        return replace(self, **{k: v[which] for k, v in columns.items() if v is not None})

    @property
    def shape(self) -> Shape:
        height, width, channels = self.pixels.shape[1:]
        return height, width, channels

    @property
    def digests(self) -> np.ndarray | None:
        return None if self.marks is None else self.marks[:, 0]

    @property
    def nbytes(self) -> int:
        return self.pixels[:1].nbytes * len(self)

    def load(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.asarray(self.pixels[self.rows[which]])

    def spread(self, most: int) -> Self:
        """At most `most` images, the same ones every time, from all over the set."""
        return self[np.sort(np.random.default_rng(0).permutation(len(self))[:most])]

    def spelled(self, classes: list[str]) -> np.ndarray:
        """Each image's label in words."""
        return self.task.spell(self.targets, classes)

    def counts(self, class_count: int) -> np.ndarray:
        return np.bincount(self.task.members(self.targets)[1], minlength=class_count)

    def of_class(self, number: int) -> Self:
        positions, numbers = self.task.members(self.targets)
        return self[positions[numbers == number]]

    def relabelled(self, own: list[str], classes: list[str]) -> tuple[Self, np.ndarray]:
        """Numbered as in `classes`; and which images have a label that is known there."""
        numbers = np.array(match_classes(own, classes))
        targets, is_known = self.task.renumber(self.targets, numbers, len(classes))
        return replace(self, **label_columns(targets)), is_known

    def among(self, own: list[str], classes: list[str]) -> Self:
        images, is_known = self.relabelled(own, classes)
        return images[is_known]

    def group_names(self) -> list[str]:
        """For each image, the first subject of its group, or else a name made from its number."""
        assert self.groups is not None
        subjects = [] if self.subjects is None else self.subjects.tolist()
        pairs = sorted(zip(subjects, self.groups.tolist(), strict=False), reverse=True)
        named = {group: name for name, group in pairs if name}
        return [named.get(group, f"g{group % 16**12:012x}") for group in self.groups.tolist()]

    def content_digests(self) -> np.ndarray:
        if self.digests is not None:
            return self.digests
        return np.array([digest(self.pixels[row].tobytes()) for row in self.rows], np.int64)


class Conflict(NamedTuple):
    """The ids of two photos of one family that have different labels."""

    first: str
    second: str
    is_same: bool  # Whether they are one picture, and not only alike.


@dataclass(frozen=True)
class Splits:
    """A data set cut in three, with what the user should know about it."""

    classes: list[str]
    train: ImageSet
    val: ImageSet
    test: ImageSet
    layout: str = ""
    notes: list[str] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)  # file, reason
    test_was_given: bool = True
    overlap: np.ndarray | None = None  # The test images that share a group with a learnt one.
    lists_overlap: bool = True  # Whether the counts and the predictions include those.
    caveats: list[str] = field(default_factory=list)  # What the score does not show.
    fold_caveats: list[str] = field(default_factory=list)  # The same of a cross-validated score.
    rendering: Rendering | None = None  # Decoded files: what gave their pixels.
    subject_readings: list[list[Any]] = field(default_factory=list)  # Photos: see `Provenance`.
    conflicts: list[Conflict] = field(default_factory=list)
    # By side: the last so many images are a source's.
    rehearsed: dict[str, int] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return self.test.task

    @property
    def overlapping(self) -> np.ndarray:
        return np.zeros(len(self.test), bool) if self.overlap is None else self.overlap

    def without_rehearsed(self) -> Self:
        train, val = (
            self.sides[s][: len(self.sides[s]) - self.rehearsed.get(s, 0)] for s in ("train", "val")
        )
        return replace(self, train=train, val=val, rehearsed={})

    @property
    def scored(self) -> np.ndarray:
        """The test images behind the headline: those without overlap, if there are any."""
        return ~self.overlapping | self.overlapping.all()

    def without_overlap(self) -> Self:
        return replace(self, test=self.test[self.scored], overlap=None)

    @property
    def sides(self) -> dict[str, ImageSet]:
        return {"train": self.train, "val": self.val, "test": self.test}

    def class_counts(self) -> dict[str, list[int]]:
        return {side: own.counts(len(self.classes)).tolist() for side, own in self.sides.items()}

    def fingerprint(self) -> str:
        """Equal for the same images, labels and split, whatever size they were decoded at."""
        summary = hashlib.sha256(repr(self.classes).encode())
        for images in self.without_rehearsed().sides.values():
            summary.update(repr(images.ids.tolist()).encode() + images.targets.tobytes())
            content = images.spread(500).load() if images.digests is None else images.digests
            summary.update(content.tobytes())
        return summary.hexdigest()[:16]


def join_sets(parts: list[ImageSet]) -> ImageSet:
    """One set from several that share their `pixels`."""
    assert all(part.pixels is parts[0].pixels for part in parts)
    names = [k for k, column in vars(parts[0]).items() if k != "pixels" and column is not None]
    return replace(
        parts[0], **{k: np.concatenate([getattr(part, k) for part in parts]) for k in names}
    )


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def to_unit_range(images: torch.Tensor) -> torch.Tensor:
    """(N, H, W, C) uint8 to (N, C, H, W) floats in [0, 1], still channels-last in memory."""
    return images.permute(0, 3, 1, 2).float().div_(255)


def to_bytes(images: torch.Tensor) -> torch.Tensor:
    """The inverse of `to_unit_range`."""
    return (images.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)
