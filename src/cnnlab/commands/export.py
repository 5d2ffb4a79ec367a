"""`cnnlab export`: a checkpoint as one ONNX file, in float or in int8."""

from pathlib import Path
from typing import TYPE_CHECKING

from cnnlab.atomic import write_atomically
from cnnlab.commands.outputs import refuse_to_replace, writing
from cnnlab.config.compose import compose
from cnnlab.config.files import check_stored_data
from cnnlab.config.overrides import key_of
from cnnlab.config.plain import from_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import ExportConfig, TrainConfig
from cnnlab.config.stored import amend, forget_old_labels
from cnnlab.config.trainer import TrainerSettings
from cnnlab.config.trust import refuse_foreign_code
from cnnlab.console import console, print_table
from cnnlab.devices.process import starting_up
from cnnlab.errors import UserError
from cnnlab.runs.opening import open_checkpoints

if TYPE_CHECKING:
    from onnx import ModelProto

    from cnnlab.inference.card import Card
    from cnnlab.inference.int8.choosing import Photos
    from cnnlab.runs.checkpoint import Checkpoint


def run(request: Request) -> None:
    for_data = [each for each in request.overrides if key_of(each).startswith("data")]
    rest = request.with_only(each for each in request.overrides if each not in for_data)
    config = from_plain(ExportConfig, compose(rest))
    output = Path(config.output or "model.onnx")
    if output.suffix.lower() != ".onnx":
        raise UserError(f"output must end in .onnx, but is {output}.")
    if for_data and not config.int8:
        raise UserError(f"{key_of(for_data[0])} is only for int8=true.")
    refuse_to_replace(output, config.overwrite)
    with starting_up():
        checkpoints = open_checkpoints(config.checkpoint)
        from cnnlab.inference.export import to_onnx, with_card
        from cnnlab.inference.torch_engine import TorchEngine

        on_cpu = TrainerSettings(accelerator="cpu", precision=32)
        engine = TorchEngine(checkpoints, config.trust, config.tta, on_cpu)
        # They come first, as they may be missing.
        photos = _photos(checkpoints, request.with_only(for_data), config) if config.int8 else None
        console.print("Exporting, and checking the graph against PyTorch")
        model, gap = to_onnx(engine)
    with writing(output, config.overwrite):
        if photos:
            content = _quantize(model, engine.card, photos)
            remark = ""
        else:
            content = with_card(model, engine.card)
            remark = f" In onnxruntime its probabilities match PyTorch's to {gap:.1e}."
        write_atomically(output, content)
    console.print(f"Wrote {output}.{remark}")
    for warning in engine.card.warnings:
        console.print(warning)


def _photos(checkpoints: list[Checkpoint], request: Request, config: ExportConfig) -> Photos:
    first = checkpoints[0]
    if not first.record.config:
        raise UserError(f"int8 needs the training images, and {first.path} does not record them.")
    refuse_foreign_code({"data": first.record.config["data"]}, config.trust, first.path)
    stored = amend(first.record.config, request)
    forget_old_labels(stored["data"], request)
    as_trained = from_plain(TrainConfig, stored)
    check_stored_data(as_trained, request.keys)
    from cnnlab.evaluation.int8_photos import photos_for_int8

    return photos_for_int8(as_trained, checkpoints)


def _quantize(model: ModelProto, card: Card, photos: Photos) -> bytes:
    from cnnlab.inference.int8.choosing import quantize

    console.print(f"Calibrating on {len(photos.calibration)} training images")
    content, before, after, layers, in_float, is_right = quantize(model, card, photos)
    rows = [
        [name, f"{each.size / 1e6:.2f} MB", f"{each.seconds * 1e3:.2f} ms", f"{each.accuracy:.2%}"]
        for name, each in (("float", before), ("int8", after))
    ]
    print_table(["", "size", "an image", "accuracy"], rows)
    under = ", under the stored threshold" if card.threshold else ""
    count = len(photos.labels)
    console.print(
        f"Accuracy is on {count:,} {photos.measured_on} images{under}. Each is {100 / count:.2g}"
        " points."
    )
    if photos.measured_on == "training":
        console.print("The run has no validation images, and these can hide a loss.")
    if in_float:
        console.print(f"The {in_float} most sensitive of {layers} layers compute in float.")
    if not is_right:
        console.print(
            "Its int8 weights alone cost over a point. For the best answers, leave int8 out."
        )
    return content
