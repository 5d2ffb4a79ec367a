"""Which images a checkpoint may honestly be scored on."""

from dataclasses import replace

import numpy as np

from cnnlab.data.images import ImageSet, Splits, join_sets
from cnnlab.data.module import ImageData
from cnnlab.errors import UserError, listing
from cnnlab.runs.checkpoint import Checkpoint


def exam_set(
    data: ImageData, checkpoints: list[Checkpoint], classes: list[str], own: bool
) -> Splits:
    """The data as a test set only, labelled with the checkpoints' `classes`.

    `own` asks for the first checkpoint's own test photos, whatever has been added to their folder.
    """
    notes: list[str] = []
    splits, images = data.splits, data.splits.test
    if images.digests is not None:
        images, notes = _unseen_photos(data, checkpoints, own)
    number = {name.casefold(): position for position, name in enumerate(classes)}
    labels = np.array([number.get(name.casefold(), -1) for name in splits.classes])[images.labels]
    if (labels < 0).all():
        raise UserError(
            f"The data's classes ({listing(splits.classes, 8)}) are not the checkpoint's"
            f" ({listing(classes, 8)}). Classes are matched by name."
        )
    foreign = [
        {"file": image, "reason": f"the checkpoint has no class {splits.classes[label]}"}
        for image, label in zip(images.ids[labels < 0], images.labels[labels < 0], strict=True)
    ]
    if foreign:
        names = listing(splits.classes[label] for label in np.unique(images.labels[labels < 0]))
        notes.append(
            f"{len(foreign)} images are not scored, as the checkpoint does not know their class:"
            f" {names}."
        )
    test = replace(images, labels=labels)[labels >= 0]
    return Splits(classes, test[:0], test[:0], test, splits.layout, notes, splits.skipped + foreign)


def _unseen_photos(
    data: ImageData, checkpoints: list[Checkpoint], own: bool
) -> tuple[ImageSet, list[str]]:
    splits, notes = data.splits, []
    photos = join_sets(list(splits.sides.values()))
    assert photos.digests is not None and photos.families is not None
    learnt = np.array([data.recognise(photos, each.marks("learnt")) for each in checkpoints])
    if own:
        tested = checkpoints[0].marks("tested")[:, 0]
        wanted = np.isin(photos.digests, tested)
        if gone := len(np.setdiff1d(tested, photos.digests)):
            notes.append(f"{gone} of the run's test photos have been changed or removed since.")
        leaks = learnt.any(0) & ~learnt[0]
    else:
        wanted = np.ones(len(photos), bool)
        leaks = np.isin(photos.families, photos.families[learnt.any(0)])
    if splits.test_was_given:
        wanted &= np.arange(len(photos)) >= len(photos) - len(splits.test)
    if left_out := int((wanted & leaks).sum()):
        notes.append(
            f"{left_out} photos are not scored, as a checkpoint has learnt from them or their"
            " twins."
        )
    if not (wanted & ~leaks).any():
        raise UserError(f"There are no photos left to score. {' '.join(notes)}")
    return photos[wanted & ~leaks], notes
