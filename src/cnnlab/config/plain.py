"""Between typed configs and the plain data that Hydra composes and a run stores."""

import copy
import dataclasses
import os
from pathlib import Path
from typing import Any

from cnnlab.config.augment import AugmentSettings
from cnnlab.config.data import SETTINGS_BY_TARGET, DataSettings
from cnnlab.config.keys import all_settings, keys_of_kind, setting_for
from cnnlab.config.model import CLASSIFIER, ModelSettings, PretrainedSettings
from cnnlab.config.recipe import Recipe
from cnnlab.config.schema import Config
from cnnlab.config.setting import Affects, Node, Settings, as_list, flatten
from cnnlab.config.shipped import default_choices, shipped_nodes
from cnnlab.config.trainer import TrainerSettings
from cnnlab.errors import UserError, unknown

_NO_SETTINGS = ("command", "choices", "own_test_set", "usual", "hydra")


def from_plain[AnyConfig: Config](kind: type[AnyConfig], plain: Node) -> AnyConfig:
    """A checked config with absolute paths. A key that `plain` lacks gets its default."""
    plain = copy.deepcopy(plain)
    make_paths_absolute(plain)
    names = [each.name for each in dataclasses.fields(kind)]
    values = {name: plain[name] for name in names if name in plain}
    for name, read in _READERS.items():
        if name in values:
            if not isinstance(values[name] or {}, dict):
                raise UserError(f"{name} must be a group of settings, not {values[name]!r}.")
            values[name] = read(values[name] or {})
    if "partner" in values:
        values["partner"] = values["partner"] or {}
    if "trust" in values:
        values["trust"] = as_list(values["trust"])
    values["choices"] = default_choices() | plain.get("choices", {})
    values["extra"] = {
        key: value
        for key, value in plain.items()
        if key not in all_settings() and key not in _NO_SETTINGS
    }
    return kind(**values)


def to_plain(config: Config) -> Node:
    """What `config.yaml` holds."""
    unstored = {name for name, each in config.declared().items() if not each.stored}
    plain = {k: v for k, v in dataclasses.asdict(config).items() if k not in unstored}
    if "trainer" in plain:
        plain["trainer"] |= plain["trainer"].pop("extra")
    last = {"choices": plain.pop("choices")} | plain.pop("extra")
    return {"command": config.command} | plain | last


def flat_settings(config: Config, *affecting: Affects) -> Node:
    """The settings that affect these things, by dotted key. A group's name gives its choice."""
    plain = to_plain(config)
    choices = {group: name for group, name in plain.pop("choices").items() if group in plain}
    flat = choices | flatten({k: v for k, v in plain.items() if k not in _NO_SETTINGS})
    if isinstance(flat.get("trainer.devices"), list):  # Which GPU a trial got is no setting.
        flat["trainer.devices"] = len(flat["trainer.devices"])
    return {key: value for key, value in flat.items() if setting_for(key).affects in affecting}


def parent_of(plain: Node, key: str) -> tuple[Node | None, str]:
    """The dict that holds a dotted key, if there is one, and the key's last part."""
    *path, name = key.split(".")
    node: Any = plain
    for part in path:
        node = node.get(part) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else None, name


def make_paths_absolute(plain: Node) -> None:
    def absolute(path: object) -> str:
        return os.path.abspath(Path(str(path)).expanduser())  # noqa: PTH100 - resolve() would rename links

    for key in keys_of_kind("path"):
        node, name = parent_of(plain, key)
        if not node or (value := node.get(name)) is None:
            continue
        if key == "model.weights" and node.get("network") != "pretrained":
            continue  # To another network, it means whatever that network says.
        if key == "data.labels" and not Path(str(value).removesuffix(_worksheet(value))).exists():
            continue  # It is relative to data.path.
        node[name] = (
            [each and absolute(each) for each in value]
            if isinstance(value, list)
            else absolute(value)
        )
        if key == "output" and str(value).endswith(("/", os.sep)):
            node[name] += os.sep  # It says that a folder is meant.


def _worksheet(labels: object) -> str:
    """The `:name` after a workbook's path."""
    book, colon, name = str(labels).rpartition(":")
    return colon + name if book.lower().endswith((".xlsx", ".xlsm")) else ""


def _filled(kind: type[Settings], node: Node) -> Node:
    kind.check_values(node)
    return node | {key: value for key, value in kind.defaults().items() if key not in node}


def _read_data(node: Node) -> Node:
    """The keys of a user's own class mean whatever that class says."""
    return _filled(SETTINGS_BY_TARGET.get(node.get("_target_", ""), DataSettings), node)


def _read_model(node: Node) -> Node:
    """A `_target_` is the LightningModule if the node names a network, and else the network."""
    if not node.get("network"):
        if node.get("_target_", CLASSIFIER) == CLASSIFIER:
            raise UserError("Name the network: model._target_=DOTTED.PATH.")
        node = node | {"_target_": CLASSIFIER, "network": node["_target_"]}
    kind = PretrainedSettings if node["network"] == "pretrained" else ModelSettings
    return _filled(kind, {"_target_": CLASSIFIER} | node)


def _read_augment(node: Node) -> Node:
    if "_target_" not in node:
        _refuse_undeclared(AugmentSettings, node)
    return _filled(AugmentSettings, node)


def _read_recipe(node: Node) -> Recipe:
    _refuse_undeclared(Recipe, node)
    for name, group in (("optimizer", "optimizer"), ("schedule", "scheduler")):
        if isinstance(node.get(name), dict) or "." in str(node.get(name)):
            raise UserError(f"recipe.{name} takes a name. For a class, give {group}._target_=.")
    return Recipe(**node)


def _read_trainer(node: Node) -> TrainerSettings:
    own = {key: node.pop(key) for key in TrainerSettings.declared() if key in node}
    return TrainerSettings(**own, extra=node)


def _read_named(group: str, node: Node) -> Node:
    """A node for each object, by name. A `_target_` of the group itself is named `own`."""
    if "_target_" in node:
        shipped = {name: node.pop(name) for name in shipped_nodes(group) if name in node}
        return shipped | {"own": node}
    for name, child in node.items():
        if child is not None and not (isinstance(child, dict) and "_target_" in child):
            raise UserError(
                f"{group}.{name} has no _target_. Settings go under their owner's name, as in"
                f" {group}.NAME.KEY=VALUE."
            )
    return {name: child for name, child in node.items() if child is not None}


def _read_target(group: str, node: Node) -> Node:
    if node and "_target_" not in node:
        raise UserError(f"{group} has settings, but no _target_.")
    return node


def _refuse_undeclared(kind: type[Settings], node: Node) -> None:
    for name in node.keys() - kind.declared().keys():
        raise unknown("key", kind.prefix + name, (kind.prefix + key for key in kind.declared()))


_READERS: dict[str, Any] = {
    "data": _read_data,
    "model": _read_model,
    "augment": _read_augment,
    "recipe": _read_recipe,
    "trainer": _read_trainer,
    "logger": lambda node: _read_named("logger", node),
    "callbacks": lambda node: _read_named("callbacks", node),
    "optimizer": lambda node: _read_target("optimizer", node),
    "scheduler": lambda node: _read_target("scheduler", node),
}
