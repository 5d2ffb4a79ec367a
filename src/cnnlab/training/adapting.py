"""What a run decides once it has seen its data: the classes to keep and augmentations to drop.

Each decision goes into the run's record, from which a resumed run takes it.
"""

from dataclasses import replace

import numpy as np

from cnnlab.classes import match_classes
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.data.augment_check import harmful_augmentations
from cnnlab.data.images import Splits
from cnnlab.data.module import ImageData
from cnnlab.data.photos.module import Photos
from cnnlab.data.photos.provenance import Provenance
from cnnlab.errors import UserError, listing
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.record import RunRecord
from cnnlab.training.lineage import read_lineage
from cnnlab.training.rehearsal import keep_classes, lost_classes


def meet_source(
    config: TrainConfig, data: ImageData, record: RunRecord, earlier: Checkpoint, is_new: bool
) -> tuple[list[Splits], list[int]]:
    """Widen the data by the source's classes.

    Returns the earlier runs' photos, and the kept classes that have no images to train on.
    """
    splits, known, lineage = data.splits, earlier.blueprint.classes, []
    if earlier.blueprint.task != splits.task.name:  # Its photos say nothing of other tags.
        if config.keep_classes is True:
            raise UserError(
                f"keep_classes=true cannot keep the source's {earlier.blueprint.task}, as the data"
                f" has {splits.task.name}."
            )
        return [], []
    shares_a_class = max(match_classes(splits.classes, known)) >= 0
    keeps = shares_a_class if config.keep_classes == "auto" else config.keep_classes
    if isinstance(data, Photos) and (shares_a_class or keeps):
        learnt = Provenance.from_stored(record.provenance)
        lineage = read_lineage(config, record.ancestors, earlier, learnt)
        lineage = [each for each in lineage if each.task is splits.task]
    if is_new:
        tested = data.seen[0].tested[:, 0]
        lost = lost_classes(splits, known, earlier.record.kept, tested, lineage)
        record.kept, record.dropped = (lost, []) if keeps else ([], lost)
    if dropped := record.dropped:
        caveat = (
            f"The data has no {listing(dropped, 8)}, so the model no longer knows them."
            " keep_classes=true keeps them."
        )
        data.splits = replace(splits, caveats=[*splits.caveats, caveat])
    if record.kept:
        rehearsal = keep_classes(splits, record.kept, lineage)
        if not is_new and rehearsal.splits.rehearsed != record.rehearsed:
            places = listing(
                path for each in record.ancestors for path in as_list(each["data"]["path"])
            )
            raise UserError(
                f"The run rehearses photos of its source, which have changed or left {places}. Put"
                f" them back, or start a new run with finetune={config.run_dir}"
            )
        data.splits, record.rehearsed = rehearsal.splits, rehearsal.splits.rehearsed
        return lineage, rehearsal.unseen
    # Where the run's own test set holds all of theirs, a second score would say nothing new.
    is_covered = (
        np.isin(old.test.content_digests(), splits.test.content_digests()) for old in lineage
    )
    return [] if all(each.all() for each in is_covered) else lineage, []


def leave_out_harmful_augmentations(data: ImageData, record: RunRecord, is_new: bool) -> None:
    """Published sets come with augmentations that suit them. Photos may show anything."""
    splits, augment = data.splits, data.augment
    if not (augment.verify and isinstance(data, Photos)):
        record.left_out = {}
    elif is_new:
        for name, pair in harmful_augmentations(splits.train, augment).items():
            record.left_out[name] = [splits.classes[label] for label in pair]
    # A source's finding holds as long as both of its classes do.
    record.left_out = {
        name: pair
        for name, pair in record.left_out.items()
        if getattr(augment, name) and min(match_classes(pair, splits.classes)) >= 0
    }
    notes = [
        f"augment.{name} is left out, because it makes {first} and {second} look alike."
        " augment.verify=false keeps it."
        for name, (first, second) in record.left_out.items()
    ]
    data.augment = augment.without(record.left_out)
    data.splits = replace(splits, notes=splits.notes + notes)
