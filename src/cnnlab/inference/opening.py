"""Opening what `checkpoint=` names. Only checkpoints import PyTorch."""

from collections.abc import Collection, Sequence
from pathlib import Path

from cnnlab.config.trainer import TrainerSettings
from cnnlab.errors import UserError
from cnnlab.inference.card import Card
from cnnlab.inference.engine import Engine
from cnnlab.inference.predictor import Predictor
from cnnlab.runs.opening import Named, files_named, is_onnx, open_checkpoints


def open_predictor(
    checkpoint: Named,
    *,
    trust: Collection[str] = (),
    tta: bool | str | None = None,
    trainer: TrainerSettings | None = None,
    min_confidence: float | None = None,
    unknown: bool = False,
) -> Predictor:
    trainer = trainer or TrainerSettings()
    if file := _only_onnx(files_named(checkpoint)):
        engine = _open_onnx(file, tta, trainer)
    else:
        checkpoints = open_checkpoints(checkpoint)
        from cnnlab.inference.torch_engine import TorchEngine

        engine = TorchEngine(checkpoints, trust, tta, trainer)
    return Predictor(engine, min_confidence, unknown)


def open_card(checkpoint: Named) -> Card:
    if file := _only_onnx(files_named(checkpoint)):
        return _open_onnx(file, None, TrainerSettings()).card
    checkpoints = open_checkpoints(checkpoint)
    from cnnlab.inference.torch_engine import card_of

    return card_of(checkpoints)


def _only_onnx(files: Sequence[Path]) -> Path | None:
    if len(files) > 1 and any(map(is_onnx, files)):
        raise UserError(
            "An ONNX file cannot join an ensemble. cnnlab export checkpoint=[A,B] makes one file of"
            " several runs."
        )
    return files[0] if is_onnx(files[0]) else None


def _open_onnx(file: Path, tta: bool | str | None, trainer: TrainerSettings) -> Engine:
    from cnnlab.inference.onnx_engine import OnnxEngine

    if trainer.accelerator not in ("auto", "cpu") or str(trainer.precision)[:2] not in ("au", "32"):
        raise UserError(
            "An ONNX file runs on the CPU, in the precision that it was exported in. Leave out the"
            " accelerator and the precision, or give the checkpoint."
        )
    engine = OnnxEngine.open(file)
    if tta is not None and {member["tta"] for member in engine.card.members} != {tta}:
        raise UserError(
            f"An ONNX file's tta is fixed. Leave it out, or export with tta={str(tta).lower()}."
        )
    return engine
