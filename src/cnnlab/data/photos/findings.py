"""What the user should know about a set of photos before trusting a score from it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from cnnlab.data.copies.families import same_picture
from cnnlab.data.images import Conflict, ImageSet, Splits
from cnnlab.data.module import UNBALANCED
from cnnlab.data.photos.kinship import Kinship
from cnnlab.data.photos.provenance import Provenance, subject_digests
from cnnlab.errors import listing, plural

_FEW = 10
_MOST_NAMED = 5
_SAME_TINT, _TINT_CELLS = 5, 6  # Grey levels, in each of so many cells a side.


def describe_groups(photos: ImageSet, sides: np.ndarray, source: str) -> list[str]:
    """The subjects and the families of copies, and whether the split keeps them whole."""
    assert photos.families is not None and photos.subjects is not None
    notes = []
    named = np.flatnonzero(photos.subjects != "")
    if source and (subjects := _members(subject_digests(photos.subjects[named].tolist()), least=1)):
        examples = listing(dict.fromkeys(photos.subjects[named]), 3).partition(" and ")[0]
        notes.append(
            f"{plural(len(named), 'photo falls', 'photos fall')} into"
            f" {plural(len(subjects), 'subject')} by {source},"
            f" such as {examples}. {_whole([named[each] for each in subjects], sides)}"
            " data.group=none turns this off."
        )
    if families := _members(photos.families):
        notes.append(
            f"{sum(map(len, families)):,} photos match others closely, as copies and bursts do, in"
            f" {plural(len(families), 'family', 'families')}. {_whole(families, sides)}"
        )
    return notes


def describe_limits(kinship: Kinship) -> list[str]:
    """Where copies may have been missed."""
    notes = []
    if kinship.look_alikes:
        notes.append(
            f"{kinship.look_alikes:,} photos look alike across classes, as from one machine or a"
            " fixed camera, so only their close copies were grouped. If they come in videos or"
            " sessions, name those with data.group=."
        )
    if kinship.out_of_reach:
        notes.append(
            f"Of the photos that the checkpoint learnt from, {kinship.out_of_reach:,} can no longer"
            " be found, so tilted or cropped copies of those are not recognised."
        )
    return notes


def describe_unknown_subjects(photos: ImageSet, seen: Sequence[Provenance]) -> list[str]:
    """Without a list, learnt subjects are known only through learnt photos that are at hand."""
    assert photos.subjects is not None
    unlisted = [each.learnt[:, 0] for each in seen if not each.lists_subjects]
    are_at_hand = all(np.isin(learnt, photos.content_digests()).all() for learnt in unlisted)
    if are_at_hand or not any(photos.subjects):
        return []
    return [
        "A checkpoint behind this model does not say which subjects it learnt from, so the overlap"
        " of subjects is unknown, and may flatter the score."
    ]


def describe_unlabelled(skipped: dict[str, str]) -> list[str]:
    count = len([reason for reason in skipped.values() if reason.startswith("no label")])
    if not count:
        return []
    return [f"{plural(count, 'photo has', 'photos have')} no label, and took no part."]


def find_conflicts(photos: ImageSet) -> list[Conflict]:
    """A pair from each family that has several labels."""
    assert photos.families is not None
    conflicts, digests = [], photos.content_digests()
    for family in _members(photos.families):
        first = family[0]
        others = family[~photos.task.hits(photos.targets[family], photos.targets[first])]
        if not len(others):
            continue
        rivals, own = photos[others[:50]].load(), photos[family[:1]].load()
        is_same = same_picture(rivals.mean(3), own.mean(3)) & _same_tint(rivals, own)
        if photos.shape[2] == 1:  # Decoded without colour, only equal files are sure to be.
            is_same = digests[others[:50]] == digests[first]
        second = others[is_same.argmax()]
        conflicts.append(Conflict(photos.ids[first], photos.ids[second], bool(is_same.any())))
    return conflicts


def describe_conflicts(conflicts: list[Conflict], labels: dict[str, str]) -> list[str]:
    notes = []
    for is_same, opening, joint in (
        (True, "The same photo appears under two labels", " = "),
        (False, "Photos that match closely have different labels", " and "),
    ):
        pairs = [
            joint.join(f"{photo} ({labels[photo]})" for photo in (each.first, each.second))
            for each in conflicts
            if each.is_same == is_same
        ]
        notes += [f"{opening}: {listing(pairs, 20, '; ')}"] if pairs else []
    return notes


def describe_overlap(splits: Splits) -> list[str]:
    """The held-out photos that share a group with a learnt one."""
    notes, val, train = [], splits.val, splits.train
    if splits.overlap is not None and splits.overlap.any():
        notes.append(
            f"{splits.overlap.sum():,} of the {len(splits.test):,} test photos share an original or"
            " a subject with a training or validation photo:"
            f" {listing(splits.test.ids[splits.overlap], 3)}."
        )
    assert val.groups is not None and train.groups is not None
    if shared := int(np.isin(val.groups, train.groups).sum()):
        notes.append(
            f"{shared:,} of the {len(val):,} validation photos share an original or a subject with"
            " a training photo, which flatters the validation score."
        )
    return notes


def describe_large_groups(
    photos: ImageSet, sides: np.ndarray, classes: list[str], share: float
) -> list[str]:
    """The classes whose test photos are far from `share` because their groups are large."""
    assert photos.groups is not None
    positions, numbers = photos.task.members(photos.targets)
    totals = np.bincount(numbers)
    tested = np.bincount(numbers[sides[positions] == "test"], minlength=len(totals))
    members = np.stack([numbers, photos.groups[positions]])
    pairs, sizes = np.unique(members, axis=1, return_counts=True)
    largest = np.zeros(len(totals), np.int64)
    np.maximum.at(largest, pairs[0], sizes)
    is_off = (tested < share * totals / 2) | (tested > 2 * share * totals)
    affected = [
        f"{classes[n]} has {tested[n]:,} of its {totals[n]:,} photos in it, and a group of"
        f" {largest[n]:,}"
        for n in np.flatnonzero(is_off & (largest > np.maximum(2, share * totals)))
    ]
    if not affected:
        return []
    return [
        f"The test set is far from its {share:.0%}, because copies, chains of frames and subjects"
        f" stay whole: {listing(affected, _MOST_NAMED, '; ')}. Photos of other scenes or subjects"
        " would mend that."
    ]


def describe_classes(counts: dict[str, list[int]], classes: list[str]) -> list[str]:
    names, train, test = (
        np.array(classes, dtype=object),
        np.array(counts["train"]),
        np.array(counts["test"]),
    )
    totals = train + test + counts["val"]
    notes = [
        f"{message}: {listing(names[affected], 20)}."
        for affected, message in (
            (totals < _FEW, f"Too few photos (under {_FEW}) to learn or score these classes well"),
            (test == 0, "No test photos, and so no score, for"),
            (train == 0, "No training photos, so the model cannot learn"),
        )
        if affected.any()
    ]
    if train.any() and train.max() >= UNBALANCED * train[train > 0].min():
        notes.append(
            f"The classes are unbalanced: from {train[train > 0].min()} to {train.max()} training"
            " photos. Rare ones weigh more in the loss; read the macro scores beside the accuracy."
        )
    return notes


def _same_tint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By cells, as JPEG keeps only coarse colour, and a whole photo's colours may cancel out."""
    gaps = torch.from_numpy(first.astype(np.float32) - second).permute(0, 3, 1, 2)
    tints = functional.adaptive_avg_pool2d(gaps - gaps.mean(1, keepdim=True), _TINT_CELLS)
    return (tints.abs().amax((1, 2, 3)) < _SAME_TINT).numpy()


def _members(keys: np.ndarray, least: int = 2) -> list[np.ndarray]:
    positions = defaultdict(list)
    for position, key in enumerate(keys.tolist()):
        positions[key].append(position)
    return [np.array(each) for each in positions.values() if len(each) >= least]


def _whole(groups: list[np.ndarray], sides: np.ndarray) -> str:
    if cut := sum(len(set(sides[group])) > 1 for group in groups):
        return f"The split that was given is kept, though it parts {cut:,} of them."
    return "Each stays on one side of the split."
