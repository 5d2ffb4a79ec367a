"""Building what a `_target_` names: a network, data set, optimiser, loss, transform or callback.

`hydra.utils.instantiate` would read a `${` in a stored path or class name as an interpolation, and
cannot leave out an argument that the target does not take.
"""

import inspect
import pkgutil
from annotationlib import Format
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cnnlab.config.setting import Node
from cnnlab.errors import UserError

RUN_DIR = "<run_dir>"  # What `${run_dir}` is stored as, since the folder is chosen later.
_HYDRAS_OWN = ("_target_", "_partial_", "_args_", "_convert_", "_recursive_")


def resolve(key: str, name: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {name} for {key} ({error}). Is it on PYTHONPATH?"
        ) from error


def bind(key: str, node: Node, /, **offered: Any) -> partial[Any]:
    """The target with the node's arguments, and those of `offered` that it takes and lacks."""
    target = resolve(key, node["_target_"])
    arguments = {k: build_nested(f"{key}.{k}", v) for k, v in node.items() if k not in _HYDRAS_OWN}
    taken = parameters_of(target)
    arguments |= {k: v for k, v in offered.items() if k in taken and arguments.get(k) is None}
    return partial(target, *build_nested(key, node.get("_args_", [])), **arguments)


def build(key: str, node: Node, /, **offered: Any) -> Any:
    bound = bind(key, node, **offered)
    return bound if node.get("_partial_") else call(key, bound)


def build_nested(key: str, value: Any) -> Any:
    """Plain data, with each node in it that has a `_target_` built."""
    if isinstance(value, list):
        return [build_nested(key, item) for item in value]
    if not isinstance(value, dict):
        return value
    if "_target_" in value:
        return build(key, value)
    return {name: build_nested(f"{key}.{name}", item) for name, item in value.items()}


def in_run_dir(value: Any, folder: Path) -> Any:
    """Plain data, with the run folder's path wherever `RUN_DIR` stands for it."""
    if isinstance(value, dict):
        return {key: in_run_dir(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [in_run_dir(item, folder) for item in value]
    return value.replace(RUN_DIR, str(folder)) if isinstance(value, str) else value


def call(key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    check_call(key, function, *args, **kwargs)
    return function(*args, **kwargs)


def check_call(key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Arguments that a target does not take are the user's error, and no traceback."""
    bound = partial(function, *args, **kwargs)
    if signature := _signature_of(bound.func):
        try:
            signature.bind(*bound.args, **bound.keywords)
        except TypeError as error:
            name = getattr(bound.func, "__name__", bound.func)
            raise UserError(f"The settings under {key} do not fit {name}: {error}.") from error


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    signature = _signature_of(function)
    return dict(signature.parameters) if signature else {}


def _signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        # An annotation may name what is imported only for type checkers.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    except ValueError:  # A built-in, such as `torch.tensor`.
        return None
