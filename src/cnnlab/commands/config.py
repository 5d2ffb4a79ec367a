"""A command's config as plain data: composed by Hydra, or stored by a run and then amended."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cnnlab.commands.overrides import PATH_KEYS, key_of, to_overrides, value_of
from cnnlab.commands.usage import GROUPS, Request, shipped_conf
from cnnlab.errors import UserError, check_choice, check_flag, check_number, unknown
from cnnlab.models.recipe import Recipe

Config = dict[str, Any]
_STEERING = ("defaults", "hydra", "usual", "resume", "config")  # They describe no run.


@contextmanager
def hydra_session(request: Request, overrides: list[str]) -> Iterator[list[str]]:
    """Yields the overrides to give Hydra, and rewords the errors that it raises."""
    extra = []
    if request.config_dir:
        if not Path(request.config_dir).is_dir():
            raise UserError(f"--config-dir {request.config_dir} is not a folder.")
        extra = [f"hydra.searchpath=['file://{Path(request.config_dir).resolve().as_posix()}']"]
    with hydra.initialize_config_dir(str(request.conf), job_name="cnnlab", version_base="1.3"):
        try:
            yield overrides + extra
        except (HydraException, OmegaConfBaseException) as error:
            if isinstance(error.__cause__, OmegaConfBaseException):
                _name_mistyped_key(request, overrides, extra)
            raise UserError(str(error).split("Config search path")[0].strip()) from error


def compose(request: Request) -> Config:
    with hydra_session(request, to_overrides(request)) as overrides:
        composed = hydra.compose(primary_name(request), overrides, return_hydra_config=True)
        return to_plain(composed, composed.hydra.runtime.choices)


def primary_name(request: Request) -> str:
    return "train" if request.command in ("train", "inspect") else "checkpoint"


def to_plain(composed: DictConfig, choices: Any) -> Config:
    wanted = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    config: Any = OmegaConf.to_container(wanted, resolve=True)
    config = {key: value for key, value in config.items() if key not in _STEERING}
    config["choices"] = {group: choices.get(group) for group in GROUPS}
    return settle(config)


def amend(stored: Config, request: Request) -> Config:
    """A stored config with the typed keys applied. Of its groups, only the trainer can change."""
    config = with_new_keys(stored)
    for override in sorted(to_overrides(request), key=lambda word: key_of(word) not in GROUPS):
        key, value = key_of(override), value_of(override)
        if key == "trainer":
            fresh = compose(Request(request.command, request.conf, [override], request.config_dir))
            config["trainer"], config["choices"]["trainer"] = fresh["trainer"], value
        elif key in GROUPS:
            if value != stored["choices"][key]:
                raise UserError(
                    f"{key} cannot change here: the run has {key}={stored['choices'][key]}."
                )
        elif key not in ("resume", "config"):
            node, name = _parent(config, key)
            if node is None or (name not in node and not override.startswith("+")):
                raise unknown("key", key, flatten(config))
            node[name] = value
    return settle(config)


def with_new_keys(stored: Config) -> Config:
    """A copy of a stored config, with the default of each key that it does not have."""
    config, conf = copy.deepcopy(stored), shipped_conf()
    defaults = _read_yaml(conf / "train.yaml")
    if str(config["data"].get("_target_")).startswith("cnnlab.data.photos."):
        config["data"] = _filled(config["data"], _read_yaml(conf / "data/photos.yaml")["data"])
    return _filled(config, {k: v for k, v in defaults.items() if k not in _STEERING})


def _filled(config: Config, defaults: Config) -> Config:
    return config | {
        key: _filled(config[key], default) if key in config else copy.deepcopy(default)
        for key, default in defaults.items()
        if key not in config or isinstance(default, dict)
    }


@cache
def _read_yaml(file: Path) -> Config:
    return yaml.safe_load(file.read_bytes())


def forget_old_labels(data: Config, typed: set[str]) -> None:
    """A stored label sheet describes the stored photos, and must not be laid over other ones."""
    for key in ("labels", "corrections"):
        if data.get(key) and "data.path" in typed and f"data.{key}" not in typed:
            data[key] = None


def settle(config: Config) -> Config:
    """Make paths absolute, and refuse nonsense before anything slow is imported."""
    for key in PATH_KEYS:
        node, name = _parent(config, key)
        if not node or (value := node.get(name)) is None:
            continue
        if key != "data.labels" or Path(value).expanduser().exists():  # Else it is in data.path.
            node[name] = (
                list(map(_absolute, value)) if isinstance(value, list) else _absolute(value)
            )
    config["trust"] = [config["trust"]] if isinstance(config["trust"], str) else config["trust"]
    check_number("epochs", config["epochs"], least=1, most=100_000, whole=True)
    check_number("batch_size", config["batch_size"], least=1, whole=True)
    check_number("seed", config["seed"], most=2**32 - 1, whole=True)
    check_number("ema", config["ema"], most=0.999999)
    if config["thaw_epoch"] is not None:
        check_number("thaw_epoch", config["thaw_epoch"], whole=True)
    check_choice("tta", config["tta"], [None, False, True, "full"])
    check_choice("compile", config["compile"], ["auto", False, True])
    check_choice("keep_classes", config["keep_classes"], ["auto", False, True])
    check_flag("report", config["report"])
    check_flag("robustness", config["robustness"])
    recipe_of(config)
    return config


def recipe_of(config: Config) -> Recipe:
    for key in config["recipe"].keys() - vars(Recipe()).keys():
        raise unknown("key", f"recipe.{key}", vars(Recipe()))
    return Recipe(lr=config["lr"], **config["recipe"])


def paths_in(value: Any) -> list[str]:
    """The paths of a key that takes none, one or a list."""
    return [] if not value else value if isinstance(value, list) else [value]


def require(config: Config, key: str, what: str) -> Any:
    if config[key] in (None, []):
        raise UserError(f"Give {key}={what}.")
    return config[key]


def flatten(config: Config, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _parent(config: Config, key: str) -> tuple[Config | None, str]:
    group, _, name = key.rpartition(".")
    node = config.get(group) if group else config
    return node if isinstance(node, dict) else None, name


def _absolute(path: object) -> str:
    return os.path.abspath(Path(str(path)).expanduser())  # noqa: PTH100 - resolve() would rename links


def _name_mistyped_key(request: Request, overrides: list[str], extra: list[str]) -> None:
    groups = [word.split(",")[0] for word in overrides if key_of(word) in GROUPS]
    known = flatten(OmegaConf.to_container(hydra.compose(primary_name(request), groups + extra)))  # type: ignore[arg-type]
    for word in overrides:
        key, group = key_of(word), key_of(word).partition(".")[0]
        if group in GROUPS and group != key and key not in known and word[0] != "+":
            error = unknown(
                "key", key, [k for k in known if k.startswith(f"{group}.") and "_target_" not in k]
            )
            if group == "trainer":
                error.add_note(f"For another argument of Lightning's Trainer, write ++{word}")
            raise error
