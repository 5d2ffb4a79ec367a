"""One ONNX file with the preprocessing inside, checked against PyTorch before it is written."""

import json
import logging
import os
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.atomic import write_atomically
from cnnlab.errors import UserError
from cnnlab.inference.answers import Threshold
from cnnlab.inference.ensemble import Ensemble
from cnnlab.inference.predictor import rendering_of

TOLERANCE = 1e-4
_OPENING = "Apply the EXIF orientation, convert to RGB (L for one channel), then resize the whole"
_RESIZE_RULES = {
    "squash": f"{_OPENING} picture to the input's height and width with Pillow's bilinear filter."
    " Do not crop.",
    "pad": f"{_OPENING} picture with Pillow's bilinear filter to the largest size of its own"
    " proportions that fits the input, and centre it on black, rounding its offsets down.",
}
_INTENSITY_RULE = (
    " Before that, map the values of a picture of more than 8 bits (for DICOM, after the rescale,"
    " and with MONOCHROME1 inverted) linearly from intensity_range to 0..255, clip and round."
)


class _BytesToProbabilities(nn.Module):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, images: Tensor) -> Tensor:
        return self.ensemble(images.permute(0, 3, 1, 2).float() / 255).final.exp()


def export_onnx(ensemble: Ensemble, output: Path, threshold: Threshold | None = None) -> float:
    """Returns the largest difference in a probability between onnxruntime and PyTorch."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError(
            "Exporting needs three more packages: pip install onnx onnxscript onnxruntime"
        )
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read when onnxruntime is imported.
    import onnx
    import onnxruntime

    rendering = rendering_of(ensemble)
    model = _BytesToProbabilities(ensemble).eval()
    samples = _samples(ensemble.image_shape)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (samples[:2],),
            input_names=["images"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    graph.producer_name = "cnnlab"
    # The exporter leaves stack traces here, with this machine's paths.
    for node in graph.graph.node:
        del node.metadata_props[:]
    intensity_rule = _INTENSITY_RULE if rendering.intensity_range else ""
    metadata = {
        "classes": json.dumps(ensemble.classes),
        "image_shape": json.dumps(ensemble.image_shape),
        "fit": rendering.fit,
        "intensity_range": json.dumps(rendering.intensity_range),
        "resize": _RESIZE_RULES[rendering.fit] + intensity_rule,
        "threshold": json.dumps(threshold),
        "calibrated": json.dumps(ensemble.is_calibrated),
    }
    onnx.helper.set_model_props(graph, metadata)
    content = graph.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        gaps = [
            np.abs(session.run(None, {"images": batch.numpy()})[0] - model(batch).numpy()).max()
            for batch in (samples[:1], samples)
        ]
    if not (gap := float(np.max(gaps))) <= TOLERANCE:
        raise UserError(f"The ONNX model differs from PyTorch by {gap:.1e}, so it was not written.")
    write_atomically(output, content)
    return gap


def _samples(shape: tuple[int, int, int]) -> Tensor:
    """Smooth random pictures, which a network takes more like photos than it does noise."""
    height, width, channels = shape
    coarse = torch.rand(5, channels, 6, 6, generator=torch.Generator().manual_seed(0))
    smooth = nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return (smooth * 255).byte().permute(0, 2, 3, 1).contiguous()
