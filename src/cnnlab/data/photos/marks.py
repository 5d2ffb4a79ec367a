"""What a checkpoint keeps of a photo to know it again, even resized or saved anew.

A mark is 72 bytes: the file's digest, and a sketch of its edges that cannot be viewed as a picture.
"""

from functools import cache

import numpy as np
import torch
from torch.nn import functional

from cnnlab.data.copies.thumbnail import THUMBNAIL

_SIDE = 16
_SKETCH = 32  # Numbers for each of the two edge maps.
_SAME = 0.97


def make_marks(digests: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [digests, (127 * _sketches(thumbnails)).round().char().numpy().view(np.int64)]
    )


def look_the_same(thumbnails: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """For each thumbnail, whether it has one of the marks' sketches, turned or mirrored or not."""
    stored = torch.from_numpy(marks[:, 1:].copy().view(np.int8)).float()
    even, odd = functional.normalize(stored).chunk(2, 1)
    known = torch.cat([torch.cat([even, odd], 1), torch.cat([even, -odd], 1)])
    found = torch.zeros(len(thumbnails), dtype=torch.bool)
    for turns in range(4):
        sketches = _sketches(np.rot90(thumbnails, turns, (1, 2)))
        for part in known.split(8192):
            found |= (sketches @ part.T).amax(1) >= _SAME
    return found.numpy()


def _sketches(thumbnails: np.ndarray) -> torch.Tensor:
    """Projections of the edges that mirroring keeps, and of those that it negates."""
    greys = torch.from_numpy(thumbnails.astype(np.float32))
    greys = functional.avg_pool2d(greys[:, None], THUMBNAIL // _SIDE)[:, 0]
    parts = []
    for sign in (1, -1):
        half = (greys + sign * greys.flip(2))[:, :, : _SIDE // 2 + 1]
        edges = torch.cat([half[:, :, :-1].diff(dim=1).flatten(1), half.diff(dim=2).flatten(1)], 1)
        parts.append(edges @ _projection(edges.shape[1]))
    return functional.normalize(torch.cat(parts, 1))


@cache
def _projection(length: int) -> torch.Tensor:
    # RandomState's stream is frozen for good, which stored marks depend on.
    return torch.from_numpy(np.random.RandomState(0).standard_normal((length, _SKETCH))).float()
