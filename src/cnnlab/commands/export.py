"""`cnnlab export`: a checkpoint as one ONNX file."""

from pathlib import Path

from cnnlab.commands.outputs import refuse_to_replace, writing
from cnnlab.config.compose import compose
from cnnlab.config.plain import from_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import ExportConfig
from cnnlab.console import console
from cnnlab.devices.process import starting_up
from cnnlab.errors import UserError
from cnnlab.runs.opening import open_checkpoints


def run(request: Request) -> None:
    config = from_plain(ExportConfig, compose(request))
    output = Path(config.output or "model.onnx")
    if output.suffix.lower() != ".onnx":
        raise UserError(f"output must end in .onnx, but is {output}.")
    refuse_to_replace(output, config.overwrite)
    with starting_up():
        checkpoints = open_checkpoints(config.checkpoint)
        from cnnlab.inference.export import export_onnx
        from cnnlab.inference.predictor import NOT_CALIBRATED, open_ensemble, stored_threshold

        ensemble = open_ensemble(checkpoints, config.trust, config.tta)
    threshold, set_aside = stored_threshold(checkpoints, config.tta)
    with writing(output, config.overwrite):
        gap = export_onnx(ensemble, output, threshold)
    console.print(f"Wrote {output}. In onnxruntime its probabilities match PyTorch's to {gap:.1e}.")
    if set_aside:
        console.print(set_aside)
    if not ensemble.is_calibrated:
        console.print(NOT_CALIBRATED)
