"""Building the DataModule and the augmentation that a config names."""

from collections.abc import Sequence
from typing import Any

from cnnlab.config.schema import DataConfig
from cnnlab.config.setting import Node
from cnnlab.config.targets import bind, build, call
from cnnlab.data.augment import Augment
from cnnlab.data.module import ImageData
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.rendering import Rendering
from cnnlab.errors import UserError
from cnnlab.runs.checkpoint import Checkpoint


def build_data(
    config: DataConfig, checkpoints: Sequence[Checkpoint] = (), **more: Any
) -> ImageData:
    """Its images suit the `checkpoints` that will see them. `more` has the last word."""
    if "_target_" not in config.data:
        raise UserError("The data set has no _target_.")
    bound = bind("data", config.data)
    if not (isinstance(bound.func, type) and issubclass(bound.func, ImageData)):
        raise UserError(
            f"data._target_ must be a subclass of ImageData, but is {config.data['_target_']}."
        )
    arguments: dict[str, Any] = {"data_dir": config.data_dir} if config.data_dir else {}
    if checkpoints:
        blueprints = [checkpoint.blueprint for checkpoint in checkpoints]
        arguments |= {
            "shape": tuple(map(max, zip(*(each.image_shape for each in blueprints), strict=True))),
            "rendering": Rendering.shared_by(blueprints),
            "seen": [Provenance.from_stored(each.record.provenance) for each in checkpoints],
            "learnt_by": blueprints[0],
        }
    return call("data", bound, **arguments | more)


def build_augment(node: Node) -> Augment:
    """The keys that are not ours belong to the `_target_`."""
    ours = {key: value for key, value in node.items() if key in Augment.declared()}
    theirs = {key: value for key, value in node.items() if key not in ours}
    return Augment(**ours, transform=build("augment", theirs) if theirs else None)
