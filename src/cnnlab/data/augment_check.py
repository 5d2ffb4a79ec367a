"""Finding the augmentations that change an image's class, as a mirror does to a left arrow.

A quick judge, kernel ridge regression on edge directions and colours, learns once from plain images
and once from augmented ones. If it can then no longer tell two classes apart, the augmentation has
turned one into the other.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, to_unit_range

_CHECKED = ("flip", "rotation", "shift", "jitter")
_SIDE, _DIRECTIONS = 48, 12
_LEAST_CONFUSED, _LEAST_RISE, _DEVIATIONS = 0.5, 0.2, 3
_PAIRS_TRIED = 4


def harmful_augmentations(train: ImageSet, augment: Augment) -> dict[str, tuple[int, int]]:
    """For each key of `augment` that changes labels, two classes that it confuses."""
    effects = {n: Augment(**{n: getattr(augment, n)}) for n in _CHECKED if getattr(augment, n)}
    if augment.shift >= 1:  # In pixels of the full size.
        effects["shift"] = Augment(shift=min(0.9, augment.shift / min(train.shape[:2])))
    positions, numbers = train.task.members(train.targets)
    is_alone = np.bincount(positions)[positions] == 1  # Of photos with tags, those with just one.
    train = replace(train[positions[is_alone]], labels=numbers[is_alone])
    if train.families is not None:  # A copy would give its twin's label away.
        # One from each class in a family, as left arrows may be right arrows flipped.
        kin = np.stack([train.families, train.labels])
        train = train[np.unique(kin, axis=1, return_index=True)[1]]
    if not effects or len(train) < 8:
        return {}
    survey = _Judge(train.spread(int(np.clip(20 * len(np.unique(train.labels)), 300, 1500))))
    harmful = {}
    for name, effect in effects.items():
        # Among many classes each has few images, so the likeliest pairs get a trial of their own.
        for pair in survey.most_harmed(effect):
            if _Judge(train[np.isin(train.labels, pair)].spread(300)).is_confused_by(effect):
                harmful[name] = pair
                break
    return harmful


class _Judge:
    def __init__(self, sample: ImageSet) -> None:
        self._images = torch.cat([_shrunk(sample[n : n + 64]) for n in range(0, len(sample), 64)])
        self._classes, self._labels = torch.from_numpy(sample.labels).unique(return_inverse=True)
        self._plain = _describe(to_unit_range(self._images))
        self._before = _confusions(self._plain, self._plain, self._labels)

    def most_harmed(self, effect: Augment) -> list[tuple[int, int]]:
        sizes = self._labels.bincount()
        rise = (self._after(effect) - self._before).triu() / (sizes[:, None] + sizes)
        rises, places = rise.flatten().topk(min(_PAIRS_TRIED, rise.numel()))
        pairs = (divmod(place, len(sizes)) for place in places[rises > _LEAST_RISE / 2].tolist())
        return [(int(self._classes[a]), int(self._classes[b])) for a, b in pairs]

    def is_confused_by(self, effect: Augment) -> bool:
        """For two classes: whether the mistakes grow to many, and by more than chance."""
        before, after = float(self._before.max()), float(self._after(effect).max())
        # Guessing the larger class gets all of the smaller one wrong, and no more.
        at_chance = int(self._labels.bincount().min())
        is_large = (
            after >= _LEAST_CONFUSED * at_chance and after - before >= 2 * _LEAST_RISE * at_chance
        )
        return is_large and after - before >= _DEVIATIONS * (after + before) ** 0.5

    def _after(self, effect: Augment) -> Tensor:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            altered = effect(self._images, torch.rand(len(self._images)) < 0.5)
        return _confusions(_describe(altered), self._plain, self._labels)


def _shrunk(images: ImageSet) -> Tensor:
    pixels = torch.from_numpy(images.load()).permute(0, 3, 1, 2)
    small = functional.interpolate(pixels, (_SIDE, _SIDE), mode="bilinear", antialias=True)
    return small.permute(0, 2, 3, 1).contiguous()


def _describe(images: Tensor) -> Tensor:
    """Histograms of edge directions, over the whole image and its parts, and its mean colours."""
    down, across = torch.gradient(images.mean(1), dim=(1, 2))
    direction = (torch.atan2(down, across) / (2 * torch.pi) * _DIRECTIONS).round().long()
    strength = down.square() + across.square()  # Squared, so that bold edges outweigh texture.
    edges = strength.new_zeros(len(images), _DIRECTIONS, _SIDE, _SIDE)
    edges.scatter_(1, direction[:, None] % _DIRECTIONS, strength[:, None])
    cells = functional.avg_pool2d(edges, _SIDE // 4)
    parts = [
        functional.normalize(functional.avg_pool2d(cells, n).sqrt().flatten(1)) for n in (1, 2, 4)
    ]
    parts.append(functional.adaptive_avg_pool2d(images, 2).flatten(1) / 2)
    return torch.cat(parts, 1)


def _confusions(taught: Tensor, asked: Tensor, labels: Tensor) -> Tensor:
    """How often each two classes are taken for each other, each image by a fit without it."""
    distances = torch.cdist(taught, taught).square()
    width = distances.mean() + 1e-6
    gram = (-distances / width).exp() + 0.3 * torch.eye(len(taught))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    targets = functional.one_hot(labels).float()
    weights = inverse @ (targets - targets.mean(0))
    kernel = (-torch.cdist(asked, taught).square() / width).exp()
    own_part = (kernel * inverse).sum(1) / inverse.diagonal()
    predicted = (kernel @ weights - own_part[:, None] * weights).argmax(1)
    count = targets.shape[1]
    matrix = (labels * count + predicted).bincount(minlength=count**2).view(count, count)
    return (matrix + matrix.T).fill_diagonal_(0).float()
