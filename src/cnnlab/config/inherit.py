"""What a run with `finetune=` takes from its source, so that nobody has to restate it."""

from dataclasses import dataclass
from pathlib import Path

from cnnlab.config.model import CLASSIFIER
from cnnlab.config.plain import from_plain, to_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import Node
from cnnlab.config.shipped import shipped_nodes
from cnnlab.config.stored import forget_old_labels, with_defaults
from cnnlab.config.trust import refuse_foreign_code
from cnnlab.errors import UserError


@dataclass(frozen=True)
class SourceSettings:
    """A source checkpoint, in the terms of a config."""

    path: Path
    model: Node
    preprocessing: Node  # The keys of `augment` that also hold at test time.
    config: Node | None  # Of the run that wrote it.


def with_stored_data_keys(request: Request) -> Request:
    """Without data=, a key such as data.size is for the source's data, which Hydra has not seen."""
    if request.keys & {"data", "experiment"}:
        return request
    overrides = request.overrides
    return request.with_only(
        f"++{each}" if each.startswith("data.") else each for each in overrides
    )


def inherit(composed: Node, source: SourceSettings, request: Request) -> TrainConfig:
    """The model and preprocessing are the checkpoint's, and by default so is the data."""
    plain, typed = to_plain(from_plain(TrainConfig, composed)), request.keys
    _refuse_changes(plain, typed, {"model": source.model, "augment": source.preprocessing})
    inherited = {"model": source.model}
    if source.config and not typed & {"data", "experiment"}:
        stored = with_defaults(source.config)
        if "batch_size" in shipped_nodes("recipe").get(plain["choices"]["recipe"], {}):
            # The recipe's epochs need its many steps. A smaller batch may be all that fits.
            stored["batch_size"] = min(stored["batch_size"], plain["batch_size"])
        for key in {"data_dir", "batch_size"} - typed:
            plain[key] = stored[key]
        for group in {"data", "augment"} - typed:
            own = {k: v for k, v in composed[group].items() if f"{group}.{k}" in typed}
            inherited[group] = {k: v for k, v in stored[group].items() if k not in own}
            plain[group], plain["choices"][group] = stored[group] | own, stored["choices"][group]
        forget_old_labels(plain["data"], request)
    if typed & {"model", "model._target_"}:  # Naming one's own network is trusting it.
        plain["trust"] = [*plain["trust"], plain["model"]["network"]]
    refuse_foreign_code(inherited, plain["trust"], source.path)
    plain["model"] = source.model | {"_target_": plain["model"].get("_target_", CLASSIFIER)}
    plain["choices"]["model"] = source.model["network"]
    plain["augment"] |= source.preprocessing
    return from_plain(TrainConfig, plain)


def _refuse_changes(plain: Node, typed: set[str], fixed: dict[str, Node]) -> None:
    for group, settings in fixed.items():
        for name, value in settings.items():
            key = "model" if name == "network" else f"{group}.{name}"
            if key in typed and plain[group].get(name) != value:
                raise UserError(f"{key} cannot change in fine-tuning: the checkpoint has {value}.")
