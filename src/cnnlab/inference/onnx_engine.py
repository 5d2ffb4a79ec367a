"""An ONNX file at work, on the CPU and without PyTorch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from cnnlab.devices.threads import CORES, in_parallel
from cnnlab.errors import UserError
from cnnlab.inference.card import Card
from cnnlab.inference.engine import Output, joined

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read when onnxruntime is imported.
try:
    import onnxruntime
except ImportError as error:
    raise UserError("An ONNX file needs one more package: pip install onnxruntime") from error

_BATCH_PIXELS = 8 * 192**2  # What stays in a core's cache.


def open_session(model: Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each core takes a batch of its own, which scales better.
    options.log_severity_level = 4  # What goes wrong is also raised.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxEngine:
    def __init__(self, session: Any, card: Card) -> None:
        self._session, self.card = session, card
        self._most = max(1, _BATCH_PIXELS // (card.image_shape[0] * card.image_shape[1]))

    @classmethod
    def open(cls, file: Path) -> Self:
        if not file.is_file():
            raise UserError(f"There is no ONNX file at {file}.")
        try:
            session = open_session(file)
        except Exception as error:  # Its errors share no class.
            raise UserError(
                f"{file} is cut off, damaged, or no ONNX model that onnxruntime"
                f" {onnxruntime.__version__} can run."
            ) from error
        try:
            return cls(session, Card.from_metadata(session.get_modelmeta().custom_metadata_map))
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{file} is an ONNX file that cnnlab export did not write, so its classes and"
                " preprocessing are unknown."
            ) from error

    def run(self, pixels: np.ndarray, outputs: Sequence[Output]) -> list[np.ndarray]:
        if lacking := set(outputs) - {each.name for each in self._session.get_outputs()}:
            raise UserError(f"This ONNX file gives no {lacking.pop()}. Export its run again.")

        def run_batch(batch: np.ndarray) -> list[np.ndarray]:
            return self._session.run(outputs, {"images": batch})

        rounds = -(-len(pixels) // (self._most * CORES))
        batches = np.array_split(pixels, min(len(pixels), rounds * CORES))
        return joined(list(in_parallel(run_batch, batches)))

    def how_to_gain_unknown(self) -> str:
        return (
            "Run cnnlab train resume=RUN on the run that it came from, which only scores a finished"
            " run again, and then export that anew."
        )
