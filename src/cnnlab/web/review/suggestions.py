"""Filling the queue of new photos: a suggested label for each, the most useful to label first."""

import time
from collections.abc import Callable

import numpy as np

from cnnlab.errors import plural
from cnnlab.inference.predictor import Predictor
from cnnlab.web.review.catalogue import Catalogue
from cnnlab.web.review.queues import Entry, Queue

_CHUNK = 64
_FIRST_AFTER = 10  # Seconds. A large folder is ranked as far as it is known, and again later.
_CANDIDATES = 600  # The least certain photos, among which variety is sought.


def suggest(
    queue: Queue, catalogue: Catalogue, photos: list[int], open_model: Callable[[], Predictor]
) -> None:
    model, started = open_model(), time.monotonic()
    entries: dict[int, Entry] = {}
    doubts: dict[int, float] = {}
    features: dict[int, np.ndarray] = {}

    def publish() -> None:
        likely = sorted(doubts, key=lambda photo: -doubts[photo])
        candidates = likely[: min(_CANDIDATES, (len(likely) + 1) // 2)]
        if fresh := [photo for photo in candidates if photo not in features]:
            embedded = model.embed(map(catalogue.file_of, fresh))
            features.update(zip(fresh, embedded, strict=True))
        order = varied_order(
            np.array([features[photo] for photo in candidates]),
            np.array([doubts[photo] for photo in candidates]),
        )
        queue.reorder([entries[photo] for photo in (*map(candidates.__getitem__, order), *likely)])

    # In a random order, so that the first few stand for the whole folder.
    photos, due = np.random.default_rng(0).permutation(photos).tolist(), _FIRST_AFTER
    for start in range(0, len(photos), _CHUNK):
        queue.status = f"The model has seen {start:,} of {plural(len(photos), 'new photo')}."
        chunk = photos[start : start + _CHUNK]
        for photo, answer in zip(chunk, model.predict(map(catalogue.file_of, chunk)), strict=True):
            if shares := answer.probabilities:
                first = answer.confidence or 0
                second = next((p for name, p in shares.items() if name not in answer.classes), 0)
                entries[photo] = Entry(photo, answer.best_guess or "", first)
                doubts[photo] = 1 - first + second
        if doubts and time.monotonic() - started > due:
            publish()
            due = 3 * round(time.monotonic() - started)
    if doubts:
        publish()
    unread = len(photos) - len(entries)
    queue.status = f"{plural(unread, 'photo')} could not be read." if unread else ""


def varied_order(features: np.ndarray, doubts: np.ndarray) -> list[int]:
    """Each next photo is the most in doubt, weighed by its distance from those before it."""
    centred = features - features.mean(0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    distances = (1 - unit @ unit.T).clip(0, 1)
    nearest, order = np.ones(len(doubts)), []
    for _ in doubts:
        order.append(chosen := int(np.where(nearest < 0, -1, doubts * nearest).argmax()))
        nearest = np.minimum(nearest, distances[chosen])
        nearest[chosen] = -1
    return order
