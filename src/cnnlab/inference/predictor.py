"""Answers for new pictures, from Python or for `cnnlab predict`."""

import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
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
from cnnlab.devices.hardware import Hardware
from cnnlab.devices.process import quiet_decoders
from cnnlab.errors import UserError, check_choice
from cnnlab.inference.answers import DIVERGED as DIVERGED
from cnnlab.inference.answers import Prediction, Rule
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.checkpoint import Checkpoint

NOT_CALIBRATED = (
    "Confidence is not calibrated, and may be far too high or too low. Only the best.ckpt of a"
    " finished run with validation images is calibrated."
)
Picture = str | os.PathLike[str] | Image.Image | np.ndarray
_Decoded = tuple[np.ndarray | None, str | None]  # Pixels and any doubt, or None and the reason.


def open_ensemble(
    checkpoints: Sequence[Checkpoint], trust: Collection[str], tta: bool | str | None
) -> Ensemble:
    """With a `tta` of None, each checkpoint keeps the setting that it was trained with."""
    check_choice("tta", tta, [None, False, True, "full"])
    changes = {} if tta is None else {"tta": tta}
    return Ensemble(
        [
            PlainClassifier.from_checkpoint(checkpoint, trust, **changes)
            for checkpoint in checkpoints
        ]
    )


def stored_threshold(
    checkpoints: Sequence[Checkpoint], tta: bool | str | None
) -> tuple[dict[str, Any] | None, str | None]:
    """The threshold that applies, or else why a stored one does not."""
    blueprints = [each.blueprint for each in checkpoints]
    if not any(each.threshold for each in blueprints):
        return None, None
    if len(blueprints) > 1:
        return None, "A stored threshold is not applied: it was chosen for one model alone."
    if tta not in (None, blueprints[0].tta):
        trained = str(blueprints[0].tta).lower()
        return None, f"The stored threshold is not applied: it was chosen with tta={trained}."
    return blueprints[0].threshold, None


def rendering_of(ensemble: Ensemble) -> Rendering:
    return Rendering.shared_by([member.blueprint for member in ensemble.members])


class Predictor:
    """A model that is ready to answer. `cnnlab.load` makes one."""

    def __init__(
        self, ensemble: Ensemble, hardware: Hardware, threshold: dict[str, Any] | None = None
    ) -> None:
        self.threshold = threshold
        self._ensemble, self._hardware = ensemble.to(hardware.device), hardware
        self._rendering = rendering_of(ensemble)
        self.classes = ensemble.classes
        self.calibrated = ensemble.is_calibrated

    def predict(
        self, pictures: Picture | Iterable[Picture], min_confidence: float | None = None
    ) -> list[Prediction]:
        """One answer for each path, PIL image or (H, W[, C]) array; or each photo in a folder."""
        return list(self.stream(_listed(pictures), min_confidence))

    def embed(self, pictures: Picture | Iterable[Picture]) -> np.ndarray:
        """(N, width) float32 features of the pictures that `predict` takes: the head's input."""
        rows = []
        for chunk, decoded in self._decode_in_chunks(_listed(pictures)):
            for picture, (pixels, remark) in zip(chunk, decoded, strict=True):
                if pixels is None:  # Leaving it out would shift every later row.
                    raise UserError(f"{_name_of(picture) or 'A picture'} cannot be read: {remark}")
            rows += list(self._run(self._ensemble.embed, decoded))
        if not rows:
            raise UserError("There are no pictures to embed.")
        return np.stack(rows)

    def stream(
        self, pictures: Iterable[Picture], min_confidence: float | None = None
    ) -> Iterator[Prediction]:
        """Like `predict`, with only a few pictures in memory at a time."""
        rule = Rule(self.classes, self.threshold, min_confidence)
        for chunk, decoded in self._decode_in_chunks(pictures):
            answers = self._run(lambda images: self._ensemble(images).final.exp(), decoded)
            for picture, (pixels, remark) in zip(chunk, decoded, strict=True):
                name = _name_of(picture)
                if pixels is None:
                    yield Prediction(name, None, None, error=remark)
                    continue
                yield replace(next(rule.answers(next(answers)[None])), image=name, note=remark)

    @property
    def _batch_size(self) -> int:
        return eval_batch_size(self._ensemble.pixels_per_image, self._hardware.device)

    def _decode_in_chunks(
        self, pictures: Iterable[Picture]
    ) -> Iterator[tuple[list[Picture], list[_Decoded]]]:
        """Decoding and the network take turns: at once, they would fight over the cores."""
        pictures = iter(pictures)
        while chunk := list(itertools.islice(pictures, max(self._batch_size, 128))):
            with quiet_decoders():
                decoded = list(decode.in_parallel(self._decode, chunk))
            yield chunk, decoded

    def _run(
        self, network: Callable[[torch.Tensor], torch.Tensor], decoded: list[_Decoded]
    ) -> Iterator[np.ndarray]:
        """A row of the network's output for each picture that could be read."""
        readable = [pixels for pixels, _ in decoded if pixels is not None]
        for start in range(0, len(readable), self._batch_size):
            pixels = torch.from_numpy(np.stack(readable[start : start + self._batch_size]))
            with torch.inference_mode(), self._hardware.autocast():
                outputs = network(to_unit_range(pixels.to(self._hardware.device)))
            yield from outputs.cpu().numpy()

    def _decode(self, picture: Picture) -> _Decoded:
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


def _listed(pictures: Picture | Iterable[Picture]) -> Iterable[Picture]:
    if isinstance(pictures, str | os.PathLike) and (folder := Path(pictures).expanduser()).is_dir():
        return [folder / photo for photo in list_folder(folder).photos]
    if isinstance(pictures, str | os.PathLike | Image.Image) or _is_one_array(pictures):
        return [pictures]  # type: ignore[list-item]
    return pictures


def _name_of(picture: Picture) -> str | None:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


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
