"""Fine-tuning without forgetting: the source's classes are kept, and its photos are rehearsed."""

import tempfile
from dataclasses import dataclass, field, replace

import numpy as np

from cnnlab.classes import match_classes
from cnnlab.data.images import ImageSet, Splits, join_sets, natural_order
from cnnlab.errors import listing, plural

_LEAST_REHEARSED = {"train": 200, "val": 30}  # Of each class, if the source had as many.


@dataclass(frozen=True)
class Rehearsal:
    splits: Splits
    unseen: list[int] = field(default_factory=list)  # Kept classes with no images to train on.


def lost_classes(
    splits: Splits, classes: list[str], kept: list[str], tested: np.ndarray, earlier: list[Splits]
) -> list[str]:
    """The source's `classes` that the data lacks, but for those whose photos it has relabelled.

    The source had itself `kept` some, and `tested` holds the digests of its test photos.
    """
    matches = match_classes(classes, splits.classes)
    lacking = [name for name, match in zip(classes, matches, strict=True) if match < 0]
    share_here = np.isin(tested, _digests(splits)).mean() if len(tested) else 0
    has_new_class = min(match_classes(splits.classes, classes)) < 0
    if share_here == 1 or (share_here >= 0.8 and has_new_class):  # Its photos are here, renamed.
        return [name for name in lacking if name in kept]
    for old in earlier:
        photos = join_sets(list(old.sides.values()))
        is_here = np.isin(photos.content_digests(), _digests(splits))
        shares = photos[is_here].counts(len(old.classes)) / photos.counts(len(old.classes)).clip(1)
        renamed = {old.classes[label] for label in np.flatnonzero(shares > 0.5)}
        lacking = [name for name in lacking if name not in renamed]
    return lacking


def keep_classes(splits: Splits, kept: list[str], earlier: list[Splits]) -> Rehearsal:
    """Add the `kept` classes, and to training and validation some of the `earlier` photos."""
    classes = sorted(sorted([*splits.classes, *kept]), key=natural_order)
    sides = {side: images.among(splits.classes, classes) for side, images in splits.sides.items()}
    rehearsed = {}
    for side, least in _LEAST_REHEARSED.items():
        own, taken = sides[side], _digests(splits)
        most, parts = max(least, int(np.bincount(own.labels, minlength=1).max())), []
        for old in earlier if len(own) else []:
            images = old.sides[side].among(old.classes, classes)
            images = images[~np.isin(images.content_digests(), taken)]
            taken = np.concatenate([taken, images.content_digests()])
            images = replace(images, ids=np.array([f"earlier: {i}" for i in images.ids], object))
            parts += [images[images.labels == n].spread(most) for n in np.unique(images.labels)]
        sides[side], rehearsed[side] = _copied_together([own, *parts]), sum(map(len, parts))
    counts = sides["train"].counts(len(classes))
    unseen = [classes.index(name) for name in kept if not counts[classes.index(name)]]
    note = f"The data has no {listing(kept, 8)}, which the source knows, so the model keeps them."
    if rehearsed["train"]:
        note += f" It rehearses {plural(rehearsed['train'], 'training photo')} of the source."
    if unseen:
        note += (
            f" No images of {listing((classes[n] for n in unseen), 8)} are at hand, so how well it"
            " still knows them is not measured."
        )
    notes = [*splits.notes, f"{note} keep_classes=false drops them."]
    wider = replace(
        splits, classes=classes, train=sides["train"], val=sides["val"], test=sides["test"]
    )
    return Rehearsal(replace(wider, notes=notes, rehearsed=rehearsed), unseen)


def _digests(splits: Splits) -> np.ndarray:
    return np.concatenate([images.content_digests() for images in splits.sides.values()])


def _copied_together(parts: list[ImageSet]) -> ImageSet:
    """One set from several stores. Its pixels are in a temporary file, as they may be many."""
    if len(parts) == 1:
        return parts[0]
    with tempfile.TemporaryFile() as file:
        pixels = np.memmap(file, np.uint8, "w+", shape=(sum(map(len, parts)), *parts[0].shape))
    start, moved = 0, []
    for part in parts:
        for row, source in enumerate(part.rows, start):
            pixels[row] = part.pixels[source]
        moved.append(replace(part, pixels=pixels, rows=np.arange(start, start + len(part))))
        start += len(part)
    return join_sets(moved)
