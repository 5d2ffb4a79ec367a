"""The images on which `export int8=true` calibrates, and those on which it measures the loss."""

from collections.abc import Sequence

from cnnlab.config.schema import TrainConfig
from cnnlab.data.build import build_data
from cnnlab.data.folds import for_final
from cnnlab.errors import UserError, listing
from cnnlab.inference.int8.choosing import Photos
from cnnlab.runs.checkpoint import Checkpoint

_CALIBRATION, _MEASURED = 64, 1000


def photos_for_int8(config: TrainConfig, checkpoints: Sequence[Checkpoint]) -> Photos:
    """`config` is the first run's. The test set takes no part."""
    splits, classes = build_data(config, checkpoints).splits, checkpoints[0].blueprint.classes
    splits = for_final(splits) if config.final else splits
    train, val = (side.among(splits.classes, classes) for side in (splits.train, splits.val))
    if not len(train):
        raise UserError(
            f"int8 needs training images of the checkpoint's classes ({listing(classes, 8)}), and"
            " this data has none."
        )
    measured = (val if len(val) else train).spread(_MEASURED)
    side = "validation" if len(val) else "training"
    return Photos(train.spread(_CALIBRATION).load(), measured.load(), measured.targets, side)
