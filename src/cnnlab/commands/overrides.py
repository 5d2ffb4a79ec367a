"""From the words that the user typed to overrides that Hydra reads the same way."""

import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from cnnlab.commands.usage import COMMANDS, GROUPS, KEYS, Request
from cnnlab.errors import UserError, check_choice, unknown

PATH_KEYS = (
    *("run_dir", "data_dir", "finetune", "resume", "config", "checkpoint", "input", "output"),
    *("data.path", "data.labels", "data.corrections", "model.weights"),
)
_TEXT_KEYS = (*PATH_KEYS, "data.pattern", "data.label_column", "data.group", "data.encoding")


def key_of(word: str) -> str:
    return word.partition("=")[0].lstrip("+")


def typed_keys(request: Request) -> set[str]:
    return set(map(key_of, request.words))


def to_overrides(request: Request) -> list[str]:
    """Check each key and name, and quote paths: Hydra would read `a,b` or `2024_01` as syntax."""
    allowed, overrides = COMMANDS[request.command].keys, []
    for word in request.words:
        prefix, equals, text = word.partition("=")
        key = key_of(word)
        if not equals or word.startswith("~"):
            raise UserError(
                f"Expected key=value, but got '{word}'. A path with spaces needs quotes."
            )
        top = re.split(r"[./]", key)[0]
        if top not in KEYS:
            raise unknown("key", top, allowed)
        if top not in allowed:
            raise UserError(f"cnnlab {request.command} takes no {top}, only: {', '.join(allowed)}")
        if key in _TEXT_KEYS:
            word = f"{prefix}={_as_typed(key, text, request.multirun)}"
        values = _values(word)
        if len(values) > 1 and not request.multirun:
            raise UserError(
                f"{word} gives several values. To sweep over them, use cnnlab train -m."
            )
        if key in GROUPS and word != "experiment=null":
            word = f"{key}={text}"  # Hydra users write +experiment= out of habit.
            for value in values:
                check_choice(key, value, request.choices(key))
        overrides.append(word)
    return overrides


def is_sweep(override: str) -> bool:
    return len(_values(override)) > 1


def value_of(override: str) -> Any:
    return values_of(override)[0]


def values_of(override: str) -> list[Any]:
    return [v.replace(r"\${", "${") if isinstance(v, str) else v for v in _values(override)]


def _values(override: str) -> list[Any]:
    try:
        parsed = OverridesParser.create().parse_override(override)
    except HydraException as error:
        raise UserError(f"Cannot read '{override}': {str(error).splitlines()[0]}") from error
    if not parsed.is_sweep_override():
        return [parsed.value()]
    return list(parsed.sweep_string_iterator()) if parsed.is_discrete_sweep() else [None, None]


def _as_typed(key: str, text: str, multirun: bool) -> str:
    if not text:
        raise UserError(f"{key}= has no value.")
    if key in PATH_KEYS and Path(text).expanduser().exists():
        return _quote(text)
    if text == "null":
        return text
    if key in ("checkpoint", "data.path") and text[0] + text[-1] == "[]":
        return (
            "[" + ",".join(_quote(_unquote(part.strip())) for part in text[1:-1].split(",")) + "]"
        )
    parts = text.split(",")
    if multirun and key == "data.group" and all(part.isidentifier() for part in parts):
        return ",".join(map(_quote, parts))
    if multirun and key in PATH_KEYS and all(Path(part).expanduser().exists() for part in parts):
        return ",".join(map(_quote, parts))
    return _quote(_unquote(text))


def _unquote(text: str) -> str:
    """Hydra users put quotes inside the shell's quotes."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _quote(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()
