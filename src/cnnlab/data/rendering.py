"""The settings by which a picture becomes 8-bit pixels, and the scaling of deeper values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from cnnlab.errors import UserError
from cnnlab.runs.blueprint import Blueprint

DECODER = 2
Range = tuple[float, float]  # The values that become black and white.
_SAMPLE = 512  # Pixels a side from which a picture's own range is measured.


@dataclass(frozen=True)
class Rendering:
    """A checkpoint's blueprint holds these fields, so its pictures always look the same to it."""

    fit: str = "squash"
    intensity_range: Range | None = None  # For deep pictures. 8-bit ones stay as they are.
    decoder: int = DECODER  # 1 scales by the file's type, and lays everything on white.

    @classmethod
    def shared_by(cls, blueprints: Sequence[Blueprint]) -> Self:
        """One rendering for an ensemble, whose range covers those of all its members."""
        fits = {each.fit for each in blueprints}
        proportions = {each.image_shape[0] / each.image_shape[1] for each in blueprints}
        if "pad" in fits and len(fits) * len(proportions) > 1:
            raise UserError(
                "With data.fit=pad, all of an ensemble's checkpoints must be padded, and to the"
                " same proportions."
            )
        ranges = [each.intensity_range for each in blueprints if each.intensity_range]
        if 0 < len(ranges) < len(blueprints):
            raise UserError("An ensemble's checkpoints must all have an intensity range, or none.")
        whole = (min(r[0] for r in ranges), max(r[1] for r in ranges)) if ranges else None
        return cls(fits.pop(), whole, max(each.decoder for each in blueprints))

    def range_for(self, values: np.ndarray) -> Range:
        guess = _range_of_type if self.decoder == 1 else _likely_range
        return self.intensity_range or guess(values)

    def to_blueprint(self) -> dict[str, Any]:
        return vars(self) | {"intensity_range": self.intensity_range and [*self.intensity_range]}


def own_range(values: np.ndarray) -> Range:
    """The range of one picture, without its few hot or dead pixels."""
    sample = values[:: len(values) // _SAMPLE + 1, :: values.shape[1] // _SAMPLE + 1]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0, 0
    low, high = np.quantile(sample, [0.001, 0.999], method="nearest").tolist()
    return (low, high) if low < high else (float(sample.min()), float(sample.max()))


def fit_range(ranges: np.ndarray) -> Range | None:
    """One range from the (N, 2) own ranges of many pictures. A few odd files do not widen it."""
    ranges = ranges[ranges[:, 0] < ranges[:, 1]]
    if not len(ranges):
        return None
    odd = math.ceil(len(ranges) / 200) if len(ranges) >= 20 else 0
    return float(np.sort(ranges[:, 0])[odd]), float(np.sort(ranges[:, 1])[-1 - odd])


def _likely_range(values: np.ndarray) -> Range:
    """For a model that has no range: the smallest usual bit depth that holds the picture."""
    finite = values[np.isfinite(values)]
    low, peak = float(finite.min(initial=0)), float(finite.max(initial=0))
    if low < 0:
        return own_range(values)
    whites = [1] if values.dtype.kind == "f" else [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    return 0, next((white for white in whites if peak <= white), peak)


def _range_of_type(values: np.ndarray) -> Range:
    """The rule of decoder 1."""
    peak = float(np.nan_to_num(values).max(initial=0))
    if values.dtype.kind == "f":
        return 0, 1 if peak <= 1 else 255 if peak <= 255 else max(65535, peak)
    return 0, max(65535, peak) if peak > 255 or values.dtype.kind == "u" else 255


def shade(values: np.ndarray, span: Range) -> Image.Image:
    """Deep values as an RGB picture. Those outside the range are clipped, and NaN is black."""
    low, high = span
    with np.errstate(over="ignore", invalid="ignore"):
        shades = (values.astype(np.float32) - low) * 255 / ((high - low) or 1)
    return Image.fromarray(np.nan_to_num(shades).clip(0, 255).round().astype(np.uint8)).convert(
        "RGB"
    )
