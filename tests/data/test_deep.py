"""Files of more than 8 bits give their own values, or say why they cannot."""

import io
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scans import save_dicom

from cnnlab.data.decode import Reading, Unreadable, is_picture, open_picture
from cnnlab.data.rendering import fit_range, own_range
from cnnlab.errors import UserError

GREY = np.random.default_rng(0).integers(0, 1024, (20, 30))
COLOUR = np.random.default_rng(1).integers(0, 1024, (20, 30, 3))


def values(file):
    return open_picture(Path(file), Reading())[0]


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["u2", "i1", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_a_tiff_gives_its_values(kind, order, compression):
    for pixels, options in [
        (GREY, {}),
        (GREY, {"tile": (16, 16)}),
        (COLOUR, {"photometric": "rgb"}),
    ]:
        pixels = (pixels if kind[0] == "u" else pixels - 500).astype(kind)
        tifffile.imwrite("a.tif", pixels, byteorder=order, compression=compression, **options)
        assert np.array_equal(values("a.tif"), pixels)


def test_tiffs_of_other_layouts_give_their_values():
    grey, colour = GREY.astype("u2"), COLOUR.astype("u2")
    Image.fromarray(grey).save("lzw.tif", compression="tiff_lzw")
    tifffile.imwrite("big.tif", grey, bigtiff=True)
    tifffile.imwrite("inverted.tif", 65535 - grey, photometric="miniswhite")
    tifffile.imwrite("turned.tif", np.rot90(grey), extratags=[(274, "H", 1, 6)])
    tifffile.imwrite("planes.tif", colour.transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    for name in ("lzw", "big", "inverted", "turned"):
        assert np.array_equal(values(f"{name}.tif"), grey), name
    assert np.array_equal(values("planes.tif"), colour)


def test_pixels_that_were_not_measured_do_not_widen_the_range():
    holed = GREY.astype("f4")
    holed[:5], holed[5] = -9999, np.nan
    tifffile.imwrite("a.tif", holed, extratags=[(42113, "s", 0, "-9999")])
    assert own_range(values("a.tif")) == (GREY[6:].min(), GREY[6:].max())


@pytest.mark.parametrize(
    ("colour_type", "pixels"), [(0, GREY), (2, COLOUR), (4, GREY), (6, COLOUR)]
)
def test_a_png_gives_its_values(colour_type, pixels):
    stored = np.dstack([pixels, np.full(GREY.shape, 65535)]) if colour_type > 3 else pixels
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 30, 20, 16, colour_type, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in stored)),
        b"IEND": b"",
    }
    content = io.BytesIO()
    for name, body in chunks.items():
        content.write(len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + content.getvalue())
    assert np.array_equal(values("a.png"), pixels)


@pytest.mark.parametrize(
    ("shape", "kind", "options", "count"),
    [
        ((20, 30, 13), "u2", {"photometric": "minisblack", "planarconfig": "contig"}, 13),
        ((13, 20, 30), "u2", {"photometric": "minisblack", "planarconfig": "separate"}, 13),
        ((20, 30, 5), "u1", {"photometric": "minisblack", "planarconfig": "contig"}, 5),
        ((20, 30, 13), "u2", {}, 13),
        ((13, 20, 30), "u1", {}, 13),
        ((20, 30, 4), "u2", {"photometric": "rgb"}, 4),
        ((20, 30, 4), "u1", {"photometric": "rgb", "extrasamples": [0]}, 4),
    ],
)
def test_more_bands_than_three_are_counted_and_refused(shape, kind, options, count):
    tifffile.imwrite("a.tif", np.full(shape, 99, kind), **options)
    with pytest.raises(Unreadable, match=f"it has {count} bands"):
        values("a.tif")


def test_a_cameras_mosaic_is_not_taken_for_a_grey_picture():
    tifffile.imwrite("a.dng", GREY.astype("u2"), photometric="cfa")
    with pytest.raises(Unreadable, match="not an image"):
        values("a.dng")


def test_dicom_is_rescaled_and_shown_with_its_highest_value_white():
    save_dicom("1.2.3", GREY, RescaleSlope=2, RescaleIntercept=-1024)
    save_dicom("inverted", 4095 - GREY, "MONOCHROME1", RescaleSlope=2, RescaleIntercept=-1024)
    save_dicom("plain", 4095 - GREY, "MONOCHROME1")
    assert is_picture(Path("1.2.3")) and np.array_equal(values("1.2.3"), 2 * GREY - 1024)
    assert np.array_equal(values("inverted"), 2 * GREY - 1024)
    assert np.array_equal(values("plain"), GREY)


def test_a_dicom_of_several_frames_is_refused():
    with pytest.raises(Unreadable, match="it has 2 frames"):
        values(save_dicom("a.dcm", np.stack([GREY, GREY])))


def test_a_missing_extra_is_named_and_needed_only_for_what_pillow_cannot_read(monkeypatch):
    save_dicom("a.dcm", GREY)
    tifffile.imwrite("double.tif", GREY.astype("f8"))
    tifffile.imwrite("signed.tif", GREY.astype("i2"))
    for library, file in (("pydicom", "a.dcm"), ("tifffile", "double.tif")):
        monkeypatch.setitem(sys.modules, library, None)
        with pytest.raises(UserError, match=f"pip install {library}"):
            values(file)
    assert np.array_equal(values("signed.tif"), GREY)


def test_one_wild_file_does_not_widen_the_range():
    assert fit_range(np.array([[0, 1000]] * 50 + [[-30000, 65535]])) == (0, 1000)
