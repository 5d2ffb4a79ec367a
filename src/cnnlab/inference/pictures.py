"""From whatever a user calls a picture to the pixels that a model takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cnnlab.data import decode
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.unreadable import MAX_PIXELS, Unreadable
from cnnlab.errors import UserError
from cnnlab.inference.card import Card

Picture = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


class Prepared(NamedTuple):
    name: str | None  # The path, if it came from a file.
    pixels: np.ndarray | None  # None if it could not be read.
    remark: str | None  # Why not, or what is doubtful about it.


def prepare(picture: Picture, card: Card, most_pixels: int = MAX_PIXELS) -> Prepared:
    name = os.fspath(picture) if isinstance(picture, str | os.PathLike) else None
    (height, width, channels), rendering = card.image_shape, card.rendering
    try:
        decoded = _read(picture, card, most_pixels)
    except Unreadable as error:
        return Prepared(name, None, str(error))
    shape, note = (height, width, channels), None
    resized = decode.resize(decode.in_rgb(decoded, rendering), shape, rendering.fit)
    if decode.is_blank(resized):
        note = "the picture is blank"
    elif isinstance(decoded, np.ndarray) and not rendering.intensity_range:
        note = "more than 8 bits, for which the model has no intensity range"
    return Prepared(name, decode.centre(resized, shape), note)


def listed(pictures: Picture | Iterable[Picture]) -> Iterable[Picture]:
    if isinstance(pictures, str | os.PathLike) and (folder := Path(pictures).expanduser()).is_dir():
        return [folder / photo for photo in list_folder(folder).photos]
    if isinstance(pictures, str | os.PathLike | bytes | Image.Image) or _is_one_array(pictures):
        return [pictures]  # type: ignore[list-item]
    return pictures


def _read(picture: Picture, card: Card, most_pixels: int) -> decode.Decoded:
    decoder = card.rendering.decoder
    reading = decode.Reading(max(card.image_shape[:2]), decoder, most_pixels)
    if isinstance(picture, str | os.PathLike):
        return decode.open_picture(Path(picture).expanduser(), reading)[0]
    if isinstance(picture, bytes):
        return decode.from_content(picture, reading)
    if isinstance(picture, Image.Image):
        return decode.as_viewed(picture, decoder)
    array = np.asarray(picture)
    is_grey_or_rgb = _is_one_array(array) and array.shape[2:] in ((), (1,), (3,))
    if card.rendering.intensity_range and array.dtype != np.uint8 and is_grey_or_rgb:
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
