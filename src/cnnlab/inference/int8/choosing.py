"""The quickest int8 graph that answers as well as the float one."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx

from cnnlab.inference.card import Card
from cnnlab.inference.engine import Output
from cnnlab.inference.export import with_card
from cnnlab.inference.int8.rewriting import Quantizer
from cnnlab.inference.onnx_engine import OnnxEngine, open_session
from cnnlab.tasks.naming import task_of
from cnnlab.tasks.task import Task

_MOST_LOSS = 0.01
_MOST_EXPECTED_LOSS = 0.005
_SHARES_IN_INT8 = (1, 0.85, 0.6, 0.3, 0)  # Of the layers that seem to bear it.


class Photos(NamedTuple):
    calibration: np.ndarray  # Training images.
    measured: np.ndarray
    labels: np.ndarray  # Of those that are measured.
    measured_on: str


@dataclass(frozen=True)
class Trial:
    size: int  # Bytes.
    seconds: float  # For a photo.
    accuracy: float  # Under the stored threshold, if there is one.
    probabilities: np.ndarray
    strangeness: np.ndarray | None


class Quantized(NamedTuple):
    content: bytes
    before: Trial
    after: Trial
    layers: int
    in_float: int
    is_right: bool  # Whether it is within a point of the float graph, or within one photo.


def quantize(model: onnx.ModelProto, card: Card, photos: Photos) -> Quantized:
    before, quantizer = _try(model, card, photos), Quantizer(model, photos.calibration)
    for count in dict.fromkeys(round(share * quantizer.robust) for share in _SHARES_IN_INT8):
        small = quantizer.quantized(set(quantizer.layers[:count]))
        after = _try(small, card, photos)
        # Among under a hundred photos, one close call is more than a point.
        lost = round((before.accuracy - after.accuracy) * len(photos.labels))
        is_right = lost <= max(1, _MOST_LOSS * len(photos.labels))
        if is_right and _expected_loss(before, after, task_of(card)) <= _MOST_EXPECTED_LOSS:
            break
    if before.strangeness is not None and after.strangeness is not None:
        # Rounding adds to every squared distance, and would turn more of one's own photos away.
        added = np.median(after.strangeness**2 - before.strangeness**2)
        card = replace(card, unknown_above=float(np.sqrt(1 + max(added, 0))))
    card = replace(
        card,
        int8={
            "measured_on": photos.measured_on,
            "images": len(photos.labels),
            "accuracy": after.accuracy,
            "float_accuracy": before.accuracy,
        },
    )
    layers = len(quantizer.layers)
    return Quantized(with_card(small, card), before, after, layers, layers - count, is_right)


def _try(model: onnx.ModelProto, card: Card, photos: Photos) -> Trial:
    content = with_card(model, card)
    engine = OnnxEngine(open_session(content), card)
    more: list[Output] = ["strangeness"] if card.unknown_above else []
    engine.run(photos.measured[:16], ["probabilities"])  # The first batches also claim memory.
    started = time.perf_counter()
    probabilities, *strangeness = engine.run(photos.measured, ["probabilities", *more])
    seconds = (time.perf_counter() - started) / len(probabilities)
    task = task_of(card)
    answers = task.decide(probabilities, card.classes, card.threshold)
    accuracy = float(task.hits(answers, photos.labels).mean())
    return Trial(len(content), seconds, accuracy, probabilities, next(iter(strangeness), None))


def _expected_loss(before: Trial, after: Trial, task: Task) -> float:
    """By the float model's own probabilities. On few photos, luck in the labels hides a loss."""
    own, other = (task.decide(each.probabilities) for each in (before, after))
    shares = before.probabilities
    losses = np.abs(task.confidence(shares, own) - task.confidence(shares, other))
    return float((losses.sum() - losses.max()) / len(losses))  # One photo may be luck too.
