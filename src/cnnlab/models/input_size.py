"""The size to decode photos at, where the network has a say in it."""

from dataclasses import replace
from typing import TypeVar

from cnnlab.config.schema import InspectConfig

AnyConfig = TypeVar("AnyConfig", bound=InspectConfig)


def with_input_size(config: AnyConfig) -> AnyConfig:
    """Without a `data.size`, photos get the size that a pretrained backbone works at."""
    if config.data.get("size", 0) is not None or config.model["network"] != "pretrained":
        return config
    from cnnlab.models.pretrained import backbone_settings  # timm takes a second to import.

    size = config.model["size"] or backbone_settings(config.model["name"]).input_size[1]
    return replace(config, data=config.data | {"size": size})
