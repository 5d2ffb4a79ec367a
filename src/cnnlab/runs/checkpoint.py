"""Checkpoints: written atomically, and opened without running anything that they name."""

import io
import pickle
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from cnnlab.atomic import write_atomically
from cnnlab.errors import UserError, untrusted
from cnnlab.models.catalog import NETWORKS
from cnnlab.models.plain import FORMAT_VERSION, PlainClassifier
from cnnlab.runs.folder import checkpoint_file
from cnnlab.runs.migrations import migrate


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    content: dict[str, Any]

    @classmethod
    def open(cls, run_or_file: str | Path) -> Self:
        """A `.ckpt` file, or a run folder's best one."""
        path = checkpoint_file(run_or_file)
        with path.open("rb") as file:
            try:
                content = torch.load(file, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:
                raise UserError(
                    f"{path} is not a cnnlab checkpoint: it holds more than tensors and plain data."
                ) from error
            except Exception as error:  # What a cut-off zip raises depends on where it ends.
                raise UserError(f"{path} is cut off, damaged or not a checkpoint.") from error
        record = content.get("cnnlab") if isinstance(content, dict) else None
        if not isinstance(record, dict) or not isinstance(record.get("format"), int):
            raise UserError(f"{path} is not a cnnlab checkpoint: another program wrote it.")
        if record["format"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {record['format']}, and this cnnlab reads up to"
                f" {FORMAT_VERSION}. Upgrade cnnlab to a newer version."
            )
        return cls(path, content | {"cnnlab": migrate(record, path)})

    @property
    def record(self) -> dict[str, Any]:
        """`format` and `blueprint`; from a run, also what `docs/run-folder.md` lists."""
        return self.content["cnnlab"]

    @property
    def blueprint(self) -> dict[str, Any]:
        return self.record["blueprint"]

    def classifier(self, trust: Collection[str] = (), **changes: Any) -> PlainClassifier:
        """The trained classifier. A network that is not shipped loads only if `trust` names it."""
        network = self.blueprint["network"]
        if network not in NETWORKS and network not in trust:
            raise untrusted(self.path, network)
        with torch.random.fork_rng(devices=[]):
            classifier = PlainClassifier.from_blueprint(self.blueprint, **changes)
        try:
            classifier.load_state_dict(self.content["state_dict"])
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} do not fit the network {network}."
            ) from error
        return classifier.eval()

    def save(self) -> None:
        buffer = io.BytesIO()
        torch.save(self.content, buffer)
        write_atomically(self.path, buffer.getbuffer())
