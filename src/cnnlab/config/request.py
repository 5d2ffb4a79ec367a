"""What the user asked for, on the command line or from Python."""

import difflib
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from cnnlab.config.keys import all_settings, keys_of_kind, keys_under
from cnnlab.config.overrides import is_sweep, key_of, values_of
from cnnlab.config.shipped import choices_in, default_choices, shipped_conf
from cnnlab.config.spellings import TYPED_SPELLINGS
from cnnlab.errors import UserError, check_choice, unknown


@dataclass(frozen=True)
class Request:
    command: str
    overrides: list[str] = field(default_factory=list)  # In Hydra's grammar.
    paths: list[str] = field(default_factory=list)  # The words of a command that takes folders.
    conf: Path = field(default_factory=shipped_conf)
    config_dir: str | None = None
    multirun: bool = False
    cfg: str | None = None
    started: float = field(default_factory=time.perf_counter)

    @property
    def keys(self) -> set[str]:
        return set(map(key_of, self.overrides))

    def values(self, key: str) -> list[Any]:
        """What a key was given last: no value, one, or in a sweep several."""
        given = [override for override in self.overrides if key_of(override) == key]
        return values_of(given[-1]) if given else []

    def value(self, key: str) -> Any:
        return next(iter(self.values(key)), None)

    def adding(self, *overrides: str) -> Self:
        return replace(self, overrides=[*self.overrides, *overrides])

    def with_only(self, overrides: Iterable[str]) -> Self:
        return replace(self, overrides=list(overrides))

    def choices(self, group: str) -> list[str]:
        folders = [self.conf, *([Path(self.config_dir)] if self.config_dir else [])]
        return sorted({name for folder in folders for name in choices_in(folder, group)})

    def checked(self, allowed: Collection[str]) -> Self:
        """Refuse a key that the command does not take, and a choice that does not exist."""
        if self.config_dir and not Path(self.config_dir).is_dir():
            raise UserError(f"--config-dir {self.config_dir} is not a folder.")
        for theirs, ours in TYPED_SPELLINGS.items():
            if {theirs, ours} <= self.keys and self.values(theirs) != self.values(ours):
                raise UserError(f"{theirs} and {ours} are one setting. Give only one of them.")
        checked = (self._checked(override, allowed) for override in self.overrides)
        # It is the default, and Hydra takes no null for a group that has files.
        return self.with_only(each for each in checked if each != "experiment=null")

    def _checked(self, override: str, allowed: Collection[str]) -> str:
        key, text = key_of(override), override.partition("=")[2]
        if TYPED_SPELLINGS.get(key) in allowed:
            key, override = TYPED_SPELLINGS[key], f"{TYPED_SPELLINGS[key]}={text}"
        self._check_key(key, allowed)
        if is_sweep(override) and not self.multirun:
            raise UserError(
                f"{override} gives several values. To sweep over them, use cnnlab train -m."
            )
        if key not in keys_of_kind("group") and key != "tuned":
            return override
        if text in ("null", "false") and "none" in self.choices(key):
            return f"{key}=none"
        is_optional = default_choices().get(key, "") is None
        for value in values_of(override):
            if is_optional and value in (None, "null"):
                continue
            for name in value if isinstance(value, list) else [value]:
                if not self.choices(key):
                    raise UserError(f"{key} has no files to choose from. Give {key}._target_=.")
                check_choice(key, name, self.choices(key))
        return f"{key}={text}"  # Hydra users write +experiment= out of habit.

    def _check_key(self, key: str, allowed: Collection[str]) -> None:
        top = re.split(r"[./@]", key)[0]
        if top in all_settings() and top not in allowed:
            raise UserError(f"cnnlab {self.command} takes no {top}, only: {', '.join(allowed)}")
        # Where there are config files, Hydra knows whether the key is one of the user's own.
        if top not in allowed and "experiment" not in allowed and not self.config_dir:
            raise unknown("key", top, allowed)
        # Any other key under trainer is Lightning's to judge, which takes seconds to import.
        ours = keys_under("trainer")
        is_near_miss = key not in ours and difflib.get_close_matches(key, ours, cutoff=0.9)
        if top == "trainer" and is_near_miss:
            raise unknown("key", key, ours)
