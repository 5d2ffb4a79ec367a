"""Labelled images as a frozen backbone sees them: one vector each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnnlab.data.labelled import Labelled


@dataclass(frozen=True)
class SideBySide:
    """A vector for each image, put together from its row in each of several stores."""

    stores: list[tuple[np.ndarray, np.ndarray]]  # (stored, width) float32, and each image's row.

    def __getitem__(self, which: np.ndarray | slice) -> np.ndarray:
        parts = [np.asarray(stored[rows[which]]) for stored, rows in self.stores]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)


@dataclass(frozen=True)
class FeatureSet(Labelled):
    """Like an `ImageSet`, its parts share one store and differ in `rows`."""

    vectors: SideBySide
    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray  # Images that are not independent share a number.
    tags: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = ([getattr(part, name) for part in parts] for name in ("rows", "labels", "groups"))
        tags = [part.tags for part in parts if part.tags is not None]
        rows, labels, groups = map(np.concatenate, columns)
        return cls(parts[0].vectors, rows, labels, groups, np.concatenate(tags) if tags else None)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        columns = {name: column for name, column in vars(self).items() if name != "vectors"}
        return replace(self, **{k: v[which] for k, v in columns.items() if v is not None})

    @property
    def nbytes(self) -> int:
        return self.vectors[:1].nbytes * len(self)

    def load(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.vectors[self.rows[which]]
