"""Photos decoded once into the cache, and their twins found once."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from cnnlab.atomic import write_atomically
from cnnlab.console import progress_bar
from cnnlab.data.decode import Unreadable, fit, in_parallel, open_picture
from cnnlab.data.folders import cache_folder, file_stamp
from cnnlab.data.images import ImageSet, Shape, digest
from cnnlab.data.photos.marks import make_marks
from cnnlab.data.photos.twins import THUMBNAIL, find_families
from cnnlab.data.row_cache import Row, RowCache

_VERSION = 1  # Raise it when decoding or the search for twins changes.


def decode_photos(
    root: Path, labels: dict[str, int], shape: Shape, find_twins: bool
) -> tuple[ImageSet, dict[str, str]]:
    """The photos that could be read, and the reason for each that could not."""
    photos = list(labels)

    def decode(position: int) -> Row:
        try:
            picture, content = open_picture(root / photos[position], shape)
        except Unreadable as error:
            return str(error)
        thumbnail = picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)
        return fit(picture, shape), np.asarray(thumbnail), np.array(digest(content), np.int64)

    def decode_all(positions: list[int]) -> Iterator[Row]:
        with progress_bar() as bar:
            decoded = in_parallel(decode, positions)
            yield from bar.track(decoded, len(positions), description="Decoding photos")

    folder = cache_folder("photos", _VERSION, str(root.resolve()), shape)
    columns = [np.dtype(("u1", shape)), np.dtype(("u1", (THUMBNAIL, THUMBNAIL, 3))), np.dtype("i8")]
    keys = [f"{photo}:{_stamp(f'{root}/{photo}')}" for photo in photos]
    (pixels, thumbnails, digests), outcomes = RowCache(folder, columns).fill(keys, decode_all)

    by_photo = dict(zip(photos, outcomes, strict=True))
    failures = {photo: why for photo, why in by_photo.items() if isinstance(why, str)}
    ids = np.array([photo for photo in photos if photo not in failures], dtype=object)
    rows = np.array([by_photo[photo] for photo in ids], np.int64)
    classes, digests = (
        np.array([labels[photo] for photo in ids], np.int64),
        np.asarray(digests[rows]),
    )
    thumbnails, families = np.asarray(thumbnails[rows]), digests
    if find_twins and len(rows):
        saved = folder / f"twins-{digest(digests.tobytes() + classes.tobytes()):x}.npy"
        with FileLock(folder / "lock"):
            if not saved.exists():
                buffer = io.BytesIO()
                np.save(buffer, find_families(thumbnails, digests, classes))
                write_atomically(saved, buffer.getvalue())
        families = np.load(saved)
    return ImageSet(pixels, rows, classes, ids, make_marks(digests, thumbnails), families), failures


def _stamp(file: str) -> str:
    try:
        return file_stamp(file)
    except OSError:  # A broken link. Decoding will name it.
        return ""
