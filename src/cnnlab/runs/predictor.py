"""Answers for new pictures, from Python or for `cnnlab predict`."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from cnnlab.data import decode
from cnnlab.data.batches import eval_batch_size
from cnnlab.data.images import to_unit_range
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.rendering import Rendering
from cnnlab.data.unreadable import Unreadable
from cnnlab.errors import UserError, check_choice, check_number
from cnnlab.models.ensemble import Ensemble
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.hardware import Hardware

UNSURE = "unsure"
NOT_CALIBRATED = (
    "Confidence is not calibrated, and may be far too high or too low. Only the best.ckpt of a"
    " finished run with validation images is calibrated."
)
Picture = str | os.PathLike[str] | Image.Image | np.ndarray


@dataclass(frozen=True)
class Prediction:
    image: str | None  # The path, if it came from a file.
    predicted: str | None  # "unsure" under `min_confidence`; None if it could not be read.
    confidence: float | None
    probabilities: dict[str, float] = field(default_factory=dict)  # Likeliest first.
    error: str | None = None
    note: str | None = None  # What is doubtful about a picture that could be read.


def open_ensemble(
    checkpoints: Sequence[Checkpoint], trust: Collection[str], tta: bool | str | None
) -> Ensemble:
    """With a `tta` of None, each checkpoint keeps the setting that it was trained with."""
    check_choice("tta", tta, [None, False, True, "full"])
    changes = {} if tta is None else {"tta": tta}
    return Ensemble([checkpoint.classifier(trust, **changes) for checkpoint in checkpoints])


def rendering_of(ensemble: Ensemble) -> Rendering:
    return Rendering.shared_by([vars(member.blueprint) for member in ensemble.members])


class Predictor:
    def __init__(self, ensemble: Ensemble, hardware: Hardware) -> None:
        self._ensemble, self._hardware = ensemble.to(hardware.device), hardware
        self._rendering = rendering_of(ensemble)
        self.classes = ensemble.classes
        self.calibrated = ensemble.is_calibrated

    def predict(
        self, pictures: Picture | Iterable[Picture], min_confidence: float = 0
    ) -> list[Prediction]:
        """One answer for each path, PIL image or (H, W[, C]) array; or each photo in a folder."""
        if (
            isinstance(pictures, str | os.PathLike)
            and (folder := Path(pictures).expanduser()).is_dir()
        ):
            pictures = [folder / photo for photo in list_folder(folder).photos]
        elif isinstance(pictures, str | os.PathLike | Image.Image) or _is_one_array(pictures):
            pictures = [pictures]  # type: ignore[list-item]
        return list(self.stream(pictures, min_confidence))

    def stream(
        self, pictures: Iterable[Picture], min_confidence: float = 0
    ) -> Iterator[Prediction]:
        """Like `predict`, with only a few pictures in memory at a time."""
        check_number("min_confidence", min_confidence, most=1)
        size = eval_batch_size(self._ensemble.pixels_per_image, self._hardware.device)
        pictures = iter(pictures)
        # Decoding and the network take turns: running both at once makes them fight over the cores.
        while chunk := list(itertools.islice(pictures, max(size, 128))):
            decoded = list(decode.in_parallel(self._decode, chunk))
            readable = [pixels for pixels, _ in decoded if pixels is not None]
            batches = (np.stack(readable[n : n + size]) for n in range(0, len(readable), size))
            answers = itertools.chain.from_iterable(map(self._probabilities, batches))
            for picture, (pixels, remark) in zip(chunk, decoded, strict=True):
                name = os.fspath(picture) if isinstance(picture, str | os.PathLike) else None
                if pixels is None:
                    yield Prediction(name, None, None, error=remark)
                    continue
                ranked = sorted(
                    zip(self.classes, next(answers), strict=True), key=lambda pair: -pair[1]
                )
                best, confidence = ranked[0]
                predicted = best if confidence >= min_confidence else UNSURE
                yield Prediction(name, predicted, confidence, dict(ranked), note=remark)

    def _probabilities(self, pixels: np.ndarray) -> list[list[float]]:
        images = to_unit_range(torch.from_numpy(pixels).to(self._hardware.device))
        with torch.inference_mode(), self._hardware.autocast():
            return self._ensemble(images)[:, 1].exp().tolist()

    def _decode(self, picture: Picture) -> tuple[np.ndarray | None, str | None]:
        """The pixels and any doubt about them, or None and the reason."""
        shape, rendering = self._ensemble.image_shape, self._rendering
        try:
            decoded = self._read(picture)
        except Unreadable as error:
            return None, str(error)
        in_rgb = decode.in_rgb(decoded, rendering)
        resized, note = decode.resize(in_rgb, shape, rendering.fit), None
        if decode.is_blank(resized):
            note = "the picture is blank"
        elif isinstance(decoded, np.ndarray) and not rendering.intensity_range:
            note = "more than 8 bits, for which the model has no intensity range"
        return decode.centre(resized, shape), note

    def _read(self, picture: Picture) -> decode.Decoded:
        decoder = self._rendering.decoder
        if isinstance(picture, str | os.PathLike):
            reading = decode.Reading(max(self._ensemble.image_shape[:2]), decoder)
            return decode.open_picture(Path(picture).expanduser(), reading)[0]
        if isinstance(picture, Image.Image):
            return decode.as_viewed(picture, decoder)
        array = np.asarray(picture)
        is_grey_or_rgb = _is_one_array(array) and array.shape[2:] in ((), (1,), (3,))
        if self._rendering.intensity_range and array.dtype != np.uint8 and is_grey_or_rgb:
            return array[..., 0] if array.shape[2:] == (1,) else array
        return decode.from_array(_as_bytes(array), decoder)


def _is_one_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and (
        value.ndim == 2 or (value.ndim == 3 and value.shape[2] <= 4)
    )


def _as_bytes(array: np.ndarray) -> np.ndarray:
    top = 1 if array.dtype.kind in "fb" else 255
    if not (_is_one_array(array) and array.size and array.min() >= 0 and array.max() <= top):
        raise UserError(
            "An image array must be (height, width) or (height, width, channels), of whole numbers"
            f" from 0 to 255 or floats from 0 to 1. This one is {array.shape} of {array.dtype}."
        )
    return array if array.dtype == np.uint8 else (array * (255 / top)).round().astype(np.uint8)
