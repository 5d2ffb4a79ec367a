"""One ONNX graph with the preprocessing inside, checked against PyTorch."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.errors import UserError
from cnnlab.inference.card import Card
from cnnlab.inference.engine import Output
from cnnlab.inference.torch_engine import Answering, TorchEngine
from cnnlab.models.kernel_head import KernelHead

try:
    import onnx
    import onnxscript  # noqa: F401 - PyTorch's exporter needs it

    from cnnlab.inference.onnx_engine import open_session
except (ImportError, UserError) as error:
    raise UserError(
        "Exporting needs three more packages: pip install onnx onnxscript onnxruntime"
    ) from error

_TOLERANCE = 1e-4
# A kernel head sums thousands of terms that cancel. On pictures as strange as the samples,
# PyTorch's own float32 is 2e-4 from the exact sum.
_KERNEL_TOLERANCE = 1e-3


class _Exported(nn.Module):
    def __init__(self, model: Answering, outputs: list[Output]) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(images, self.outputs))


def to_onnx(engine: TorchEngine) -> tuple[onnx.ModelProto, float]:
    """The graph, and the largest difference in a probability between onnxruntime and PyTorch.

    The engine must be on the CPU, in full precision.
    """
    outputs: list[Output] = ["probabilities", "features"]
    outputs += ["strangeness"] if engine.card.unknown_above else []
    samples = _samples(engine.card.image_shape)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Exported(engine.model, outputs).eval().requires_grad_(False),
                (samples[:2],),
                input_names=["images"],
                output_names=outputs,
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"PyTorch cannot export this network: {reason}") from error
    assert program is not None
    model = program.model_proto
    model.producer_name = "cnnlab"
    # The exporter leaves stack traces here, with this machine's paths.
    for each in (*model.graph.node, *model.graph.value_info, model.graph):
        del each.metadata_props[:]

    session = open_session(model.SerializeToString())
    expected = engine.run(samples.numpy(), ["probabilities"])[0]
    found = [session.run(outputs[:1], {"images": samples[:n].numpy()})[0] for n in (1, 5)]
    gap = float(np.max([abs(each - expected[: len(each)]).max() for each in found]))
    has_kernel = any(isinstance(each, KernelHead) for each in engine.model.ensemble.modules())
    if not gap <= (_KERNEL_TOLERANCE if has_kernel else _TOLERANCE):
        raise UserError(f"The ONNX model differs from PyTorch by {gap:.1e}, so it was not written.")
    return model, gap


def with_card(model: onnx.ModelProto, card: Card) -> bytes:
    """The content of the file."""
    onnx.helper.set_model_props(model, card.to_metadata())
    return model.SerializeToString()


def _samples(shape: Sequence[int]) -> Tensor:
    """Smooth random pictures, which a network takes more like photos than it does noise."""
    height, width, channels = shape
    coarse = torch.rand(5, channels, 6, 6, generator=torch.Generator().manual_seed(0))
    smooth = nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return (smooth * 255).byte().permute(0, 2, 3, 1).contiguous()
