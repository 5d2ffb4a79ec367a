"""`cnnlab export`: a checkpoint as one ONNX file."""

from pathlib import Path

from cnnlab.commands import wiring
from cnnlab.commands.config import compose
from cnnlab.commands.usage import Request
from cnnlab.console import console
from cnnlab.errors import UserError


def run(request: Request) -> None:
    config = compose(request)
    config["output"] = config["output"] or "model.onnx"
    if Path(config["output"]).suffix.lower() != ".onnx":
        raise UserError(f"output must end in .onnx, but is {config['output']}.")
    output = wiring.refuse_to_replace(config, b"cnnlab")
    checkpoints = wiring.open_checkpoints(config)
    from cnnlab.runs.export import export_onnx
    from cnnlab.runs.predictor import open_ensemble

    gap = export_onnx(open_ensemble(checkpoints, config["trust"], config["tta"]), output)
    console.print(f"Wrote {output}. In onnxruntime its probabilities match PyTorch's to {gap:.1e}.")
