"""What a search tries where no values are named: the surroundings of the recipe's own."""

from collections.abc import Collection

from cnnlab.config.schema import TrainConfig
from cnnlab.config.space import Choice, Interval, Space


def default_space(config: TrainConfig, fixed: Collection[str]) -> Space:
    """It holds the values of `config`, and no key that is `fixed` or would have no effect."""
    if config.is_closed_form and not config.finetune:
        return {key: each for key, each in _of_features(config).items() if key not in fixed}
    recipe, space = config.recipe, Space()
    optimizer = "own" if config.optimizer else recipe.optimizer
    is_probe = config.is_probe
    if config.lr != "auto":
        # A head on fixed features starts from a fit, and bears rates that would ruin a backbone.
        space["lr"] = _around(config.lr, below=10, above=100 if is_probe else 10)
    sizes = sorted({max(1, int(config.batch_size * share)) for share in (0.25, 0.5, 1, 2)})
    usable = [size for size in sizes if size >= min(8, config.batch_size)]  # For BatchNorm.
    space["batch_size"] = Choice(tuple(map(str, usable)), is_ordered=True)
    has_fixed_norms = optimizer == "muon" and recipe.renormalize
    if recipe.weight_decay and not has_fixed_norms and "weight_decay" not in config.optimizer:
        space["recipe.weight_decay"] = _around(recipe.weight_decay, below=10, above=10)
    if optimizer in ("muon", "sgd"):
        space["recipe.momentum"] = _holding(recipe.momentum, 0.5, 0.95)
    if optimizer == "muon" and recipe.adam_ratio:
        space["recipe.adam_ratio"] = _around(recipe.adam_ratio, below=4, above=4)
    if recipe.layer_decay < 1 and not is_probe:
        space["recipe.layer_decay"] = _holding(recipe.layer_decay, 0.5, 1.0)
    if config.choices["loss"] == "cross_entropy" and "loss._target_" not in fixed:
        space["recipe.label_smoothing"] = _holding(recipe.label_smoothing, 0.0, 0.2)
    return {key: dimension for key, dimension in space.items() if key not in fixed}


def _of_features(config: TrainConfig) -> Space:
    """No recipe moves a head that is fitted in closed form, but what the backbone sees does."""
    size, space = config.model["size"], Space()
    if size is None:
        space["model.size"] = Choice(("null", "160", "224", "256", "320"))
    elif isinstance(size, int):
        sizes = sorted({min(1024, max(32, size * sixths // 6)) for sixths in (5, 6, 8, 10)})
        space["model.size"] = Choice(tuple(map(str, sizes)), is_ordered=True)
    if not isinstance(config.model["views"], list):
        space["model.views"] = Choice(("1", "2"), is_ordered=True)
    return space


def _around(value: float, below: float, above: float) -> Interval:
    return Interval(float(f"{value / below:.3g}"), float(f"{value * above:.3g}"), log=True)


def _holding(value: float, low: float, high: float) -> Interval:
    return Interval(min(value, low), max(value, high))
