"""The Python API. Its imports are inside its functions, so that `import cnnlab` is instant."""

from __future__ import annotations  # Or `inspect.signature` would miss the types.

import os
import signal
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnnlab.devices.process import quiet_decoders
from cnnlab.devices.signals import Interrupted, raising_on_signals

if TYPE_CHECKING:
    from cnnlab.config.request import Request
    from cnnlab.inference.predictor import Predictor
    from cnnlab.runs.launch import RunResult

Checkpoints = str | Path | Sequence[str | Path]
Settings = str | Mapping[str, Any]


def train(*settings: Settings, config_dir: str | Path | None = None, **more: Any) -> RunResult:
    """Train a model as `cnnlab train` does, and return its `folder` and `metrics`.

    The keys are the command line's: as keywords, in dicts whose keys are dotted or nested, or as
    `"key=value"` words. `callbacks` and `logger` also take Lightning's objects, which the run does
    not store. Bad input raises `cnnlab.UserError`.
    """
    with _restoring_process_state():
        from lightning.pytorch import Callback
        from lightning.pytorch.loggers import Logger

        from cnnlab.training import run
        from cnnlab.training.plan import training_config

        given = [each if isinstance(each, str) else dict(each) for each in (*settings, more)]
        callbacks = _take_objects(given, "callbacks", Callback)
        loggers = _take_objects(given, "logger", Logger)
        request = _request("train", ["logger=none", *given] if loggers else given, config_dir)
        return run.train(training_config(request), run.Extras(callbacks, loggers, request.started))


def evaluate(
    checkpoint: Checkpoints, *settings: Settings, config_dir: str | Path | None = None, **more: Any
) -> RunResult:
    """Score a checkpoint as `cnnlab evaluate` does. It takes settings as `train` does."""
    with _restoring_process_state():
        from cnnlab.evaluation import run
        from cnnlab.evaluation.plan import evaluation_config

        request = _request("evaluate", [{"checkpoint": checkpoint}, *settings, more], config_dir)
        return run.evaluate(evaluation_config(request), request.started)


def load(
    checkpoint: Checkpoints,
    *,
    tta: bool | str | None = None,
    accelerator: str = "auto",
    precision: str | int = "auto",
    trust: Collection[str] = (),
    min_confidence: float | None = None,
    unknown: bool = False,
) -> Predictor:
    """Open a run, `.ckpt` file or `.onnx` file for prediction. Several runs make an ensemble."""
    with quiet_decoders():  # It also drops the filters that imports add.
        from cnnlab.config.trainer import TrainerSettings
        from cnnlab.inference.opening import open_predictor

        predictor = open_predictor(
            checkpoint,
            trust=[trust] if isinstance(trust, str) else trust,
            tta=tta,
            trainer=TrainerSettings(accelerator=accelerator, precision=precision),
            min_confidence=min_confidence,
            unknown=unknown,
        )
    for warning in predictor.card.warnings:
        warnings.warn(warning, stacklevel=2)
    return predictor


@contextmanager
def _restoring_process_state() -> Iterator[None]:
    """Leave the caller's signal handlers, warning filters and random numbers as they were."""
    try:
        with raising_on_signals(), quiet_decoders():
            import torch

            with torch.random.fork_rng(devices=[]):
                yield
    except Interrupted as stop:
        try:
            signal.raise_signal(stop.number)  # For the caller's own handler, which is back.
        except KeyboardInterrupt as interrupt:
            for note in getattr(stop, "__notes__", []):
                interrupt.add_note(note)
            raise interrupt from None
        raise


def _take_objects(settings: Sequence[Settings], key: str, kind: type) -> list[Any]:
    """Remove the live objects under a key, and leave it the names of group files, if any."""
    objects = []
    for each in settings:
        if isinstance(each, dict) and isinstance(each.get(key), kind | list | tuple):
            given = each.pop(key)
            items = list(given) if isinstance(given, list | tuple) else [given]
            objects += [item for item in items if isinstance(item, kind)]
            if names := [item for item in items if not isinstance(item, kind)]:
                each[key] = names
    return objects


def _request(command: str, settings: Sequence[Settings], config_dir: str | Path | None) -> Request:
    from cnnlab.config.overrides import from_values, from_word
    from cnnlab.config.request import Request
    from cnnlab.config.schema import CONFIGS

    overrides: list[str] = []
    for each in settings:
        overrides += [from_word(each)] if isinstance(each, str) else from_values(each)
    request = Request(command, overrides, config_dir=config_dir and os.fspath(config_dir))  # type: ignore[arg-type]
    return request.checked(list(CONFIGS[command].declared()))
