"""A run's config with another of the shipped models or recipes, on the same data."""

from cnnlab.config.compose import compose
from cnnlab.config.plain import from_plain, parent_of, to_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import Node, flatten

_OF_A_RECIPE = ("model", "recipe", "epochs", "batch_size", "lr", "freeze")


def with_shipped(config: TrainConfig, *choices: str, **settings: object) -> TrainConfig:
    """`choices` are such as `model=speednet`, and `settings` are laid over them."""
    shipped, plain = compose(Request("train", ["data=photos", *choices])), to_plain(config)
    plain |= {key: shipped[key] for key in _OF_A_RECIPE}
    plain["choices"] |= {group: shipped["choices"][group] for group in ("model", "recipe")}
    for key, value in flatten(settings).items():
        node, name = parent_of(plain, key)
        assert node is not None
        node[name] = value
    return from_plain(TrainConfig, plain)


def partner_config(config: TrainConfig, settings: Node) -> TrainConfig:
    """What fine-tunes the first of a committee's backbones alone."""
    first = {
        key: value[0] if isinstance(value := config.model[key], list) else value
        for key in ("name", "size", "weights")
    }
    alone = {"model": first, "partner": None, "budget": None, "callbacks": None, "stop_step": None}
    return with_shipped(config, "recipe=unfreeze", **alone | settings)
