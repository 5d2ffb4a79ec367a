"""A data set's sides, cut anew for cross-validation or for a model that learns every image."""

from dataclasses import replace

import numpy as np

from cnnlab.data.images import ImageSet, Splits, join_sets
from cnnlab.data.split import deal, deal_folds

NEVER_HELD_OUT = -1
_FEW_TEST_IMAGES = 100  # At 90%, the interval on these is 12 points wide.


def pooled_sides(splits: Splits) -> list[str]:
    """A test set that came with the data stays out."""
    return ["train", "val"] if splits.test_was_given else ["train", "val", "test"]


def pool_of(splits: Splits) -> tuple[ImageSet, np.ndarray]:
    """The images to cross-validate on, and their positions in all sides, one after another.

    Photos are in order of name, which does not depend on the side that each was on.
    """
    sides, own = splits.sides, splits.without_rehearsed().sides
    starts = dict(zip(sides, np.cumsum([0, *map(len, sides.values())]), strict=False))
    names = pooled_sides(splits)
    positions = np.concatenate([starts[side] + np.arange(len(own[side])) for side in names])
    pool = _together([own[side] for side in names])
    order = np.arange(len(pool)) if pool.digests is None else np.argsort(pool.ids, kind="stable")
    return pool[order], positions[order]


def has_thin_test_set(splits: Splits) -> bool:
    """Whether a test set of our own cutting is mostly noise, or lacks a class."""
    lacks_a_class = min(splits.class_counts()["test"]) == 0
    return not splits.test_was_given and (len(splits.test) < _FEW_TEST_IMAGES or lacks_a_class)


def folds_of(pool: ImageSet, count: int, seed: int) -> np.ndarray:
    """Each image's fold. What a checkpoint has learnt from cannot test a model made from it."""
    is_fair = np.ones(len(pool), bool)
    if pool.learnt is not None and pool.groups is not None:
        is_fair = ~np.isin(pool.groups, pool.groups[pool.learnt])
    fair, folds = pool[is_fair], np.full(len(pool), NEVER_HELD_OUT)
    if len(fair):
        folds[is_fair] = deal_folds(fair.labels, count, seed, fair.groups)
    return folds


def for_fold(splits: Splits, is_held_out: np.ndarray, val_fraction: float, seed: int) -> Splits:
    """A fold's images are the test set, and validation comes out of the others."""
    pool = pool_of(splits)[0]
    rest = pool[~is_held_out]
    is_val = deal(rest.labels, [val_fraction], seed, rest.groups) == 0
    return replace(
        splits, train=rest[~is_val], val=rest[is_val], test=pool[is_held_out], overlap=None
    )


def for_final(splits: Splits) -> Splits:
    """Everything trains but a test set that came with the data."""
    pool = pool_of(splits)[0]
    if splits.test_was_given:
        note = "Your own test set stays out of training, also with final=true."
        return replace(splits, train=pool, val=pool[:0], notes=[*splits.notes, note])
    return replace(splits, train=pool, val=pool[:0], test=pool[:0], overlap=None)


def _together(parts: list[ImageSet]) -> ImageSet:
    if all(part.pixels is parts[0].pixels for part in parts):
        return join_sets(parts)
    pixels = np.concatenate([part.load() for part in parts])
    joined = join_sets([replace(part, pixels=pixels) for part in parts])
    return replace(joined, rows=np.arange(len(pixels)))
