"""The one decoder: any picture to uint8 pixels of a given shape, as a viewer would show it."""

import io
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from cnnlab.data.images import ImageSet, Shape

MAX_PIXELS = 300_000_000
RESIZE_RULE = (
    "Apply the EXIF orientation, convert to RGB (L for one channel), then resize the whole picture"
    " to the input's height and width with Pillow's bilinear filter. Do not crop."
)
# Formats that Pillow decodes itself; for EPS and its like it would start another program.
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000"]
_LEAST_DRAFT = 256  # The same for every model up to this size, so they all find the same twins.

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this, from the header alone.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Unreadable(Exception):
    """The message says why a file gave no picture."""


def is_picture(file: Path) -> bool:
    """Judged by the first bytes, for a file whose name does not tell."""
    try:
        with Image.open(file, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except OSError:
        return False


def open_picture(file: Path, shape: Shape) -> tuple[Image.Image, bytes]:
    """The picture, upright and in RGB, at no less than `shape`; and the file's bytes."""
    try:
        with file.open("rb") as stream:
            Image.open(stream, formats=_FORMATS)  # Refuses a video before it is read into memory.
            stream.seek(0)
            content = stream.read()
        picture = Image.open(io.BytesIO(content), formats=_FORMATS)
        side = max(*shape[:2], _LEAST_DRAFT)
        picture.draft(None, (side, side))  # JPEG decodes at 1/2, 1/4 or 1/8 of its size.
        return as_viewed(picture), content
    except Image.DecompressionBombError as error:
        raise Unreadable(f"larger than {MAX_PIXELS // 10**6} megapixels") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable("not an image" if file.stat().st_size else "empty file") from error
    except Exception as error:  # Decoders raise many kinds of error on damaged files.
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error


def as_viewed(picture: Image.Image) -> Image.Image:
    picture.load()
    if picture.getexif().get(0x0112, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        values = np.nan_to_num(np.asarray(picture, np.float32))
        peak = values.max(initial=0)
        if picture.mode == "F":
            white = 1 if peak <= 1 else 255 if peak <= 255 else max(65535, peak)
        else:
            white = max(65535, peak) if peak > 255 or picture.mode != "I" else 255
        picture = Image.fromarray((values.clip(0) * 255 / white).round().astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def fit(picture: Image.Image, shape: Shape) -> np.ndarray:
    """Squash the whole picture into `shape`: a crop could cut the subject out."""
    height, width, channels = shape
    picture = picture.convert("L") if channels == 1 else picture
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def from_array(pixels: np.ndarray) -> Image.Image:
    return as_viewed(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def conform(images: ImageSet, shape: Shape) -> ImageSet:
    """The same set in another shape, for a checkpoint that was trained on other data."""
    pixels = np.empty((len(images), *shape), np.uint8)
    for position, row in enumerate(images.rows):
        pixels[position] = fit(from_array(images.pixels[row]), shape)
    return replace(images, pixels=pixels, rows=np.arange(len(images)))


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """An ordered map on threads that, unlike `Executor.map`, holds only a few results at once."""
    items = iter(items)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        running: deque[Future[Result]] = deque(pool.submit(work, x) for x in islice(items, 64))
        while running:
            running.extend(pool.submit(work, item) for item in islice(items, 1))
            yield running.popleft().result()
