"""Which photos are copies of one original, among themselves and of a checkpoint's photos."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cnnlab.atomic import write_atomically
from cnnlab.data.copies.families import named_copies, trusted_links
from cnnlab.data.copies.links import Thumbnails, connect, find_links
from cnnlab.data.copies.thumbnail import THUMBNAIL
from cnnlab.data.folders import cache_folder
from cnnlab.data.images import ImageSet, digest, natural_order
from cnnlab.data.photos import store as stores
from cnnlab.data.photos.marks import look_the_same
from cnnlab.data.photos.provenance import Provenance, find_again
from cnnlab.data.photos.store import Store
from cnnlab.data.rendering import Rendering
from cnnlab.devices.locks import locked

_VERSION = 2  # Raise it when the search for copies changes.


@dataclass(frozen=True)
class Kinship:
    families: np.ndarray  # For each photo, the smallest digest in its family.
    learnt: np.ndarray  # Whether a checkpoint has learnt from a photo of that family.
    look_alikes: int = 0  # Photos that are too alike for any but close copies to be told.
    out_of_reach: int = 0  # Learnt photos that could be compared only by their marks.


def find_kinship(
    photos: ImageSet,
    store: Store,
    seen: Sequence[Provenance],
    by_pixels: bool,
    rendering: Rendering,
) -> Kinship:
    assert photos.digests is not None
    marks = np.concatenate([photos.marks[:0], *(each.learnt for each in seen)])  # type: ignore[index]
    if not by_pixels:
        return Kinship(photos.digests, np.isin(photos.digests, marks[:, 0]))
    _, first, file_of = np.unique(photos.digests, return_index=True, return_inverse=True)
    folders = [folder for each in seen for folder in each.folders]
    elsewhere = np.setdiff1d(marks[:, 0], photos.digests)
    parts = [(store, photos.rows[first])]
    parts += find_again(elsewhere, folders, photos.shape, rendering) if len(elsewhere) else []
    digests = np.concatenate([each.digests[rows] for each, rows in parts])
    thumbnails = _reader(parts)

    links = _cached_links(digests, thumbnails, rendering.decoder)
    labels = _labels_for_all(photos.labels[first], len(digests), links)
    keys = list(map(natural_order, photos.ids[first].tolist()))
    by_name = sorted(range(len(first)), key=keys.__getitem__)
    order = np.concatenate(
        [np.argsort(by_name), len(first) + 3 * np.arange(1, len(digests) - len(first) + 1)]
    )
    kept, in_crowd = trusted_links(links, labels, order, thumbnails)
    named = [file_of[each] for each in named_copies(photos.ids, photos.labels)]
    family_of = connect(
        len(digests),
        np.concatenate([links["photo"][kept], named[0]]),
        np.concatenate([links["partner"][kept], named[1]]),
    )

    learnt = np.isin(digests, marks[:, 0])
    lost = marks[~np.isin(marks[:, 0], digests)]
    if len(lost):
        for part in np.array_split(np.arange(len(first)), len(first) // 512 + 1):
            learnt[part] |= look_the_same(thumbnails(part), lost)
    # The photos at hand come first and in order, so each family's first is its smallest digest.
    names = digests[np.unique(family_of, return_index=True)[1]]
    return Kinship(
        names[family_of][file_of],
        np.isin(family_of, family_of[learnt])[file_of],
        int(in_crowd[file_of].sum()),
        len(np.unique(lost[:, 0])),
    )


def _reader(parts: list[tuple[Store, np.ndarray]]) -> Thumbnails:
    """Thumbnails by their number in the parts laid end to end, read from disk when asked for."""
    owners = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in parts])
    rows = np.concatenate([rows for _, rows in parts])

    def read(numbers: np.ndarray) -> np.ndarray:
        thumbnails = np.empty((len(numbers), THUMBNAIL, THUMBNAIL), np.uint8)
        for owner, (store, _) in enumerate(parts):
            own = owners[numbers] == owner
            thumbnails[own] = store.thumbnails[rows[numbers[own]]]
        return thumbnails

    return read


def _cached_links(digests: np.ndarray, thumbnails: Thumbnails, decoder: int) -> np.ndarray:
    """Links depend on the files' content alone, so renaming and relabelling cost no new search."""
    folder = cache_folder("copies", _VERSION, stores.VERSION, decoder, digest(digests.tobytes()))
    file = folder / "links.npy"
    with locked(folder / "lock"):
        # A checksum follows the array, as links that were overwritten with zeros would still load.
        stored = file.read_bytes() if file.exists() else b""
        if hashlib.sha256(stored[:-32]).digest() == stored[-32:]:
            return np.load(io.BytesIO(stored))
        links, buffer = find_links(thumbnails, len(digests)), io.BytesIO()
        np.save(buffer, links)
        write_atomically(file, buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())
        return links


def _labels_for_all(labels: np.ndarray, count: int, links: np.ndarray) -> np.ndarray:
    """A learnt photo from elsewhere has no label here, so it takes its closest partner's."""
    everyone = np.concatenate([labels, np.full(count - len(labels), labels.max() + 1)])
    for link in np.sort(links, order="score") if count > len(labels) else []:
        here, away = sorted((link["photo"], link["partner"]))
        if here < len(labels) <= away:
            everyone[away] = labels[here]
    return everyone
