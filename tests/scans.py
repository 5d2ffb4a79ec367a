"""Pictures of more than 8 bits, for tests."""

from pathlib import Path

import numpy as np
import tifffile
from making import picture
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset


def save_dicom(path, stored, photometric="MONOCHROME2", **fields):
    scan = Dataset()
    scan.file_meta = FileMetaDataset()
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    scan.SOPClassUID = uid.CTImageStorage
    scan.set_pixel_data(stored.astype(np.uint16), photometric, 12)
    scan.update(fields)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return Path(path)


def shades(seed, is_bright):
    """From 0 to 1. Only the level tells the classes apart, so scaling each by itself loses it."""
    return np.asarray(picture([seed, is_bright]).convert("L")) / 600 + 0.5 * is_bright


def scan_folder(root, scale=1000, offset=-1000, kind="i2", seed=0, count=20):
    for is_bright, name in enumerate(["dark", "light"]):
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            values = shades(100 * seed + number, is_bright) * scale + offset
            tifffile.imwrite(Path(root, name, f"{number}.tif"), values.astype(kind))
    return Path(root)
