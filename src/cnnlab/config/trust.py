"""A stored config may come from a stranger, so it runs only code that is known or trusted."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from cnnlab.config.model import CLASSIFIER
from cnnlab.config.setting import Node
from cnnlab.config.shipped import read_node, shipped_conf, shipped_nodes
from cnnlab.errors import untrusted

# Classes that only compute: they touch no file or host, and call nothing that they are not given.
_HARMLESS = re.compile(
    r"(torch\.optim(\.lr_scheduler)?|torchvision\.transforms(\.v2)?)\.[A-Z][A-Za-z0-9]+"
    r"|torch\.nn\.[A-Za-z]+Loss|torch\.tensor"
    r"|lightning\.pytorch\.callbacks\.(EarlyStopping|LearningRateMonitor|Timer|ModelSummary"
    r"|(Stochastic|EMA)?WeightAveraging|GradientAccumulationScheduler|DeviceStatsMonitor)"
)


def refuse_foreign_code(stored: Node, trust: Collection[str], source: Path) -> None:
    for name in foreign_code(stored):
        if name not in trust:
            raise untrusted(source, name)


def foreign_code(stored: Node) -> list[str]:
    """The names in a config that `trust=` must list."""
    # A logger with settings of its own may write anywhere, or send the figures to any host.
    shipped = [node for file in shipped_nodes("logger").values() for node in file.values()]
    loggers = [node for node in stored.get("logger", {}).values() if node not in shipped]
    groups = [node for group, node in stored.items() if group != "logger"]
    names = [name for name in _targets_in(groups) if not _is_known(name)]
    names += _targets_in(loggers)
    if "." in (network := str(stored.get("model", {}).get("network"))):
        names.append(network)
    return list(dict.fromkeys(names))


def _is_known(name: str) -> bool:
    return name in _shipped_targets() or bool(_HARMLESS.fullmatch(name))


@cache
def _shipped_targets() -> set[str]:
    files = (file for file in shipped_conf().glob("*/*.yaml") if file.parent.name != "logger")
    return {CLASSIFIER, *_targets_in([read_node(file) for file in files])}


def _targets_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _targets_in(child)
