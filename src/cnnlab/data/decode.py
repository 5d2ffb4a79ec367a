"""The one decoder: any picture to uint8 pixels of a given shape, as a viewer would show it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageStat, PngImagePlugin

from cnnlab.data import deep, dicom
from cnnlab.data.rendering import DECODER, Rendering, shade
from cnnlab.data.unreadable import MAX_PIXELS, Unreadable, too_large
from cnnlab.errors import UserError

Decoded = Image.Image | np.ndarray  # An RGB picture, or the (H, W[, 3]) values of a deep one.
Shape = tuple[int, int, int]  # Height, width and channels.
LEAST_DRAFT = 256  # A large JPEG is decoded at no less than this, or than the size asked for.
# Formats that Pillow decodes itself; for EPS and its like it would start another program.
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000"]
_TURNS = {  # By EXIF orientation. `exif_transpose` also rewrites the block, and fails on odd ones.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_LIGHT = 224  # The mean grey level from which a drawing would be lost on white.
_FLAT = 2  # Grey levels.

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this, from the header alone.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Editors write megabytes of XMP.


class Reading(NamedTuple):
    side: int = LEAST_DRAFT  # A picture is not reduced to less than this.
    decoder: int = DECODER
    most_pixels: int = MAX_PIXELS  # As decoded, which for a JPEG is after reducing.


def is_picture(file: Path) -> bool:
    """Judged by the first bytes, for a file whose name does not tell."""
    try:
        with file.open("rb") as stream:
            head = stream.read(dicom.HEAD)
            if not (dicom.is_dicom(file, head) or deep.is_tiff(head)):
                Image.open(stream, formats=_FORMATS)
    except Image.DecompressionBombError:
        return True
    except Exception:  # A text that starts with `P1 ` gets as far as the PPM reader's ValueError.
        return False
    return True


def open_picture(file: Path, reading: Reading) -> tuple[Decoded, bytes]:
    """The picture, upright; and the file's bytes."""
    with _explaining_faults(), file.open("rb") as stream:
        return _read(stream, file, reading)


def from_content(content: bytes, reading: Reading) -> Decoded:
    with _explaining_faults():
        return _read(io.BytesIO(content), Path(), reading)[0]


@contextmanager
def _explaining_faults() -> Iterator[None]:
    try:
        yield
    except Unreadable, UserError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large(MAX_PIXELS) from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable("not an image") from error
    except Exception as error:  # Decoders raise many kinds of error on damaged files.
        raise Unreadable(getattr(error, "strerror", None) or f"damaged: {error}") from error


def _read(stream: BinaryIO, file: Path, reading: Reading) -> tuple[Decoded, bytes]:
    if not (head := stream.read(dicom.HEAD)):
        raise Unreadable("empty file")
    is_dicom = reading.decoder > 1 and dicom.is_dicom(file, head)
    if not (is_dicom or deep.is_tiff(head)):
        Image.open(stream, formats=_FORMATS)  # Refuses a video before it is in memory.
    stream.seek(0)
    content = stream.read()
    if is_dicom:
        values = dicom.read_dicom(content, reading.most_pixels)
        return from_array(values) if values.dtype == np.uint8 else values, content
    return _decode(content, reading), content


def _decode(content: bytes, reading: Reading) -> Decoded:
    side, decoder, most = max(reading.side, LEAST_DRAFT), reading.decoder, reading.most_pixels
    is_new = decoder > 1
    if (
        is_new
        and deep.is_tiff(content)
        and (values := deep.read_deep_tiff(content, most)) is not None
    ):
        return _upright(values, deep.orientation_of_tiff(content))
    picture = Image.open(io.BytesIO(content), formats=_FORMATS)
    picture.draft(None, (side, side))  # JPEG decodes at 1/2, 1/4 or 1/8 of its size.
    if picture.width * picture.height > most:
        raise too_large(most)
    if is_new and (values := deep.read_deep_png(content)) is not None:
        return _upright(values, _orientation(picture))
    return as_viewed(picture, decoder)


def as_viewed(picture: Image.Image, decoder: int = DECODER) -> Decoded:
    picture.load()
    # A run of decoder 1 skipped photos with a malformed EXIF block, and resumes without them.
    orientation = _orientation(picture) if decoder > 1 else picture.getexif().get(0x0112, 1)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        return _upright(np.asarray(picture), orientation)
    if orientation in _TURNS:
        picture = picture.transpose(_TURNS[orientation])
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        ground = "black" if decoder > 1 and _is_light_on_clear(picture) else "white"
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, ground), picture)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # A malformed EXIF block takes nothing from the pixels.
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[:, ::-1] if orientation in (2, 3, 6, 7) else values
    return values[::-1] if orientation in (3, 4, 7, 8) else values


def _is_light_on_clear(picture: Image.Image) -> bool:
    alpha = picture.getchannel("A")
    clearest, densest = cast(tuple[int, int], alpha.getextrema())
    if clearest == densest:
        return False
    drawn = alpha.point(lambda level: 255 * (2 * level > densest))
    return ImageStat.Stat(picture.convert("L"), drawn).mean[0] >= _LIGHT


def in_rgb(decoded: Decoded, rendering: Rendering | None = None) -> Image.Image:
    if isinstance(decoded, np.ndarray):
        return shade(decoded, (rendering or Rendering()).range_for(decoded))
    return decoded


def resize(picture: Image.Image, shape: Shape, how: str) -> Image.Image:
    """The whole picture, as a crop could cut the subject out. For `pad`, it keeps its shape."""
    height, width, channels = shape
    picture = picture.convert("L") if channels == 1 else picture
    if how == "pad":
        scale = min(width / picture.width, height / picture.height)
        width, height = (max(1, round(side * scale)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BILINEAR)


def centre(resized: Image.Image, shape: Shape) -> np.ndarray:
    """Pixels of exactly `shape`, with black on the sides that the picture does not reach."""
    height, width, _ = shape
    if resized.size != (width, height):
        left, top = (width - resized.width) // 2, (height - resized.height) // 2
        resized = resized.crop((-left, -top, width - left, height - top))
    return np.asarray(resized).reshape(shape)


def fit(picture: Image.Image, shape: Shape, how: str = "squash") -> np.ndarray:
    return centre(resize(picture, shape, how), shape)


def is_blank(picture: Image.Image) -> bool:
    return bool(np.ptp(np.reshape(picture.getextrema(), (-1, 2)), axis=1).max() <= _FLAT)


def from_array(pixels: np.ndarray, decoder: int = DECODER) -> Image.Image:
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    return in_rgb(as_viewed(picture, decoder))
