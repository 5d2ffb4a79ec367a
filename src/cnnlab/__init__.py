"""Train CNN image classifiers, and put their checkpoints to work."""

import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cnnlab.runs.predictor import Predictor


def load(
    checkpoint: str | Path | Sequence[str | Path],
    *,
    tta: bool | str | None = None,
    accelerator: str = "auto",
    precision: str | int = "auto",
    trust: Collection[str] = (),
) -> "Predictor":
    """Open a run folder or `.ckpt` file for prediction; several of them make an ensemble."""
    # Imported here, so that `cnnlab --help` does not wait for PyTorch.
    from cnnlab.runs.checkpoint import Checkpoint
    from cnnlab.runs.hardware import choose_hardware
    from cnnlab.runs.predictor import NOT_CALIBRATED, Predictor, open_ensemble

    paths = [checkpoint] if isinstance(checkpoint, str | Path) else checkpoint
    ensemble = open_ensemble(
        [Checkpoint.open(path) for path in paths], [trust] if isinstance(trust, str) else trust, tta
    )
    if not ensemble.is_calibrated:
        warnings.warn(NOT_CALIBRATED, stacklevel=2)
    return Predictor(ensemble, choose_hardware(accelerator, precision))
