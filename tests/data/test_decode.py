import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from making import picture, save
from PIL import Image

from cnnlab.data.decode import Unreadable, fit, open_picture

SHAPE = (40, 48, 3)


def decoded(file):
    return fit(open_picture(Path(file), SHAPE)[0], SHAPE).astype(int)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "HEIF", "AVIF"])
def test_a_file_is_decoded_by_its_content(kind):
    save(picture(0), "photo.jpg", format=kind, **({} if kind == "TIFF" else {"quality": 95}))
    assert np.abs(decoded("photo.jpg") - np.asarray(picture(0))).mean() < 12


@pytest.mark.parametrize("kind", ["JPEG", "HEIF", "TIFF"])
def test_a_sideways_photo_is_turned_upright(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(picture(1).transpose(Image.Transpose.ROTATE_90), "photo", format=kind, exif=exif.tobytes())
    assert np.abs(decoded("photo") - np.asarray(picture(1))).mean() < 15


@pytest.mark.parametrize(
    ("name", "scale", "kind"),
    [("a.png", 257, np.uint16), ("a.tif", 257, np.uint16), ("a.tif", 1 / 255, np.float32)],
)
def test_deep_images_keep_their_shades(name, scale, kind):
    grey = np.asarray(picture(2).convert("L"))
    save(Image.fromarray((grey * float(scale)).astype(kind)), name)
    assert np.array_equal(decoded(name)[..., 0], grey)


def test_a_black_mark_on_a_clear_background_stays_visible():
    mark = Image.new("RGBA", (48, 40))
    mark.paste((0, 0, 0, 255), (10, 10, 20, 20))
    pixels = decoded(save(mark, "mark.png"))
    assert pixels[0, 0].tolist() == [255] * 3 and pixels[15, 15].tolist() == [0] * 3


def test_the_ends_of_a_long_photo_are_seen():
    long = Image.new("RGB", (2000, 100))
    long.paste("red", (0, 0, 150, 100))
    assert decoded(save(long, "long.jpg"))[20, 0, 0] > 200


def test_damaged_files_say_why():
    os.truncate(save(picture(3, size=(400, 400)), "cut.jpg"), 3000)
    Path("empty.jpg").touch()
    Path("page.jpg").write_text("<html>")
    for name, why in {
        "cut": "truncated",
        "empty": "empty",
        "page": "not an image",
        "gone": "No such file",
    }.items():
        with pytest.raises(Unreadable, match=why):
            decoded(f"{name}.jpg")


def test_a_huge_image_is_refused_from_its_header():
    content = bytearray(save(picture(4), "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 15_001)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("huge.png").write_bytes(content)
    with pytest.raises(Unreadable, match="300 megapixels"):
        decoded("huge.png")
