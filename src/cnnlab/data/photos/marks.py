"""What a checkpoint keeps of a photo to know it again, even resized or saved anew.

A mark is 72 bytes: the file's digest, and a sketch of its edges that cannot be viewed as a picture.
"""

import numpy as np
import torch
from torch.nn import functional

from cnnlab.data.photos.twins import SAME, edge_maps, twin_pairs

_SKETCH = 32  # Numbers for each of the two edge maps.


def make_marks(digests: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    even, odd = edge_maps(thumbnails)
    # RandomState's stream is frozen for good, which stored marks depend on.
    directions = np.random.RandomState(0).standard_normal((even.shape[1], _SKETCH))
    projection = torch.from_numpy(directions).float()
    sketches = functional.normalize(torch.cat([even @ projection, odd @ projection], 1))
    return np.column_stack([digests, (127 * sketches).round().char().numpy().view(np.int64)])


def recognise(marks: np.ndarray, known: np.ndarray, by_sketch: bool) -> np.ndarray:
    """For each mark, whether it is of a photo among the `known` ones."""
    found = np.isin(marks[:, 0], known[:, 0])
    if by_sketch and len(known) and not found.all():
        others = np.flatnonzero(~found)
        stored = np.concatenate([marks[others], known])[:, 1:].copy().view(np.int8)
        sketches = functional.normalize(torch.from_numpy(stored).float())
        even, odd = sketches.chunk(2, 1)
        pairs = np.sort(twin_pairs(even, odd, least=SAME), axis=0)
        found[others[pairs[0, (pairs[0] < len(others)) & (pairs[1] >= len(others))]]] = True
    return found
