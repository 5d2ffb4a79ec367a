"""A config that a run stored: opening it, amending it, and what may change on resume."""

from cnnlab.config.compose import compose, may_add
from cnnlab.config.keys import keys_of_kind, setting_for
from cnnlab.config.overrides import key_of, value_of
from cnnlab.config.plain import from_plain, parent_of, to_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import Node, flatten
from cnnlab.errors import UserError, unknown

# The files of the other groups also set keys outside their own group.
_REPLACEABLE_GROUPS = (
    "augment",
    "trainer",
    "logger",
    "callbacks",
    "loss",
    "optimizer",
    "scheduler",
)


def with_defaults(stored: Node) -> Node:
    """A training run's stored config, with the default of each key that it does not have."""
    return to_plain(from_plain(TrainConfig, stored))


def amend(stored: Node, request: Request) -> Node:
    """A stored config with the request's overrides applied."""
    plain = with_defaults(stored)
    groups = [each for each in request.overrides if key_of(each) in keys_of_kind("group")]
    for override in groups:
        group = key_of(override)
        if group in _REPLACEABLE_GROUPS:
            fresh = compose(request.with_only([override]))
            plain[group], plain["choices"][group] = fresh[group], fresh["choices"][group]
        elif value_of(override) != (choice := plain["choices"][group]):
            raise UserError(
                f"{group} cannot change here: the run has {group}={choice}. Start a new run, with"
                " data= and its keys in place of config= or resume=."
            )
    for override in request.overrides:
        if override not in groups and setting_for(key_of(override)).stored:
            _set(plain, override, request)
    return plain


def forget_old_labels(data: Node, request: Request) -> None:
    """A stored label sheet describes the stored photos, and must not be laid over other ones."""
    for name in ("labels", "corrections"):
        if data.get(name) and "data.path" in request.keys and f"data.{name}" not in request.keys:
            data[name] = None


def check_resumable(stored: TrainConfig, wanted: TrainConfig) -> None:
    before, after = flatten(to_plain(stored)), flatten(to_plain(wanted))
    for key in before | after:
        if before.get(key) != after.get(key) and not setting_for(key).resumable:
            name = key.removeprefix("choices.")
            raise UserError(
                f"{name} cannot change on resume: the run has {name}={before.get(key)}. To go on"
                f" from its weights with other settings, use finetune={wanted.run_dir}"
            )
    moves_stages = wanted.epochs != stored.epochs and stored.data.get("sequential")
    if wanted.epochs < stored.epochs or moves_stages:
        raise UserError(
            f"epochs cannot become {wanted.epochs} on resume: the run has {stored.epochs}."
        )


def _set(plain: Node, override: str, request: Request) -> None:
    key = key_of(override)
    node, name = parent_of(plain, key)
    if override.startswith("+") or may_add(key, request):
        node = plain
        for part in key.split(".")[:-1]:
            if not isinstance(node := node.setdefault(part, {}), dict):
                raise unknown("key", key, flatten(plain))
    elif node is None or name not in node:
        raise unknown("key", key, flatten(plain))
    node[name] = value_of(override)
