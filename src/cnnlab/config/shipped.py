"""The config groups that come with cnnlab."""

import copy
from functools import cache
from pathlib import Path

from cnnlab.config.setting import Node


def shipped_conf() -> Path:
    """`conf`, which a wheel holds inside the package."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def choices_in(conf: Path, group: str) -> list[str]:
    return sorted(file.stem for file in (conf / group).glob("*.yaml"))


def shipped_nodes(group: str) -> dict[str, Node]:
    """The content of each of a group's files, by the name that chooses it."""
    return {file.stem: read_node(file) for file in (shipped_conf() / group).glob("*.yaml")}


def default_choices() -> dict[str, str | None]:
    entries = read_node(shipped_conf() / "train.yaml")["defaults"]
    pairs = (pair for entry in entries if isinstance(entry, dict) for pair in entry.items())
    return {k: choice for k, choice in pairs if not k.startswith(("override ", "optional "))}


def default_node(group: str) -> Node:
    return read_node(shipped_conf() / group / f"{default_choices()[group]}.yaml")


def read_node(file: Path) -> Node:
    return copy.deepcopy(_parsed(file))


@cache
def _parsed(file: Path) -> Node:
    import yaml  # Help does without it.

    return yaml.safe_load(file.read_bytes()) or {}
