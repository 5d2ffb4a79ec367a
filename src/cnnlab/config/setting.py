"""Declaring a setting once: its default, help, check, and what changing it means."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, field
from enum import Enum
from functools import partial
from typing import Any, ClassVar, Literal

from cnnlab.errors import check_choice, check_number

Check = Callable[[str, Any], None]  # Takes the dotted key and the value, and raises a UserError.
Node = dict[str, Any]  # Plain data, such as a `_target_` with its arguments.


class Affects(Enum):
    RESULT = "the model or its score"
    INPUTS = "which images are read or scored"  # A sweep tells trials by it; `compare` does not.
    NOTHING = "only what is written, and where"


@dataclass(frozen=True)
class Setting:
    help: str
    check: Check | None = None
    kind: Literal["value", "text", "path", "group"] = "value"  # Text and paths are taken as typed.
    affects: Affects = Affects.RESULT
    resumable: bool = False  # Whether it may change when a run is resumed.
    stored: bool = True  # Whether it describes the run, and so goes into config.yaml.


def setting(default: Any, help: str, check: Check | None = None, **traits: Any) -> Any:
    """A dataclass field. A callable `default` is a factory, and `traits` are those of `Setting`."""
    metadata = {"setting": Setting(help, check, **traits)}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def group(default: Any, help: str, **traits: Any) -> Any:
    """A Hydra group, or any other key that holds keys."""
    return setting(default, help, kind="group", **traits)


def output_setting(default: Any, help: str, check: Check | None = None, **traits: Any) -> Any:
    """A setting that leaves the result alone."""
    return setting(default, help, check, affects=Affects.NOTHING, resumable=True, **traits)


def location(default: Any, help: str, kind: str = "path") -> Any:
    """Where data is read from. It may change on resume, since the content is checked."""
    return setting(default, help, kind=kind, affects=Affects.INPUTS, resumable=True)


def number(least: float = 0, most: float = float("inf"), whole: bool = False) -> Check:
    return partial(check_number, least=least, most=most, whole=whole)


def one_of(*choices: object) -> Check:
    return partial(check_choice, choices=choices)


class Settings:
    """The base of dataclasses whose fields are settings. They are checked on construction."""

    prefix: ClassVar[str] = ""  # Of their keys on the command line, such as "recipe.".

    def __post_init__(self) -> None:
        self.check_values(vars(self))

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {each.name: each.metadata["setting"] for each in cls._fields()}

    @classmethod
    def defaults(cls) -> Node:
        return {
            each.name: each.default if each.default_factory is MISSING else each.default_factory()
            for each in cls._fields()
        }

    @classmethod
    def check_values(cls, values: Node) -> None:
        """Where the default is None, None is always allowed."""
        for each in cls._fields():
            check, value = each.metadata["setting"].check, values.get(each.name, each.default)
            is_unset = value is MISSING or (value is None and each.default is None)
            if check and not is_unset:
                check(cls.prefix + each.name, value)

    @classmethod
    def _fields(cls) -> Iterator[dataclasses.Field[Any]]:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return (each for each in fields if "setting" in each.metadata)


def flatten(node: Node, prefix: str = "") -> Node:
    """Nested dicts as one, with dotted keys."""
    flat: Node = {}
    for key, value in node.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def as_list(value: Any) -> list[Any]:
    """The values of a key that takes none, one or a list."""
    if not value:
        return []
    return value if isinstance(value, list) else [value]
