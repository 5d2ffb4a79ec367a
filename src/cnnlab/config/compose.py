"""Composing a config with Hydra, from the declared defaults, the groups and the overrides."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cnnlab.config.augment import AugmentSettings
from cnnlab.config.data import DataSettings, MnistCSettings, PhotoSettings
from cnnlab.config.keys import all_settings
from cnnlab.config.model import ModelSettings, PretrainedSettings
from cnnlab.config.overrides import key_of
from cnnlab.config.recipe import Recipe
from cnnlab.config.request import Request
from cnnlab.config.schema import CONFIGS, TrainConfig
from cnnlab.config.setting import Node, flatten
from cnnlab.config.spellings import SPELLINGS, in_our_spelling
from cnnlab.config.targets import RUN_DIR
from cnnlab.config.trainer import TrainerSettings
from cnnlab.errors import UserError, unknown

PRIMARY = "train"  # Every command composes it, as a data set's file picks a model and the rest.
_LEFT_TO_OTHERS = ("trainer.", "optimizer.", "scheduler.", "loss.", "logger.", "callbacks.")
# With these, the network or optimiser is not the one that the groups' names say.
_NOT_AS_TUNED = {"finetune", "model.network", "recipe.optimizer", "optimizer", "optimizer._target_"}
_EXTRA_OF_LAUNCHER = {
    "joblib": "joblib",
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
}


def compose(request: Request) -> Node:
    with hydra_session(request) as overrides:
        composed = hydra.compose(PRIMARY, overrides, return_hydra_config=True)
        composed.hydra.runtime.output_dir = RUN_DIR
        HydraConfig.instance().set_config(composed)  # For `${hydra:...}`.
        return resolved(composed, composed.hydra.runtime.choices, request)


def resolved(composed: DictConfig, choices: Mapping[str, Any], request: Request) -> Node:
    """A composed config as plain data, with the choice that was made in each group."""
    wanted = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    run_dir, wanted.run_dir = wanted.run_dir, RUN_DIR
    plain: Any = OmegaConf.to_container(wanted, resolve=True)
    made = {group: name for group, name in choices.items() if not group.startswith("hydra/")}
    for group, name in made.items():
        _refuse_hidden_file(f"{group}/{name}.yaml", request)
    if made.get("tuned") not in set(request.choices("tuned")) - {"none"}:  # Most have no file.
        made.pop("tuned", None)
    return in_our_spelling(plain) | {"run_dir": run_dir, "choices": made}


@contextmanager
def hydra_session(request: Request) -> Iterator[list[str]]:
    """Yields the overrides to give Hydra, and rewords the errors that it raises."""
    _store_defaults(request.command)
    search = []
    if request.config_dir:
        search = [f"hydra.searchpath=['file://{Path(request.config_dir).resolve().as_posix()}']"]
    overrides = [_for_hydra(override, request) for override in request.overrides]
    if "model._target_" in request.keys and not request.keys & {"model", "model.network"}:
        overrides.append("model=own")  # The default network's arguments are not this one's.
    if request.keys & _NOT_AS_TUNED and "tuned" not in request.keys:
        overrides.append("tuned=none")
    # What was typed outranks a file that gives the same setting under its other name.
    overrides += [f"++{k}=${{{ours}}}" for k, ours in SPELLINGS.items() if ours in request.keys]
    with _outer_hydra_set_aside(), hydra.initialize_config_dir(str(request.conf), "cnnlab", "1.3"):
        try:
            yield overrides + search
        except (HydraException, OmegaConfBaseException) as error:
            _name_missing_launcher(error)
            _name_mistyped_key(request, overrides, search)
            raise UserError(str(error).split("Config search path")[0].strip()) from error


def may_add(key: str, request: Request) -> bool:
    """Whether a key needs no `+`: it is an argument of someone else's class, which checks it."""
    owners = [name.removesuffix("_target_") for name in request.keys if name.endswith("._target_")]
    return key.startswith((*_LEFT_TO_OTHERS, *owners))


def _for_hydra(override: str, request: Request) -> str:
    """Hydra refuses a `+` on a key that exists, and a new key without one."""
    key = key_of(override)
    is_value = not key.startswith("hydra") and not request.choices(key.partition("@")[0])
    if is_value and (override.startswith("+") or may_add(key, request)):
        return "++" + override.lstrip("+")
    return override


def _refuse_hidden_file(name: str, request: Request) -> None:
    """Of two files with one name, Hydra silently takes ours."""
    files = [Path(folder, name) for folder in (request.conf, request.config_dir) if folder]
    if len({file.read_bytes() for file in files if file.is_file()}) > 1:
        raise UserError(
            f"{files[1]} has the name of a file of cnnlab's, which hides it. Rename it."
        )


def _store_defaults(command: str) -> None:
    """Give Hydra the declared defaults, as the configs under `cnnlab/` in the defaults lists."""
    base = TrainConfig.defaults() | CONFIGS.get(command, TrainConfig).defaults()
    base |= {
        "data": DataSettings.defaults(),
        "model": ModelSettings.defaults(),
        "recipe": Recipe.defaults(),
        "augment": AugmentSettings.defaults(),
        "trainer": TrainerSettings.defaults(),
        "logger": {},
        "loss": {},
        "usual": {name: base[name] for name in ("epochs", "batch_size")},
    }
    nodes = {
        "settings": base,
        "photos": {"data": PhotoSettings.defaults()},
        "mnist_c": {"data": MnistCSettings.defaults()},
        "pretrained": {"model": PretrainedSettings.defaults()},
    }
    for name, node in nodes.items():
        ConfigStore.instance().store(name, node, group="cnnlab", package="_global_")


@contextmanager
def _outer_hydra_set_aside() -> Iterator[None]:
    """Hydra keeps its state in singletons, which a caller's own Hydra app may be using."""

    def singletons() -> list[Any]:
        return [
            GlobalHydra.instance(),
            HydraConfig.instance(),
            VersionBase.instance(),
            JobRuntime(),
        ]

    states = [dict(vars(each)) for each in singletons()]
    for each in singletons():
        each.__init__()
    try:
        yield
    finally:
        for each, state in zip(singletons(), states, strict=True):
            vars(each).update(state)


def _name_missing_launcher(error: Exception) -> None:
    missing = error.missing_cfg_file if isinstance(error, MissingConfigException) else None
    if extra := _EXTRA_OF_LAUNCHER.get(str(missing).removeprefix("hydra/launcher/")):
        raise UserError(
            f"This launcher needs the {extra} extra: pip install hydra-{extra}-launcher"
        ) from error


def _name_mistyped_key(request: Request, overrides: list[str], search: list[str]) -> None:
    groups = [each.split(",")[0] for each in overrides if request.choices(key_of(each))]
    try:
        composed: Any = OmegaConf.to_container(hydra.compose(PRIMARY, groups + search))
    except HydraException, OmegaConfBaseException:
        return  # The fault is in a group, and Hydra's own message names it.
    known = [*composed, *(key for key in flatten(composed) if "_target_" not in key)]
    for override in overrides:
        key = key_of(override)
        is_given = override.startswith(("+", "hydra")) or request.choices(key)
        if key not in known and not is_given:
            group, dot, _ = key.partition(".")
            if dot and group in composed:
                raise unknown("key", key, (name for name in known if name.startswith(f"{group}.")))
            own = (name for name in composed if name not in all_settings() and name != "usual")
            raise unknown(
                "key", group, [*CONFIGS.get(request.command, TrainConfig).declared(), *own]
            )
