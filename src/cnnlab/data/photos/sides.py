"""Each photo's side: the user's choice first, then a checkpoint's, then the splitter's."""

from dataclasses import replace

import numpy as np

from cnnlab.data.copies.links import connect
from cnnlab.data.images import ImageSet
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.provenance import Provenance, subject_digests
from cnnlab.data.split import FREE, deal
from cnnlab.errors import UserError


def join_groups(families: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """A number for each group: the photos that share a subject or a family, directly or not.

    It comes from a subject's name where there is one, so more photos of them do not change it.
    """
    named = np.flatnonzero(subjects != "")
    names, subject_of = np.unique(subject_digests(subjects[named].tolist()), return_inverse=True)
    numbers, family_of = np.unique(families, return_inverse=True)
    numbers = np.concatenate([names, numbers])
    group_of = connect(len(numbers), subject_of, len(names) + family_of[named])
    first = np.unique(group_of, return_index=True)[1]
    return numbers[first][group_of[len(names) + family_of]]


def loosen_if_unsplittable(photos: ImageSet, source: str = "") -> tuple[ImageSet, str]:
    """Where whole groups would leave most classes unscored, smaller groups and what that means.

    `source` says where the subjects were found.
    """
    assert photos.families is not None and photos.digests is not None and photos.groups is not None

    def splittable(groups: np.ndarray) -> int:
        pairs = np.unique(np.stack([photos.labels, groups]), axis=1)
        return int((np.bincount(pairs[0]) > 1).sum())

    at_best = splittable(photos.digests)
    needed = min(at_best, max(2, at_best / 2))
    if splittable(photos.groups) >= needed:
        return photos, ""
    if splittable(photos.families) >= needed:
        found = f" (by {source})" if source else ""
        return replace(photos, groups=photos.families), (
            f"There are too few subjects{found} to keep some for testing, so the same ones are in"
            " training and in the test set. The score is for new photos of these subjects, and says"
            " nothing of new ones."
        )
    return replace(photos, groups=photos.digests, families=photos.digests), (
        "Whole classes are single chains of near-identical photos, as from one video each, so the"
        " chains had to be cut to get a test set. The score is for these scenes, and says nothing"
        " of new ones."
    )


def choose_sides(
    photos: ImageSet,
    given: np.ndarray,
    shares: dict[str, float],
    seed: int,
    earlier: Provenance | None,
    pins: dict[str, str],
) -> np.ndarray:
    """Cut the sides in `shares` out of the photos that are `given` as "train"."""
    assert photos.groups is not None and photos.learnt is not None and photos.digests is not None
    pinned = np.array([pins.get(photo, "") for photo in photos.ids], dtype=object)
    given = np.where(np.isin(pinned, ["", *shares]), given, pinned)  # A side that is not cut.
    train, pool = len(shares), given == "train"
    fixed = np.where(pinned == "", earlier.sides_of(photos.digests), pinned) if earlier else pinned
    placed = np.where(fixed == "", FREE, train)
    for part, side in enumerate(shares):
        placed[fixed == side] = part
    # Whatever was learnt, or shares a group with the user's validation set, is no fair test.
    is_unfair = photos.learnt | np.isin(photos.groups, photos.groups[given == "val"])
    placed[is_unfair & ~np.isin(photos.groups, photos.groups[pool & (placed != FREE)])] = train
    labels, groups = photos.labels[pool], photos.groups[pool]
    parts = deal(labels, list(shares.values()), seed, groups, placed[pool], steady=True)
    sides = given.copy()
    sides[pool] = np.array([*shares, "train"], dtype=object)[parts]
    if "val" in shares and "val" not in sides:  # All that could validate were placed in training.
        rest = np.flatnonzero(sides == "train")
        sides[rest[deal(photos.labels[rest], [shares["val"]], seed, photos.groups[rest]) == 0]] = (
            "val"
        )
    return sides


def refuse_only_learnt_subjects(photos: ImageSet, manifest: Manifest, earlier: Provenance) -> None:
    """For photos that gave no test set: say so if learnt subjects are the cause."""
    new = photos.ids[earlier.sides_of(photos.content_digests()) == ""]
    if known := len(manifest.of_learnt_subjects.intersection(new)):
        raise UserError(
            "No images are left for a test set: the checkpoint has learnt the subjects of"
            f" {known:,} of the {len(new):,} new photos (by {manifest.subject_source}). Add photos"
            " of other subjects, or say data.group=none to test on new photos of known subjects."
        )
