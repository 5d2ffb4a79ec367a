"""Opening the checkpoints that a user names."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cnnlab.errors import UserError

if TYPE_CHECKING:
    from cnnlab.runs.checkpoint import Checkpoint

Named = str | Path | Sequence[str | Path] | None


def files_named(named: Named) -> list[Path]:
    if not named:
        raise UserError("Give checkpoint=RUN, a run folder or a .ckpt file.")
    return [
        Path(each).expanduser() for each in ([named] if isinstance(named, str | Path) else named)
    ]


def is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx" and not file.is_dir()


def open_checkpoints(named: Named) -> list[Checkpoint]:
    """A wrong path is refused before PyTorch is imported."""
    from cnnlab.runs.folder import checkpoint_file  # An ONNX file need not wait for it.

    files = list(map(checkpoint_file, files_named(named)))
    from cnnlab.runs.checkpoint import Checkpoint

    return list(map(Checkpoint.open, files))
