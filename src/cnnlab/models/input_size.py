"""The size to decode photos at, where the network has a say in it."""

from dataclasses import replace

from cnnlab.config.schema import InspectConfig
from cnnlab.config.setting import as_list


def with_input_size[AnyConfig: InspectConfig](config: AnyConfig) -> AnyConfig:
    """Without a `data.size`, photos get the size that a pretrained backbone works at."""
    if config.data.get("size", 0) is not None or config.model["network"] != "pretrained":
        return config
    from cnnlab.models.weights import backbone_settings  # timm takes a second to import.

    names, size = config.model["name"], config.model["size"]
    if isinstance(names, list) and size:
        size = max(as_list(size))
    size = size or max(backbone_settings(name).input_size[1] for name in as_list(names))
    return replace(config, data=config.data | {"size": size})
