"""`cnnlab export`: a checkpoint as one ONNX file."""

from pathlib import Path

from cnnlab.commands import wiring
from cnnlab.commands.config import compose
from cnnlab.commands.outputs import refuse_to_replace, writing
from cnnlab.commands.usage import Request
from cnnlab.console import console
from cnnlab.errors import UserError


def run(request: Request) -> None:
    config = compose(request)
    config["output"] = config["output"] or "model.onnx"
    if Path(config["output"]).suffix.lower() != ".onnx":
        raise UserError(f"output must end in .onnx, but is {config['output']}.")
    refuse_to_replace(config)
    checkpoints = wiring.open_checkpoints(config)
    from cnnlab.runs.export import export_onnx
    from cnnlab.runs.predictor import NOT_CALIBRATED, open_ensemble

    ensemble = open_ensemble(checkpoints, config["trust"], config["tta"])
    with writing(config) as output:
        gap = export_onnx(ensemble, output)
    console.print(f"Wrote {output}. In onnxruntime its probabilities match PyTorch's to {gap:.1e}.")
    if not ensemble.is_calibrated:
        console.print(NOT_CALIBRATED)
