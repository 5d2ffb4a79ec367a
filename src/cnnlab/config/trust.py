"""A stored config may come from a stranger, so it runs only code that is known or trusted."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from cnnlab.config.model import CLASSIFIER
from cnnlab.config.setting import Node
from cnnlab.config.shipped import shipped_nodes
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
    groups = [_without_our_class(g, node) for g, node in stored.items() if g != "logger"]
    names = [name for name in _targets_in(groups) if not _HARMLESS.fullmatch(name)]
    names += _targets_in(loggers)
    if "." in (network := str(stored.get("model", {}).get("network"))):
        names.append(network)
    return list(dict.fromkeys(names))


def _without_our_class(group: str, node: object) -> object:
    """Ours are known only at the top of their group: a nested Classifier builds any network."""
    if isinstance(node, dict) and str(node.get("_target_")) in _shipped_targets(group):
        return {key: value for key, value in node.items() if key != "_target_"}
    return node


@cache
def _shipped_targets(group: str) -> set[str]:
    if group in ("data", "loss"):
        return set(_targets_in(list(shipped_nodes(group).values())))
    return {CLASSIFIER} if group == "model" else set()


def _targets_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _targets_in(child)
