"""TIFF and PNG with more than 8 bits, read with all their values."""

import io
import logging
import re
import sys
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from cnnlab.data.unreadable import Unreadable, import_scans_extra, too_large, too_many

Tag = ExifTags.Base
Tags = TiffImagePlugin.ImageFileDirectory_v2
_NO_DATA = 42113  # GDAL's tag for the value of pixels that were not measured.
_WHITE_IS_ZERO, _CMYK = 0, 5
_GREY_OR_RGB = (0, 1, 2)  # A camera's raw file is a TIFF too, of a mosaic that is no picture.
_WIDE_COLOUR = re.compile(r"(RGBA?|LA);16([BLN])")
_SAYS_STACK = ('{"shape"', "ImageJ", "<?xml")  # How tifffile, ImageJ and OME describe theirs.

# Each file's fault is reported once, with its name.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)


def is_tiff(head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_deep_png(content: bytes) -> np.ndarray | None:
    """The values of a 16-bit PNG in colour or with alpha, of which Pillow keeps the high byte."""
    if content.startswith(b"\x89PNG") and content[24] == 16 and content[25] != 0:
        return _without_alpha(_both_bytes(content))
    return None


def read_deep_tiff(content: bytes, most_pixels: int) -> np.ndarray | None:
    """None for what is left to Pillow. The values are not yet turned upright."""
    pages = _pages(content)
    if not pages:
        return None
    tags = pages[0]
    bits, kind = tags.get(Tag.BitsPerSample, (1,))[0], tags.get(Tag.SampleFormat, (1,))[0]
    is_deep, bands = bits > 8 or kind != 1, tags.get(Tag.SamplesPerPixel, 1)
    alphas = sum(extra in (1, 2) for extra in tags.get(Tag.ExtraSamples, ()))
    is_cmyk = tags.get(Tag.PhotometricInterpretation) == _CMYK
    is_rgba = bands == 4 and Tag.ExtraSamples not in tags
    if bands - alphas not in (1, 3) and not (is_cmyk or is_rgba):
        raise too_many(bands, "bands")
    planes = sum(_size(page) == _size(tags) for page in pages)
    if planes > 1 and (is_deep or str(tags.get(Tag.ImageDescription)).startswith(_SAYS_STACK)):
        shape = re.match(r'{"shape": \[\d+, \d+, (\d+)]', str(tags.get(Tag.ImageDescription)))
        # tifffile stores a (height, width, bands) array as one page for each row.
        is_by_row = shape and int(shape[1]) < planes
        raise too_many(int(shape[1]) if shape and is_by_row else planes, "bands or slices")
    if not is_deep or tags.get(Tag.PhotometricInterpretation, 1) not in _GREY_OR_RGB:
        return None
    if np.prod(_size(tags)) > most_pixels:
        raise too_large(most_pixels)
    values = _tiff_values(content, tags, bits, kind, bands)
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        values = 2**bits - 1 - values if kind == 1 else -values.astype(np.float32)
    values = _without_alpha(values)
    with suppress(KeyError, ValueError), np.errstate(over="ignore"):
        values = np.where(values == float(tags[_NO_DATA]), np.nan, values)
    return values


def orientation_of_tiff(content: bytes) -> int:
    return _pages(content)[0].get(Tag.Orientation, 1)


def _pages(content: bytes) -> list[Tags]:
    """Pillow reads the tags of any TIFF, also of one whose pixels it cannot read."""
    header = content[:16] if content[2] == 43 else content[:8]
    stream, offset, pages = io.BytesIO(content), Tags(header).next, {}
    while offset and offset < len(content) and offset not in pages:
        pages[offset] = tags = Tags(header)
        stream.seek(offset)
        tags.load(stream)
        offset = tags.next
    return [tags for tags in pages.values() if all(_size(tags))]


def _size(tags: Tags) -> tuple[int, int]:
    return tags.get(Tag.ImageLength, 0), tags.get(Tag.ImageWidth, 0)


def _tiff_values(content: bytes, tags: Tags, bits: int, kind: int, bands: int) -> np.ndarray:
    """Pillow for the kinds that it reads right, since tifffile alone cannot unpack LZW."""
    is_planar = bands > 1 and tags.get(Tag.PlanarConfiguration) == 2
    is_plain = tags.get(Tag.PhotometricInterpretation) == (1 if bands == 1 else 2) and not is_planar
    is_upright = tags.get(Tag.Orientation, 1) == 1
    if is_plain and is_upright:
        if (bits, kind) == (16, 1) and bands > 1 and 1 not in tags.get(Tag.ExtraSamples, ()):
            return _both_bytes(content)
        # It swaps the bytes of packed big-endian numbers twice, unless they are unsigned.
        kinds = [(16, 1)] + [(12, 1), (16, 2), (32, 2), (32, 3)] * content.startswith(b"II")
        if bands == 1 and (bits, kind) in kinds:
            return np.asarray(Image.open(io.BytesIO(content), formats=["TIFF"]))
    tifffile = import_scans_extra("tifffile", "this kind of TIFF")
    try:
        values = tifffile.imread(io.BytesIO(content), key=0)
    except (ValueError, ImportError) as error:
        if "imagecodecs" in str(error):
            raise Unreadable("its compression needs a package: pip install imagecodecs") from error
        raise
    return np.moveaxis(values, 0, 2) if is_planar else values


def _both_bytes(content: bytes) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""

    def read(swap: bool) -> np.ndarray:
        picture = Image.open(io.BytesIO(content), formats=["PNG", "TIFF"])
        assert isinstance(picture, ImageFile.ImageFile)
        for position, tile in enumerate(picture.tile if swap else []):
            raw, *rest = (tile.args,) if isinstance(tile.args, str) else tile.args or ("",)
            match = _WIDE_COLOUR.fullmatch(raw)
            assert match, raw
            is_big = match[2] == "B" or (match[2] == "N" and sys.byteorder == "big")
            # Grey with alpha has no twin, but its four bytes can be taken as they lie.
            raw = "RGBA" if match[1] == "LA" else f"{match[1]};16{'L' if is_big else 'B'}"
            picture.tile[position] = tile._replace(args=(raw, *rest) if rest else raw)
        return np.asarray(picture).astype(np.uint16)

    if content.startswith(b"\x89PNG") and content[25] == 4:
        pairs = read(swap=True)
        return pairs[..., 0::2] << 8 | pairs[..., 1::2]
    return read(swap=False) << 8 | read(swap=True)


def _without_alpha(values: np.ndarray) -> np.ndarray:
    """Clear pixels become NaN. An alpha that is nowhere opaque is a band that got a wrong name."""
    if values.ndim == 2 or values.shape[2] == 3:
        return values
    colours, alpha = values[..., 0] if values.shape[2] == 2 else values[..., :3], values[..., -1]
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    if alpha.max() != opaque or values.shape[2] > 4:
        raise too_many(values.shape[2], "bands")
    is_clear = alpha == 0 if colours.ndim == 2 else (alpha == 0)[..., None]
    return np.where(is_clear, np.float32("nan"), colours) if is_clear.any() else colours
