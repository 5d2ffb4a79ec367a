"""Whole command lines about a run, to be pasted into a shell."""

import shlex
from pathlib import Path

from cnnlab.config.data import PhotoSettings
from cnnlab.config.schema import TrainConfig
from cnnlab.runs.command_line import command_line
from cnnlab.runs.metrics import Advice


def train_again(config: TrainConfig, changes: dict[str, object]) -> str:
    """A new run that differs from this one only in the `changes`."""
    stored = Path(str(config.run_dir), "config.yaml")
    return command_line(config, "train", f"config={stored}", *map(_word, changes.items()))


def train_by_default(config: TrainConfig) -> str:
    """A new run on the same photos and split, with nothing else chosen."""
    usual = PhotoSettings.defaults()
    own = {f"data.{k}": v for k, v in config.data.items() if usual.get(k, v) != v and k != "size"}
    own |= {"data_dir": config.data_dir} if config.data_dir else {}
    words = [f"data={config.choices['data']}", *map(_word, own.items())]
    return shlex.join(["cnnlab", "train", *words])


def _word(setting: tuple[str, object]) -> str:
    key, value = setting
    if isinstance(value, list):
        return f"{key}=[{','.join(map(str, value))}]"
    if isinstance(value, float):
        return f"{key}={value:g}"
    return f"{key}={'null' if value is None else str(value).lower() if value is True else value}"


def in_new_place(advice: Advice, old: str, new: str) -> Advice:
    """For a run whose folder has moved."""
    moved = {old: new, f"config={Path(old, 'config.yaml')}": f"config={Path(new, 'config.yaml')}"}
    words = [moved.get(word, word) for word in shlex.split(advice["command"] or "")]
    return Advice(finding=advice["finding"], command=shlex.join(words) or None)
