"""What flows into and out of a graph's layers, and the 256 levels that suit it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx

from cnnlab.inference.onnx_engine import open_session

_POSITIONS = 16  # That are kept of each map of each image.
_COVERED = 75  # The percentage of images whose extremes fit. Covering all coarsens every step.


@dataclass(frozen=True)
class Levels:
    """A byte `b` stands for `(b - zero) * step`."""

    step: np.float32
    zero: np.uint8

    @classmethod
    def between(cls, low: float, high: float) -> Self:
        low, high = min(low, 0), max(high, 1e-6)
        return cls(np.float32((high - low) / 255), np.uint8(round(-low * 255 / (high - low))))

    def rounded(self, values: np.ndarray) -> np.ndarray:
        zero = int(self.zero)
        return np.round(values / self.step).clip(-zero, 255 - zero) * self.step


@dataclass(frozen=True)
class Observed:
    sample: np.ndarray  # (rows, channels)
    levels: Levels
    is_map: bool  # Whether an image has many positions, which is where the arithmetic is.

    @property
    def errors(self) -> np.ndarray:
        """The variance that rounding and clipping add to each channel."""
        return (self.levels.rounded(self.sample) - self.sample).var(0)


def observe(
    model: onnx.ModelProto, axes: dict[str, int], images: np.ndarray
) -> dict[str, Observed]:
    """`axes` names the tensors, each with the axis of its channels."""
    names, own = list(axes), len(model.graph.output)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = open_session(model.SerializeToString())
    del model.graph.output[own:]
    random, extremes, samples = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for image in images:
        for name, values in zip(names, session.run(names, {"images": image[None]}), strict=True):
            rows = np.moveaxis(values, axes[name], -1).reshape(-1, values.shape[axes[name]])
            samples[name].append(rows[random.permutation(len(rows))[:_POSITIONS]])
            extremes[name].append((-values.min(), values.max()))
    floors, observed = _floors(model.graph), {}
    for name in names:
        depth, high = np.percentile(extremes[name], _COVERED, axis=0).tolist()
        levels, rows = (
            Levels.between(max(-depth, floors.get(name, -np.inf)), high),
            samples.pop(name),
        )
        observed[name] = Observed(np.concatenate(rows), levels, len(rows[0]) > 1)
    return observed


def _floors(graph: onnx.GraphProto) -> dict[str, float]:
    """Below these, an activation makes no difference, so no level need be spent there."""
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node.op_type)
    by_readers = {("Relu",): 0, ("Sigmoid", "Mul"): -6}
    return {n: by_readers[tuple(ops)] for n, ops in readers.items() if tuple(ops) in by_readers}
