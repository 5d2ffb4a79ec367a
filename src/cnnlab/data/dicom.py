"""DICOM files: their values in the scanner's units, and whose they are."""

import io
import logging
from pathlib import Path

import numpy as np

from cnnlab.data.unreadable import Unreadable, import_scans_extra, too_large, too_many

HEAD = 132  # Bytes: a preamble, and then the mark.

# Real files bend the standard in small ways, and pydicom would say so for each one.
logging.getLogger("pydicom").propagate = False


def is_dicom(file: Path, head: bytes) -> bool:
    """DICOMDIR is a disc's table of contents, and has the mark too."""
    return head[128:HEAD] == b"DICM" and file.name.upper() != "DICOMDIR"


def read_dicom(content: bytes, most_pixels: int) -> np.ndarray:
    """Rescaled, and with the highest value for white. uint8 only if it needs no range."""
    pydicom = import_scans_extra("pydicom", "DICOM")
    scan = pydicom.dcmread(io.BytesIO(content))
    if "Rows" not in scan:
        raise Unreadable("a DICOM file that holds no picture")
    if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
        raise too_many(frames, "frames")
    if scan.Rows * scan.Columns > most_pixels:
        raise too_large(most_pixels)
    try:
        stored = scan.pixel_array
    except RuntimeError as error:
        raise Unreadable(
            f"pydicom has no plugin that decodes this {scan.file_meta.TransferSyntaxUID.name}"
        ) from error
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = pydicom.pixels.apply_color_lut(stored, scan)[..., :3]
        return (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8)
    values = pydicom.pixels.apply_modality_lut(stored, scan)
    if stored.dtype == np.uint8 and np.array_equal(values, stored):
        values = stored
    if scan.PhotometricInterpretation == "MONOCHROME1":
        # Mirrored within what the file can store, so that it matches its MONOCHROME2 twin.
        half = 2 ** (scan.BitsStored - 1)
        ends = np.array([-half, half - 1]) + (0 if scan.PixelRepresentation else half)
        total = pydicom.pixels.apply_modality_lut(ends, scan).sum().item()
        values = (total - values.astype(np.float64)).astype(values.dtype)
    if values.dtype != np.uint8 and isinstance(padding := scan.get("PixelPaddingValue"), int):
        values = np.where(stored == padding, np.nan, values)
    return values


def patient_of(file: Path) -> str:
    """Empty for a file that is not DICOM, names nobody, or is damaged, as decoding will say."""
    try:
        with file.open("rb") as stream:
            if not is_dicom(file, stream.read(HEAD)):
                return ""
    except OSError:
        return ""
    pydicom = import_scans_extra("pydicom", "DICOM")
    try:
        scan = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["PatientID"])
        return str(scan.get("PatientID") or "").strip()
    except Exception:  # The parser raises many kinds of error on damaged files.
        return ""
