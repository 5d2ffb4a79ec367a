"""What a checkpoint knows of the photos behind it, and finding those photos again."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from cnnlab.data.folders import as_folder
from cnnlab.data.images import NO_MARKS, Shape, Splits, digest
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.photos.store import Store, decode_photos
from cnnlab.data.rendering import Rendering
from cnnlab.errors import UserError

_NO_SUBJECTS = np.empty(0, np.int64)
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


@dataclass(frozen=True)
class Provenance:
    """Marks are those of `marks.py`. What was learnt includes what any source had learnt."""

    learnt: np.ndarray = field(default_factory=NO_MARKS.copy)  # The validation photos come last.
    validated: int = 0
    tested: np.ndarray = field(default_factory=NO_MARKS.copy)
    subjects: np.ndarray = field(default_factory=_NO_SUBJECTS.copy)  # Digests of learnt names.
    folders: list[str] = field(default_factory=list)  # Where the learnt photos were.
    is_complete: bool = True  # False if it, or a source, does not say what it learnt from.
    subject_readings: list[list[Any]] = field(default_factory=list)  # How the names were read.
    lists_subjects: bool = True  # False if it, or a source, is of a format that recorded none.

    @classmethod
    def from_stored(cls, provenance: dict[str, Any] | None) -> Self:
        if provenance is None:
            return cls(is_complete=False)
        stored = provenance.items()
        fields: dict[str, Any] = {k: v.numpy() if torch.is_tensor(v) else v for k, v in stored}
        return cls(**fields)

    def to_stored(self) -> dict[str, Any]:
        fields = vars(self).items()
        return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in fields}

    def after_training_on(self, splits: Splits, sources: list[Path]) -> Provenance:
        train, val, test = (NO_MARKS if s.marks is None else s.marks for s in splits.sides.values())
        names = {
            n for s in (splits.train, splits.val) if s.subjects is not None for n in s.subjects
        }
        here = [str(path.absolute()) for path in sources] if len(train) else []
        readings = splits.subject_readings
        return Provenance(
            learnt=np.concatenate([self.learnt, train, val]),
            validated=len(val),
            tested=test,
            subjects=np.union1d(self.subjects, subject_digests(sorted(names - {""}))),
            folders=list(dict.fromkeys([*self.folders, *here])),
            is_complete=self.is_complete,
            subject_readings=self.subject_readings
            + [each for each in readings if each not in self.subject_readings],
            lists_subjects=self.lists_subjects,
        )

    def has_learnt(self, subjects: Sequence[str]) -> np.ndarray:
        return np.isin(subject_digests(subjects), self.subjects)

    def sides_of(self, digests: np.ndarray) -> np.ndarray:
        """The side that each of these files was on, or "" for one that is new to the run."""
        sides = np.full(len(digests), "", dtype=object)
        val = self.learnt[len(self.learnt) - self.validated :]
        for side, marks in (("test", self.tested), ("train", self.learnt), ("val", val)):
            sides[np.isin(digests, marks[:, 0])] = side
        return sides


def subject_digests(names: Sequence[str]) -> np.ndarray:
    """`P007` and `p7` are one subject."""
    spellings = (_LEADING_ZEROS.sub("", name).casefold() for name in names)
    return np.array([digest(name.encode(errors="replace")) for name in spellings], np.int64)


def find_again(
    wanted: np.ndarray, folders: Sequence[str], shape: Shape, rendering: Rendering
) -> list[tuple[Store, np.ndarray]]:
    """The rows of the photos with the `wanted` digests that the cache or the folders still hold."""
    found, rendering = [], replace(rendering, intensity_range=None)  # No thumbnail depends on it.
    for folder in map(Path, folders):
        with suppress(UserError, OSError):  # The caller says how many could not be found.
            root = as_folder(folder) if folder.is_file() else folder
            store = decode_photos(root, [], shape, rendering)[0]
            if root.is_dir() and not np.isin(wanted, store.digests).all():
                store = decode_photos(root, list_folder(root).photos, shape, rendering)[0]
            here, rows, _ = np.intersect1d(store.digests, wanted, return_indices=True)
            found.append((store, rows))
            wanted = np.setdiff1d(wanted, here)
        if not len(wanted):
            break
    return found
