"""The settings that a run would have had, had only its data, model and recipe been named."""

from typing import NamedTuple

from cnnlab.config.compose import compose
from cnnlab.config.request import Request
from cnnlab.config.schema import TrainConfig


class Usual(NamedTuple):
    lr: float | None  # None where the run's optimiser is not its recipe's.
    epochs: int
    batch_size: int
    augment: str


def usual_settings(config: TrainConfig) -> Usual:
    """For a group file of the user's own, the default one stands in."""
    request, choices = Request("train"), config.choices
    groups = ("data", "experiment", "model", "recipe")
    shipped = [group for group in groups if choices.get(group) in request.choices(group)]
    words = [f"{group}={choices[group]}" for group in shipped]
    usual = compose(request.adding(*words, f"tuned={choices.get('tuned', 'none')}"))
    is_same = usual["recipe"]["optimizer"] == config.recipe.optimizer and not config.optimizer
    lr = usual["lr"] if is_same and "recipe" in shipped else None
    return Usual(lr, usual["epochs"], usual["batch_size"], usual["choices"]["augment"])
