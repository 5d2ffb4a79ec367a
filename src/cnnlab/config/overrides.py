"""From typed words and Python values to overrides in Hydra's grammar, and back."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, ValueType
from hydra.errors import HydraException

from cnnlab.config.keys import keys_of_kind
from cnnlab.errors import UserError


def from_word(word: str, multirun: bool = False) -> str:
    """Paths and text are quoted: Hydra would read `a,b` or `2024_01` as syntax."""
    prefix, equals, text = word.partition("=")
    if word in ("~logger", "~callbacks"):
        return f"{word[1:]}=none"
    if re.fullmatch(r"~[\w.]+", prefix):
        raise UserError(f"{word}: a key cannot be deleted. Give key=value, which may be null.")
    if not equals:
        raise UserError(f"Expected key=value, but got '{word}'. A path with spaces needs quotes.")
    if key_of(word) in keys_of_kind("path", "text"):
        return f"{prefix}={_as_typed(key_of(word), text, multirun)}"
    return word


def to_word(override: str) -> str:
    """What to type for an override, with absolute paths: the way back from `from_word`."""
    prefix, key = override.partition("=")[0], key_of(override)
    if key not in keys_of_kind("path", "text") or (value := value_of(override)) is None:
        return override
    parts = [str(part) for part in (value if isinstance(value, list) else [value])]
    would_split = isinstance(value, list) and "," in str(Path.cwd())
    if key in keys_of_kind("path") and not would_split:
        parts = [str(Path(part).absolute()) if Path(part).exists() else part for part in parts]
    return f"{prefix}=[{','.join(parts)}]" if isinstance(value, list) else f"{prefix}={parts[0]}"


def from_values(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """An override for each value in a dict, whose keys may be dotted or nested."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from from_values(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}={_written(prefix + name, value)}"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def is_sweep(override: str) -> bool:
    return len(_values(override)) > 1


def first_value(override: str) -> str:
    """A sweep's override with only the first of its values."""
    if not is_sweep(override):
        return override
    return f"{override.partition('=')[0]}={_values(override)[0] or 'null'}"


def value_of(override: str) -> Any:
    return values_of(override)[0]


def values_of(override: str) -> list[Any]:
    return [v.replace(r"\${", "${") if isinstance(v, str) else v for v in _values(override)]


def parse_override(override: str) -> Override:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException as error:
        raise UserError(f"Cannot read '{override}': {str(error).splitlines()[0]}") from error


def _values(override: str) -> list[Any]:
    parsed = parse_override(override)
    if parsed.value_type is ValueType.GLOB_CHOICE_SWEEP:
        raise UserError(f"{override}: glob() is not supported. List the choices, as in a,b,c.")
    if not parsed.is_sweep_override():
        return [parsed.value()]
    return list(parsed.sweep_string_iterator()) if parsed.is_discrete_sweep() else [None, None]


def _as_typed(key: str, text: str, multirun: bool) -> str:
    is_path = key in keys_of_kind("path")
    if not text:
        raise UserError(f"{key}= has no value.")
    if is_path and Path(text).expanduser().exists():
        return _quote(text)
    if text == "null":
        return text
    if key in ("checkpoint", "data.path", "positive") and text[0] + text[-1] == "[]":
        return _written(key, [_unquote(part.strip()) for part in text[1:-1].split(",")])
    parts = text.split(",")
    if multirun and key == "data.group" and all(part.isidentifier() for part in parts):
        return ",".join(map(_quote, parts))
    if multirun and is_path and all(Path(part).expanduser().exists() for part in parts):
        return ",".join(map(_quote, parts))
    return _quote(_unquote(text))


def _written(key: str, value: Any) -> str:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        value = value.tolist()
    if value is None:
        return "null"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return text if key_of(key) in keys_of_kind("group") else _quote(text)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{k}:{_written('', v)}" for k, v in value.items()) + "}"
    if isinstance(value, Sequence):
        return "[" + ",".join(_written(key, item) for item in value) + "]"
    raise UserError(
        f"{key} is a {type(value).__name__}, which a run cannot store. Name it by its _target_."
    )


def _unquote(text: str) -> str:
    """Hydra users put quotes inside the shell's quotes."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _quote(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()
