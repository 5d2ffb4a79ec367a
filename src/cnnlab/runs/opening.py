"""Opening the checkpoints that a user names."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cnnlab.errors import UserError
from cnnlab.runs.folder import checkpoint_file

if TYPE_CHECKING:
    from cnnlab.runs.checkpoint import Checkpoint


def open_checkpoints(named: str | Path | Sequence[str | Path] | None) -> list["Checkpoint"]:
    """A wrong path is refused before PyTorch is imported."""
    if not named:
        raise UserError("Give checkpoint=RUN, a run folder or a .ckpt file.")
    files = list(map(checkpoint_file, [named] if isinstance(named, str | Path) else named))
    from cnnlab.runs.checkpoint import Checkpoint

    return list(map(Checkpoint.open, files))
