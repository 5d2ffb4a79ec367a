"""From a request to a checked search. Only opening a source checkpoint imports PyTorch."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cnnlab.config.compose import compose
from cnnlab.config.default_space import default_space
from cnnlab.config.keys import all_settings, setting_for
from cnnlab.config.overrides import first_value, key_of, to_word, value_of
from cnnlab.config.plain import flat_settings, from_plain, to_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import TrainConfig, TuneConfig
from cnnlab.config.setting import Affects, Node
from cnnlab.config.space import Interval, Point, Space, dimension_of, overrides_at
from cnnlab.errors import UserError
from cnnlab.training.naming import sweep_folder
from cnnlab.training.plan import training_config
from cnnlab.training.tune.objective import Objective

_OWN_KEYS = TuneConfig.declared().keys() - TrainConfig.declared().keys()
_LEAVE_THE_SPLIT_ALONE = ("size", "fit", "intensity_range")  # Of the keys under `data`.


@dataclass(frozen=True)
class Plan:
    home: Path
    config: TuneConfig  # With each searched key at one of its values.
    fixed: Request  # For `train`: what all trials share.
    space: Space
    defaults: Point  # The searched keys whose usual value lies in the space.
    objective: Objective

    def config_at(self, point: Point) -> TrainConfig:
        return _config_at(self.fixed, point)

    def command_at(self, point: Point) -> str:
        """The line for a shell that trains with these values."""
        words = ["cnnlab", "train"]
        if self.fixed.config_dir:
            words += ["--config-dir", str(Path(self.fixed.config_dir).absolute())]
        return shlex.join([*words, *map(to_word, self.fixed.overrides + overrides_at(point))])


def plan_search(request: Request) -> Plan:
    last = {key_of(each): each for each in request.overrides}
    last.pop("run_dir", None)
    _name_mistyped_keys(request)
    space = {each.partition("=")[0]: d for each in last.values() if (d := dimension_of(each))}
    _refuse_unsearchable(space, request)
    own = {key: value_of(last.pop(key)) for key in _OWN_KEYS & last.keys()}
    TuneConfig.check_values(own)
    shared = [each for each in last.values() if each.partition("=")[0] not in space]
    fixed = Request("train", shared, conf=request.conf, config_dir=request.config_dir)
    configs = _checked_samples(fixed, space) if space else [_config_at(fixed, {})]
    space = space or default_space(configs[0], fixed.keys)
    if not space:
        raise UserError(
            "Every key that would be searched is fixed. Name the values to try, as in"
            " 'lr=interval(0.001,0.1)'."
        )
    config = from_plain(TuneConfig, to_plain(configs[0]) | own)
    objective = Objective.following([each.recipe.keep for each in configs])
    home = sweep_folder(request, "tune")
    return Plan(home, config, fixed, space, _defaults(fixed, space), objective)


def _config_at(fixed: Request, point: Point) -> TrainConfig:
    config = training_config(fixed.adding(*overrides_at(point)))
    if config.trainer.devices != 1 and not _is_one_index(config.trainer.devices):
        raise UserError(
            "Each trial takes one device. Leave out trainer=ddp and trainer.devices: the trials"
            " then share out the GPUs."
        )
    return config


def _is_one_index(devices: object) -> bool:
    return isinstance(devices, list) and len(devices) == 1


def _name_mistyped_keys(request: Request) -> None:
    """Trials are composed for `train`, whose message would not offer the keys of a search."""
    if any("." not in key for key in request.keys - all_settings().keys()):
        # Under finetune=, the keys of the data are known only once the source is open.
        without_data = (each for each in request.overrides if not each.startswith("data."))
        compose(request.with_only(map(first_value, without_data)))


def _refuse_unsearchable(space: Space, request: Request) -> None:
    if any(key.startswith(("hydra/", "hydra.")) for key in request.keys):
        raise UserError("cnnlab tune takes no hydra keys. For several trials at once, give jobs=.")
    if len(request.values("run_dir")) > 1:
        raise UserError("run_dir takes one value: the folder of the search.")
    for key in map(key_of, space):
        if key in _OWN_KEYS or setting_for(key).affects is Affects.NOTHING:
            raise UserError(f"{key} is no setting of the model, so it takes one value.")


def _checked_samples(fixed: Request, space: Space) -> list[TrainConfig]:
    """A config for each choice and each interval's ends, so that a mistake shows at once."""
    first = {key: dimension.samples[0] for key, dimension in space.items()}
    try:
        configs = [_config_at(fixed, first)]
        for key, dimension in space.items():
            configs += [_config_at(fixed, first | {key: text}) for text in dimension.samples[1:]]
            if any(_split_settings(each) != _split_settings(configs[0]) for each in configs):
                raise UserError(
                    f"{key_of(key)} can change the validation images, so trials could not be"
                    " compared. To try its values, use cnnlab train -m."
                )
    except UserError as error:
        if "whole number" in str(error) and any(
            isinstance(each, Interval) and not each.whole and str(error).startswith(key_of(key))
            for key, each in space.items()
        ):
            error.add_note("For whole numbers, write int(interval(LOW,HIGH)).")
        raise
    return configs


def _split_settings(config: TrainConfig) -> Node:
    """What decides the validation images. Under `finetune=`, the source has a say."""
    data = {
        name: value
        for name, value in config.data.items()
        if name == "_target_"
        or (f"data.{name}" in all_settings() and name not in _LEAVE_THE_SPLIT_ALONE)
    }
    return data | {"finetune": config.finetune, "keep_classes": config.keep_classes}


def _defaults(fixed: Request, space: Space) -> Point:
    usual: Node = {}
    with suppress(UserError):  # A fixed key may belong to a model that only the space names.
        usual = flat_settings(_config_at(fixed, {}), Affects.RESULT, Affects.INPUTS)
    texts = {k: each.text_for(usual[key_of(k)]) for k, each in space.items() if key_of(k) in usual}
    return {key: text for key, text in texts.items() if text is not None}
