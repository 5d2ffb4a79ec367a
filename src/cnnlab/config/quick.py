"""A config without Hydra, whose import takes longer than an ONNX file's answer."""

import json
from collections.abc import Sequence
from typing import Any

from cnnlab.config.plain import make_paths_absolute
from cnnlab.config.schema import Config


def quick_config(kind: type[Config], words: Sequence[str]) -> Config | None:
    """Only for an ONNX file, and only where Hydra would read every word just as it stands."""
    declared, values = kind.declared(), dict[str, Any]()
    for key, _, text in (word.partition("=") for word in words):
        setting = declared.get(key)
        if not setting or setting.kind == "group" or text[:1] in "['\"" or text == "null":
            return None
        if setting.kind != "value":
            values[key] = text
        elif setting.check and (text in ("true", "false") or text.replace(".", "", 1).isdecimal()):
            try:
                values[key] = json.loads(text)
            except ValueError:
                return None
        else:
            return None
    if not values.get("checkpoint", "").lower().endswith(".onnx"):
        return None
    make_paths_absolute(values)
    return kind(**values, choices={})
