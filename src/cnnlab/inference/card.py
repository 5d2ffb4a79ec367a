"""All that is known of a model beside its weights. An ONNX file holds it as metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypedDict

from cnnlab.data.rendering import Rendering

if TYPE_CHECKING:
    from cnnlab.runs.summary import Summary

Threshold = dict[str, Any]  # As in `Blueprint.threshold`.
NOT_CALIBRATED = (
    "Confidence is not calibrated, and may be far too high or too low. Only the best.ckpt of a"
    " finished run with validation images is calibrated."
)
_OPENING = "Apply the EXIF orientation, convert to RGB (L for one channel), then resize the whole"
_RESIZE_RULES = {
    "squash": f"{_OPENING} picture to the input's height and width with Pillow's bilinear filter."
    " Do not crop.",
    "pad": f"{_OPENING} picture with Pillow's bilinear filter to the largest size of its own"
    " proportions that fits the input, and centre it on black, rounding its offsets down.",
}
_INTENSITY_RULE = (
    " Before that, map the values of a picture of more than 8 bits (for DICOM, after the rescale,"
    " and with MONOCHROME1 inverted) linearly from intensity_range to 0..255, clip and round."
)


class Member(TypedDict):
    """One checkpoint of an ensemble, or the only one."""

    network: str
    tta: bool | str
    scored_with_tta: bool | str
    summary: Summary | None


class Int8(TypedDict):
    """What quantising cost."""

    measured_on: str  # "validation", or "training" for a run without.
    images: int
    accuracy: float
    float_accuracy: float


@dataclass(frozen=True, kw_only=True)
class Card:
    classes: list[str]
    image_shape: list[int]
    rendering: Rendering
    task: str = "classes"
    per_tag: dict[str, list[float]] | None = None  # Each one's `threshold`.
    calibrated: bool | None = None  # The files of 0.2.0 do not say.
    threshold: Threshold | None = None
    threshold_note: str | None = None  # Why one that was stored does not apply.
    unknown_above: float | None = None  # The strangeness; None if the model gives none.
    members: list[Member] = field(default_factory=list)
    int8: Int8 | None = None

    @property
    def warnings(self) -> list[str]:
        both = [self.threshold_note, NOT_CALIBRATED if self.calibrated is False else None]
        return [each for each in both if each]

    def to_metadata(self) -> dict[str, str]:
        """`fit` and `resize` are words, and all else is JSON."""
        plain = vars(self) | vars(self.rendering)
        fit = plain.pop("rendering").fit
        resize = _RESIZE_RULES[fit] + (_INTENSITY_RULE if plain["intensity_range"] else "")
        return {key: json.dumps(v) for key, v in plain.items()} | {"fit": fit, "resize": resize}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """The files of 0.2.0 have only the classes and the shape, and went with decoder 1."""
        fit, span = metadata.get("fit"), json.loads(metadata.get("intensity_range", "null"))
        decoder = int(metadata.get("decoder", 2 if fit else 1))
        own = {key: json.loads(metadata[key]) for key in metadata.keys() & cls.__annotations__}
        return cls(**own, rendering=Rendering(fit or "squash", span and tuple(span), decoder))
