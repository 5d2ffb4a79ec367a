"""Photos decoded once into the cache, each with a thumbnail and its file's digest."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cnnlab.console import progress_bar
from cnnlab.data import decode
from cnnlab.data.copies.thumbnail import THUMBNAIL, make_thumbnail
from cnnlab.data.decode import Reading, open_picture
from cnnlab.data.folders import file_stamp
from cnnlab.data.images import Shape, digest
from cnnlab.data.pruning import cache_folder_of
from cnnlab.data.rendering import Range, Rendering, own_range, shade
from cnnlab.data.row_cache import Row, RowCache
from cnnlab.data.unreadable import Unreadable
from cnnlab.devices.threads import in_parallel

VERSION = 3  # Raise it when decoding changes.
# `range` is the picture's own, and NaN unless it is deep.
_FACTS = np.dtype([("range", "f8", 2), ("is_blank", "?")])


@dataclass(frozen=True)
class Store:
    """Every photo that was ever decoded from one folder at one size, by row."""

    pixels: np.ndarray
    thumbnails: np.ndarray
    digests: np.ndarray
    facts: np.ndarray

    def is_deep(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isnan(self.facts["range"][rows, 0])


def decode_photos(
    root: Path, photos: Sequence[str], shape: Shape, rendering: Rendering | None = None
) -> tuple[Store, dict[str, int], dict[str, str]]:
    """The store, the row of each photo that could be read, and the reason for each other."""
    rendering = rendering or Rendering()
    store, outcomes = _fill(root, photos, shape, replace(rendering, intensity_range=None))
    if rendering.intensity_range:
        # Only a deep photo has a row for each range, and only decoding tells which are deep.
        is_deep = store.is_deep(np.arange(len(store.facts)))
        deep = [photo for photo, row in outcomes.items() if isinstance(row, int) and is_deep[row]]
        store, scaled = _fill(root, deep, shape, rendering)
        outcomes |= scaled
    rows = {photo: row for photo, row in outcomes.items() if isinstance(row, int)}
    failures = {photo: why for photo, why in outcomes.items() if isinstance(why, str)}
    return store, rows, failures


def _fill(
    root: Path, photos: Sequence[str], shape: Shape, rendering: Rendering
) -> tuple[Store, dict[str, int | str]]:
    def decode_one(position: int) -> Row:
        try:
            return _row(root / photos[position], shape, rendering)
        except Unreadable as error:
            return str(error)

    def decode_all(positions: list[int]) -> Iterator[Row]:
        task = "Scaling deep pictures" if rendering.intensity_range else "Decoding photos"
        with progress_bar() as bar:
            decoded = in_parallel(decode_one, positions)
            yield from bar.track(decoded, len(positions), description=task)

    folder = cache_folder_of(root, "photos", VERSION, shape, rendering.fit, rendering.decoder)
    columns = [np.dtype(("u1", shape)), np.dtype(("u1", (THUMBNAIL, THUMBNAIL))), np.dtype("i8")]
    scale = f":{rendering.intensity_range}" if rendering.intensity_range else ""
    keys = [f"{p}:{_stamp(os.path.join(root, p))}{scale}" for p in photos]  # noqa: PTH118
    cache = RowCache(folder, [*columns, _FACTS])
    (pixels, thumbnails, digests, facts), outcomes = cache.fill(keys, decode_all)
    store = Store(pixels, thumbnails, np.asarray(digests), np.asarray(facts))
    return store, dict(zip(photos, outcomes, strict=True))


def _row(file: Path, shape: Shape, rendering: Rendering) -> Row:
    """The thumbnail depends on no size, fit or range, so that every model gets the same split."""
    decoded, content = open_picture(file, Reading(max(shape[:2]), rendering.decoder))
    picture = decode.in_rgb(decoded, rendering)
    resized = decode.resize(picture, shape, rendering.fit)
    is_blank = decode.is_blank(resized)
    span: Range = (np.nan, np.nan)
    if isinstance(decoded, np.ndarray):
        span = own_range(decoded)
        if rendering.decoder > 1:  # The marks of decoder 1 were made from its own scaling.
            picture = shade(decoded, span)
            is_blank = is_blank if rendering.intensity_range else span[0] == span[1]
    elif max(shape[:2]) > decode.LEAST_DRAFT and content.startswith(b"\xff\xd8"):  # A JPEG.
        picture = decode.in_rgb(open_picture(file, Reading(decoder=rendering.decoder))[0])
    return (
        decode.centre(resized, shape),
        make_thumbnail(picture),
        np.array(digest(content), np.int64),
        np.array((span, is_blank), _FACTS),
    )


def _stamp(file: str) -> str:
    try:
        return file_stamp(file)
    except OSError:  # A broken link. Decoding will name it.
        return ""
