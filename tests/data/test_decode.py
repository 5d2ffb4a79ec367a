import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from making import picture, save
from PIL import Image, ImageOps, PngImagePlugin

from cnnlab.data.decode import Reading, Unreadable, fit, in_rgb, is_picture, open_picture

SHAPE = (40, 48, 3)


def decoded(file):
    return fit(in_rgb(open_picture(Path(file), Reading())[0]), SHAPE).astype(int)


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


def test_a_white_mark_on_a_clear_background_stays_visible():
    mark = Image.new("RGBA", (48, 40), (255, 255, 255, 0))
    mark.paste("white", (10, 10, 20, 20))
    for mode in ("RGBA", "LA"):
        pixels = decoded(save(mark.convert(mode), "mark.png"))
        assert pixels[0, 0].tolist() == [0] * 3 and pixels[15, 15].tolist() == [255] * 3


@pytest.mark.parametrize(("peak", "kind"), [(4095, np.uint16), (1.2, np.float32)])
def test_a_deep_picture_is_not_black_to_a_model_without_a_range(peak, kind):
    ramp = np.linspace(0, peak, 40 * 48).reshape(40, 48).astype(kind)
    assert np.ptp(decoded(save(Image.fromarray(ramp), "a.tif"))) == 255


def test_padding_keeps_the_proportions():
    pixels = fit(Image.new("RGB", (200, 50), "white"), SHAPE, "pad")
    assert (pixels[14:26] == 255).all() and not pixels[:14].any() and not pixels[26:].any()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_as_pillow_does_it(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    grey = picture(1).convert("L")
    expected = fit(ImageOps.exif_transpose(Image.open(save(grey, "a.png", exif=exif))), (40, 48, 1))
    deep = save(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "deep.png", exif=exif)
    assert (decoded("a.png") == expected).all() and (decoded(deep) == expected).all()


def test_odd_metadata_does_not_spoil_a_photo():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "x" * 3_000_000, zip=True)
    save(picture(0), "long.png", pnginfo=notes)
    save(picture(0), "exif.png", exif=b"Exif\0\0not a TIFF block")
    for file in ("long.png", "exif.png"):
        assert np.array_equal(decoded(file), np.asarray(picture(0)))


def test_a_text_that_starts_like_a_ppm_is_no_picture():
    Path("notes.txt").write_text("P1 is the first patient")
    assert not is_picture(Path("notes.txt"))
