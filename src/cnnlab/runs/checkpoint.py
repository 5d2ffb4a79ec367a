"""Checkpoints: written atomically, and opened without running anything that they name."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from cnnlab.atomic import write_atomically
from cnnlab.errors import UserError
from cnnlab.runs.blueprint import Blueprint
from cnnlab.runs.folder import checkpoint_file
from cnnlab.runs.migrations import FORMAT_VERSION, migrate_record
from cnnlab.runs.record import RunRecord

OUR_KEY = "cnnlab"  # Beside Lightning's own keys.


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    content: dict[str, Any]  # Lightning's keys, such as `state_dict`.
    blueprint: Blueprint
    record: RunRecord

    @classmethod
    def open(cls, run_or_file: str | Path) -> Self:
        """A `.ckpt` file, or a run folder's best one."""
        path = checkpoint_file(run_or_file)
        content = _load(path)
        ours = content.pop(OUR_KEY, None) if isinstance(content, dict) else None
        if not isinstance(ours, dict) or not isinstance(ours.get("format"), int):
            raise UserError(f"{path} is not a cnnlab checkpoint: another program wrote it.")
        if ours["format"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {ours['format']}, and this cnnlab reads up to"
                f" {FORMAT_VERSION}. Upgrade cnnlab to a newer version."
            )
        ours = migrate_record(ours, path)
        return cls(path, content, Blueprint(**ours["blueprint"]), RunRecord.from_plain(ours))

    def save(self) -> None:
        content = dict(self.content)
        add_blueprint(content, self.blueprint)
        add_record(content, self.record)
        save_content(self.path, content)


def add_blueprint(content: dict[str, Any], blueprint: Blueprint) -> None:
    content.setdefault(OUR_KEY, {}).update(format=FORMAT_VERSION, blueprint=dict(vars(blueprint)))


def add_record(content: dict[str, Any], record: RunRecord) -> None:
    content.setdefault(OUR_KEY, {}).update(record.to_plain())


def save_content(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_atomically(path, buffer.getbuffer())


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise UserError(
                f"{path} is not a cnnlab checkpoint: it holds more than tensors and plain data."
            ) from error
        except Exception as error:  # What a cut-off zip raises depends on where it ends.
            raise UserError(f"{path} is cut off, damaged or not a checkpoint.") from error
