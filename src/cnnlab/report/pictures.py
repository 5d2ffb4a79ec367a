"""The pictures that go into a report: photos in their own shape, within a limit on size."""

import time
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from cnnlab.data.decode import Reading, in_rgb, open_picture
from cnnlab.data.rendering import Rendering
from cnnlab.data.unreadable import Unreadable
from cnnlab.report.gallery import Gallery, Picture, Tile, data_url, encode, image_url, thumbnail

MOST_BYTES = 12_000_000
_LARGE_BYTES = 3_000_000  # Until the page holds so much, photos are large.
_LARGE, _SMALL = 512, 224
_LEAST_READ = 8  # However slow the files are.


def add_pictures(gallery: Gallery, rendering: Rendering, seconds: float) -> None:
    """Files are read for `seconds`. Later photos are made from the network's input."""
    deadline, used = time.thread_time() + seconds, 0
    for count, tile in enumerate(gallery.in_turn()):
        if used >= MOST_BYTES:
            return
        if tile.file and (count < _LEAST_READ or time.thread_time() < deadline):
            with suppress(Unreadable):  # It was changed during the run.
                side = _LARGE if used < _LARGE_BYTES else _SMALL
                tile.picture = _from_file(Path(tile.file), side, rendering)
        tile.picture = tile.picture or from_input(tile, rendering)
        used += len(tile.picture.url)


def _from_file(file: Path, side: int, rendering: Rendering) -> Picture:
    # JPEG reduces only while both sides reach what is asked for.
    photo = in_rgb(open_picture(file, Reading(side * 2 // 3, rendering.decoder))[0], rendering)
    photo.thumbnail((side, side), Image.Resampling.BILINEAR)
    return _as_jpeg(photo, is_reduced=False)


def from_input(tile: Tile, rendering: Rendering) -> Picture:
    height, width, _ = tile.pixels.shape
    if not (tile.file and (size := _upright_size(tile.file))):
        return Picture(image_url(tile.pixels, _SMALL), (width, height), bool(tile.file))
    photo, scale = thumbnail(tile.pixels, max(height, width)), min(_SMALL, max(height, width))
    box = (0.0, 0.0, float(width), float(height))
    if rendering.fit == "pad":
        fitted = min(width / size[0], height / size[1])
        left, top = max(0, (width - size[0] * fitted) / 2), max(0, (height - size[1] * fitted) / 2)
        box = (left, top, width - left, height - top)
    own_width, own_height = (max(1, round(scale * side / max(size))) for side in size)
    photo = photo.resize((own_width, own_height), Image.Resampling.BILINEAR, box)
    return _as_jpeg(photo, is_reduced=True)


def _upright_size(file: str) -> tuple[int, int] | None:
    """From the header alone. None for a scan that Pillow does not know, or a file that is gone."""
    with suppress(Exception), Image.open(file) as photo:
        # A PNG's own `getexif` decodes the whole picture, in case the block comes after it.
        orientation = Image.Image.getexif(photo).get(ExifTags.Base.Orientation, 1)
        is_turned = orientation > 4 and photo.format != "TIFF"  # A TIFF's size is upright already.
        return (photo.height, photo.width) if is_turned else photo.size
    return None


def _as_jpeg(photo: Image.Image, is_reduced: bool) -> Picture:
    return Picture(data_url(encode(photo, "JPEG"), "jpeg"), photo.size, is_reduced)
