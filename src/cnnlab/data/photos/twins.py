"""Finding identical and near-identical photos, in time that grows with n log n."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional

THUMBNAIL = 16
SAME = 0.97  # Edge maps this alike are the same photo, resized or saved again.
_ALIKE = 0.75  # From here up they may be a crop or a retouch...
_MARGIN = 0.15  # ...if they stand this far above the photo's other neighbours.
_NEIGHBOURS = 8
_ALL_PAIRS, _LEAF, _TREES = 4096, 512, 12


def find_families(thumbnails: np.ndarray, digests: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each photo, the smallest digest among the photos that it is a twin of."""
    distinct, first, copy_of = np.unique(digests, return_index=True, return_inverse=True)
    thumbnails, labels = thumbnails[first], labels[first]
    left, right = twin_pairs(*edge_maps(thumbnails))
    # The same outline in another colour and another class is another photo.
    rivals = np.flatnonzero(labels[left] != labels[right])
    colours = thumbnails.reshape(len(first), 4, -1, 3).mean(2)
    gaps = np.abs(colours[left[rivals]] - colours[right[rivals]]).max((1, 2), initial=0)
    left, right = np.delete(left, rivals[gaps > 10]), np.delete(right, rivals[gaps > 10])
    links = coo_array((np.ones(len(left), bool), (left, right)), shape=(len(first), len(first)))
    _, family_of = connected_components(links, directed=False)
    return distinct[np.unique(family_of, return_index=True)[1]][family_of][copy_of]


def edge_maps(thumbnails: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each photo's edges, as the part that mirroring keeps and the part that it negates."""
    grey = torch.from_numpy(thumbnails.mean(3, dtype=np.float32))
    edges = []
    for sign in (1, -1):
        half = (grey + sign * grey.flip(2))[:, :, : THUMBNAIL // 2 + 1]
        down = half[:, :, :-1].diff(dim=1)
        edges.append(torch.cat([down.flatten(1), half.diff(dim=2).flatten(1)], 1))
    even, odd = functional.normalize(torch.cat(edges, 1)).chunk(2, 1)
    return even, odd


def twin_pairs(even: Tensor, odd: Tensor, least: float = _ALIKE) -> tuple[np.ndarray, np.ndarray]:
    crowd = torch.zeros(len(even))  # How alike each photo's eighth-closest neighbour is.
    found = []
    for leaf in _leaves(even):
        evens, odds = even[leaf], odd[leaf]
        alike = (odds @ odds.T).abs_().addmm_(evens, evens.T).fill_diagonal_(0)
        scores, nearest = alike.topk(min(_NEIGHBOURS, len(leaf)))
        crowd[leaf] = crowd[leaf].maximum(scores[:, -1])
        # In a burst of many twins, each also links to the first, so that they form one family.
        bursts = (scores[:, -1] >= SAME).nonzero()[:, 0]
        nearest[bursts, -1] = (alike[bursts] >= SAME).byte().argmax(1)
        at, rank = (scores >= least).nonzero().T
        found.append((leaf[at], leaf[nearest[at, rank]], scores[at, rank]))
    left, right, score = map(torch.cat, zip(*found, strict=True))
    is_twin = (score >= SAME) | (score >= crowd[left].maximum(crowd[right]) + _MARGIN)
    return left[is_twin].numpy(), right[is_twin].numpy()


def _leaves(points: Tensor) -> Iterator[Tensor]:
    """Small groups to compare within. Twins share a leaf in nearly every forest of random cuts."""
    if len(points) <= _ALL_PAIRS:
        yield torch.arange(len(points))
        return
    generator = torch.Generator().manual_seed(0)
    for _ in range(_TREES):
        directions = points @ torch.randn(points.shape[1], 32, generator=generator)
        groups = [torch.arange(len(points))]
        for direction in directions.T:
            if len(groups[0]) > _LEAF:
                groups = [half for g in groups for half in g[direction[g].argsort()].chunk(2)]
        yield from groups
