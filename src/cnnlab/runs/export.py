"""One ONNX file with the preprocessing inside, checked against PyTorch before it is written."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.atomic import write_atomically
from cnnlab.data.decode import RESIZE_RULE
from cnnlab.errors import UserError
from cnnlab.models.ensemble import Ensemble

TOLERANCE = 1e-4


class _BytesToProbabilities(nn.Module):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, images: Tensor) -> Tensor:
        return self.ensemble(images.permute(0, 3, 1, 2).float() / 255)[:, 1].exp()


def export_onnx(ensemble: Ensemble, output: Path) -> float:
    """Returns the largest difference in a probability between onnxruntime and PyTorch."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError(
            "Exporting needs three more packages: pip install onnx onnxscript onnxruntime"
        )
    import onnx
    import onnxruntime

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
    for (
        node
    ) in graph.graph.node:  # The exporter leaves stack traces here, with this machine's paths.
        del node.metadata_props[:]
    metadata = {
        "classes": json.dumps(ensemble.classes),
        "image_shape": json.dumps(ensemble.image_shape),
    }
    onnx.helper.set_model_props(graph, metadata | {"resize": RESIZE_RULE})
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
