"""What a run with `finetune=` takes from its source, so that nobody has to restate it."""

from dataclasses import replace
from typing import Any

from cnnlab.commands import wiring
from cnnlab.commands.config import Config, compose, forget_old_labels, require, with_new_keys
from cnnlab.commands.overrides import key_of, to_overrides, typed_keys, values_of
from cnnlab.commands.typos import refuse_typos
from cnnlab.commands.usage import Request
from cnnlab.errors import UserError

_PREPROCESSING = ("crop", "standardize")


def for_fine_tuning(request: Request) -> Request:
    """Hydra composes before the source is known, around a model and data that may not be used."""
    typed, words = typed_keys(request), request.words
    if "finetune" not in typed or "experiment" in typed:
        return request
    if "data" not in typed:
        words = [f"++{word}" if word.startswith("data.") else word for word in words]
    request = replace(request, words=words)
    if "recipe" in typed:
        return request
    return replace(request, words=[*words, f"recipe={_usual_recipe(request)}"])


def _usual_recipe(request: Request) -> str:
    """On a backbone, the rate of `finetune` ends below training the head alone."""
    if not request.multirun:  # A typing error should show before PyTorch is imported.
        refuse_typos(compose(replace(request, words=[*request.words, "recipe=finetune"])))
    paths = values_of({key_of(word): word for word in to_overrides(request)}["finetune"])
    sources = wiring.open_checkpoints({"checkpoint": paths}) if all(paths) else []
    networks = {source.blueprint["network"] for source in sources}
    return "unfreeze" if networks == {"pretrained"} else "finetune"


def inherit_from_source(config: Config, request: Request) -> Config:
    """The model and preprocessing are the checkpoint's, and by default so is the data."""
    if config["finetune"] is None:
        return config
    path = require(config, "finetune", "RUN: this experiment starts from a trained model")
    (source,) = wiring.open_checkpoints({"checkpoint": path})
    blueprint, typed = source.blueprint, typed_keys(request)
    model = {key: blueprint[key] for key in ("network", "symmetric", "keras")} | blueprint[
        "options"
    ]
    preprocessing = {key: blueprint[key] for key in _PREPROCESSING}
    _refuse_changes(config, typed, {"model": model, "augment": preprocessing})

    inherited = {"model": model}
    if "config" in source.record and not typed & {"data", "experiment"}:
        inherited["data"] = source.record["config"]["data"]
        _inherit_data(config, with_new_keys(source.record["config"]), typed)
    if "model" in typed:  # Naming one's own network is trusting it.
        config["trust"] = [*config["trust"], config["model"]["network"]]
    wiring.refuse_foreign_code(inherited, config["trust"], source.path)
    config["model"] = model | {"_target_": config["model"]["_target_"]}
    config["choices"]["model"] = blueprint["network"]
    config["augment"] |= preprocessing
    return config


def _refuse_changes(config: Config, typed: set[str], fixed: dict[str, dict[str, Any]]) -> None:
    for group, settings in fixed.items():
        for name, value in settings.items():
            key = "model" if name == "network" else f"{group}.{name}"
            if key in typed and config[group].get(name) != value:
                raise UserError(f"{key} cannot change in fine-tuning: the checkpoint has {value}.")


def _inherit_data(config: Config, stored: Config, typed: set[str]) -> None:
    for key in {"data_dir", "batch_size"} - typed:
        config[key] = stored[key]
    for group in {"data", "augment"} - typed:
        own = {name: value for name, value in config[group].items() if f"{group}.{name}" in typed}
        config[group], config["choices"][group] = stored[group] | own, stored["choices"][group]
    forget_old_labels(config["data"], typed)
