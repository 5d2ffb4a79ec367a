"""Which images a checkpoint may honestly be scored on."""

from dataclasses import replace
from itertools import compress

import numpy as np

from cnnlab.classes import match_classes
from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.data.photos.module import Photos
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.photos.sides import loosen_if_unsplittable
from cnnlab.errors import UserError, listing, plural
from cnnlab.tasks.task import Task


def unseen_test_set(data: ImageData, task: Task, classes: list[str], own: bool) -> Splits:
    """The data as a test set only, labelled with the `classes` of the checkpoints in `data.seen`.

    `own` asks for the first checkpoint's own test photos, whatever has been added to their folder.
    """
    if isinstance(data, Photos):
        splits = _own_test_photos(data) if own else _unseen_photos(data)
    else:
        splits = replace(data.splits, notes=[])
    images, notes = splits.test, splits.notes
    if images.task.name != task.name:
        raise UserError(
            f"The checkpoint answers with {task.name}, but the data has {images.task.name}."
            " data.tags= says how labels are read."
        )
    known, is_known = images.relabelled(splits.classes, classes)
    if not is_known.any():
        raise UserError(
            f"The data's classes ({listing(splits.classes, 8)}) are not the checkpoint's"
            f" ({listing(classes, 8)}). Classes are matched by name."
        )
    left_out = images[~is_known]
    foreign = [
        {"file": image, "reason": f"the checkpoint has no class {label}"}
        for image, label in zip(left_out.ids, left_out.spelled(splits.classes), strict=True)
    ]
    is_new = (np.array(match_classes(splits.classes, classes)) < 0) & (
        images.counts(len(splits.classes)) > 0
    )
    names = listing(compress(splits.classes, is_new))
    if names and not foreign:
        notes.append(f"The checkpoint does not know {names}, which the scores pass over.")
    elif foreign:
        notes.append(
            f"{len(foreign)} images are not scored, as the checkpoint does not know their class:"
            f" {names}."
        )
    test = known[is_known]
    reviewed = data.manifest.review_caveats(test.ids) if isinstance(data, Photos) else []
    return replace(
        splits,
        classes=classes,
        train=test[:0],
        val=test[:0],
        test=test,
        skipped=splits.skipped + foreign,
        overlap=None if splits.overlap is None else splits.overlap[is_known],
        caveats=splits.caveats + unknown_overlap(data.seen) + reviewed,
    )


def unknown_overlap(seen: list[Provenance]) -> list[str]:
    if all(each.is_complete for each in seen):
        return []
    return [
        "A checkpoint behind this model does not say what it learnt from, so its overlap with the"
        " test images is unknown, and may flatter the score."
    ]


def _own_test_photos(data: Photos) -> Splits:
    """The photos that the first checkpoint was tested on, wherever they now lie in the folder."""
    photos, own = data.photos, data.seen[0]
    digests = photos.images.content_digests()
    sides = own.sides_of(digests)
    was_tested = np.isin(digests, own.tested[:, 0])
    if "test" in photos.given:  # A file may have been on two of the user's sides.
        was_tested &= (photos.given == "test") | (sides == "test")
    if not len(own.tested):
        raise UserError(
            "The run has no test photos of its own, as with final=true. Name new photos with"
            " data.path=."
        )
    if not was_tested.any():
        raise UserError(f"None of the run's test photos is in {data.location} any more.")
    images, caveat = photos.images, ""
    if "test" not in photos.given:
        images, caveat = loosen_if_unsplittable(images, data.manifest.subject_source)
    notes = []
    if gone := len(np.setdiff1d(own.tested[:, 0], digests)):
        notes.append(f"{gone} of the run's test photos have been changed or removed since.")
    # The run's own subjects and chains were cut on purpose; another member's are still known.
    others = np.concatenate([own.learnt[:0], *(each.learnt for each in data.seen[1:])])
    overlap = np.isin(digests, others[:, 0]) if caveat else _shares_a_learnt_group(images)
    return replace(
        _as_test_set(data, images[was_tested]),
        notes=notes,
        overlap=overlap[was_tested],
        caveats=([caveat] if caveat else []) + photos.caveats,
    )


def _unseen_photos(data: Photos) -> Splits:
    """The user's test folder, or else every photo but the very files that were learnt."""
    photos, images = data.photos, data.photos.images
    overlap = _shares_a_learnt_group(images)
    wanted = photos.given == "test"
    if not wanted.any():
        learnt = np.concatenate([each.learnt[:, 0] for each in data.seen])
        wanted = ~np.isin(images.content_digests(), learnt)
        candidates = np.ones(len(images), bool)
    else:
        candidates = wanted
    notes = list(photos.notes)
    if left_out := int((candidates & overlap).sum()):
        notes.append(
            f"{plural(left_out, 'photo is', 'photos are')} not scored, as a checkpoint has learnt"
            " from them, their copies or their subjects."
        )
    if not (wanted & ~overlap).any():
        hint = (
            " data.group=none scores new photos of known subjects."
            if data.manifest.subjects
            else ""
        )
        raise UserError(f"There are no photos left to score. {notes[-1]}{hint}")
    return replace(
        _as_test_set(data, images[wanted]),
        notes=notes,
        overlap=overlap[wanted],
        lists_overlap=False,
        caveats=photos.caveats,
    )


def _as_test_set(data: Photos, test: ImageSet) -> Splits:
    photos = data.photos
    return Splits(
        photos.classes, test[:0], test[:0], test, data.manifest.layout, skipped=photos.skipped
    )


def _shares_a_learnt_group(images: ImageSet) -> np.ndarray:
    assert images.groups is not None
    return np.isin(images.groups, images.groups[images.learnt])
