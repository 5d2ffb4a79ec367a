"""From links between pairs of photos to families, without taking look-alikes for copies."""

import re

import numpy as np

from cnnlab.data.copies.links import Thumbnails, connect

_ACROSS_LABELS = 0.92
_PLAIN = 0.36  # Under this area of detail, a picture is one mark on a plain ground.
_CROWD = 50  # Photos, or a quarter of a small set.
_MOST_NAMESAKES = 20
_LEAST_FRAMES = 6
_STRICTER = (0.92, 0.94, 0.96, 0.975, 0.99, 2)  # The last leaves only pictures that are the same.
_SAME_WITHIN = 6  # Grey levels, in the mean of any 3x3 pixels.
# What tools add to the name of a copy: Roboflow, Augmentor, file managers, and people's scripts.
_COPY_MARKS = re.compile(
    r"\.rf\.[0-9a-z]{20,}$|\.\w{3,4}_[0-9a-f]{8}-[0-9a-f-]{27}$|( -)? copy( \(?\d+\)?)?$"
    r"|([_ -](aug(mented)?|[hv]?flip(ped)?(lr|tb|_?[hv])?|mirror(ed)?|rot(ated?)?|\d+deg)"
    r"[_ -]?\d*)+$",
    re.IGNORECASE,
)


def original_name(photo: str) -> str:
    """A file's name without its folder, its suffix, and what marks it as a copy."""
    return _COPY_MARKS.sub("", _stem(photo))


def named_copies(ids: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of photos of one class whose names say that they have one original."""
    originals: dict[tuple[str, int], list[int]] = {}
    for position, (photo, label) in enumerate(zip(ids.tolist(), labels.tolist(), strict=True)):
        originals.setdefault((original_name(photo), label), []).append(position)
    pairs = []
    for (name, _), members in originals.items():
        unmarked = [n for n in members if _stem(ids[n]) == name]
        # `image` and `cat` are names that many originals have. So is 1.jpg in several folders.
        is_telling = len(members) <= _MOST_NAMESAKES or re.search(r"\d", name)
        if len(unmarked) < 2 and is_telling and not _counts_up(ids[members]):
            pairs += [(members[0], other) for other in members[1:]]
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return first, second


def trusted_links(
    links: np.ndarray, labels: np.ndarray, order: np.ndarray, thumbnails: Thumbnails
) -> tuple[np.ndarray, np.ndarray]:
    """Which links are between copies, and which photos belong to a crowd of look-alikes.

    Aligning makes any two printed E's agree, and parts from one production line nearly so. They
    give themselves away in bulk: plain ones fill their class, and the others run across classes.
    `order` is each photo's place among the sorted names.
    """
    photos, partners = links["photo"], links["partner"]
    is_plain, across = links["area"] < _PLAIN, labels[photos] != labels[partners]
    is_same = np.zeros(len(links), bool)
    for part in np.array_split(np.flatnonzero(links["score"] > 0.97), len(links) // 512 + 1):
        is_same[part] = same_picture(thumbnails(photos[part]), thumbnails(partners[part]))
    # Things move between frames. But look-alikes do not each resemble the very next file most.
    is_next = ~across & ~is_plain & (np.abs(order[photos] - order[partners]) <= 2)
    runs = connect(len(labels), photos[is_next], partners[is_next])
    kept = links["sure"] | (is_next & (np.bincount(runs)[runs] >= _LEAST_FRAMES)[photos])

    families = connect(len(labels), photos[kept], partners[kept])
    sizes = np.bincount(families)[families]
    fills_class = sizes > np.maximum(2, np.bincount(labels)[labels] / 4)
    filled = labels[photos[kept & is_plain & ~is_same & fills_class[photos]]]
    kept &= is_same | ~(is_plain & np.isin(labels[photos], filled))
    kept &= is_same | ~across | (~is_plain & (links["score"] >= _ACROSS_LABELS))

    in_crowd = np.zeros(len(labels), bool)
    for least in _STRICTER:
        crowded = _in_mixed_crowd(connect(len(labels), photos[kept], partners[kept]), labels)
        kept &= is_same | ~crowded[photos] | (links["score"] >= least)
        in_crowd |= crowded
    return kept, in_crowd


def same_picture(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For two stacks of grey pictures, whether each pair differs only as saving again does."""
    gaps = first.astype(np.int16) - second.astype(np.int16)
    for _ in range(2):  # Down, and then across.
        gaps = (gaps[:, :-2] + gaps[:, 1:-1] + gaps[:, 2:]).swapaxes(1, 2)
    return np.abs(gaps).max((1, 2), initial=0) <= 9 * _SAME_WITHIN


def _stem(photo: str) -> str:
    name = photo.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def _counts_up(photos: np.ndarray) -> bool:
    """In `leaf_rotated_001` the number may count originals, unless `leaf` itself is among them."""
    stems = [_stem(photo) for photo in photos]
    name = original_name(photos[0])
    return name not in stems and not re.search(r"\d", name) and ".rf." not in stems[0]


def _in_mixed_crowd(families: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whether each photo's family is large, with over a twentieth outside its main class."""
    pairs, counts = np.unique(np.stack([families, labels]), axis=1, return_counts=True)
    sizes, main = np.bincount(families), np.zeros(families.max() + 1)
    np.maximum.at(main, pairs[0], counts)
    is_large = sizes > np.clip(len(labels) / 4, 12, _CROWD)
    return (is_large & (main < 0.95 * sizes))[families]
