"""Photos decoded once into the cache, each with a thumbnail and its file's digest."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cnnlab.console import progress_bar
from cnnlab.data.copies.thumbnail import THUMBNAIL, make_thumbnail
from cnnlab.data.decode import Unreadable, fit, in_parallel, open_picture
from cnnlab.data.folders import cache_folder, file_stamp
from cnnlab.data.images import Shape, digest
from cnnlab.data.row_cache import Row, RowCache

VERSION = 2  # Raise it when decoding changes.


@dataclass(frozen=True)
class Store:
    """Every photo that was ever decoded from one folder at one size, by row."""

    pixels: np.ndarray
    thumbnails: np.ndarray
    digests: np.ndarray


def decode_photos(
    root: Path, photos: Sequence[str], shape: Shape
) -> tuple[Store, dict[str, int], dict[str, str]]:
    """The store, the row of each photo that could be read, and the reason for each other."""

    def decode(position: int) -> Row:
        try:
            picture, content = open_picture(root / photos[position], shape)
        except Unreadable as error:
            return str(error)
        return fit(picture, shape), make_thumbnail(picture), np.array(digest(content), np.int64)

    def decode_all(positions: list[int]) -> Iterator[Row]:
        with progress_bar() as bar:
            decoded = in_parallel(decode, positions)
            yield from bar.track(decoded, len(positions), description="Decoding photos")

    folder = cache_folder("photos", VERSION, str(root.resolve()), shape)
    columns = [np.dtype(("u1", shape)), np.dtype(("u1", (THUMBNAIL, THUMBNAIL))), np.dtype("i8")]
    keys = [f"{photo}:{_stamp(os.path.join(root, photo))}" for photo in photos]  # noqa: PTH118
    (pixels, thumbnails, digests), outcomes = RowCache(folder, columns).fill(keys, decode_all)
    by_photo = dict(zip(photos, outcomes, strict=True))
    rows = {photo: row for photo, row in by_photo.items() if isinstance(row, int)}
    failures = {photo: why for photo, why in by_photo.items() if isinstance(why, str)}
    return Store(pixels, thumbnails, np.asarray(digests)), rows, failures


def _stamp(file: str) -> str:
    try:
        return file_stamp(file)
    except OSError:  # A broken link. Decoding will name it.
        return ""
