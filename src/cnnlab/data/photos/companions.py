"""Masks and previews, which accompany photos and are not photos to learn from."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

_MASK = r"masks?|seg|segs|segmentations?|segmentationclass|gt|ground[ _]?truth|labels?|trimaps?"
_MASK += r"|annotations?|superpixels"
_PREVIEW = r"thumbs?|thumbnails?|previews?|small"
_WORD = rf"{_MASK}|{_PREVIEW}"
_MARKED = re.compile(rf"(?P<a>.+?)[ ._-](?P<x>{_WORD})([ _-]?\d+)?|(?P<y>{_WORD})[ _-](?P<b>.+)")
_FOLDER = re.compile(rf"(?:.*[ _-])?({_WORD})")
# These words also describe real photos: a face with a mask, a bottle with a label.
_ORDINARY = re.compile(r"masks?|labels?|small|thumbs")
_SAMPLE = 12


def find_companions(root: Path, photos: list[str]) -> dict[str, str]:
    """Each companion, and why it is left out. Names find the pairs, and pixels confirm them."""
    kinds: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for kind, file, photo in _pairs(photos):
        kinds[kind].append((file, photo))
    found = {}
    for (where, word), pairs in kinds.items():
        tests = {"mask": _is_mask, "preview": _is_preview}
        if where != "suffix":
            role = "mask" if re.fullmatch(_MASK, word) else "preview"
            tests = {role: tests[role]}
        for role, test in tests.items():
            is_certain = where == "name" and not _ORDINARY.fullmatch(word)
            for file, photo in pairs if is_certain else _confirmed(root, pairs, test):
                found[file] = f"a {role} of {photo}"
    return found


def _pairs(photos: list[str]) -> Iterator[tuple[tuple[str, str], str, str]]:
    """The kind of pair, the file that may be a companion, and its photo."""
    folders = {photo: photo.rpartition("/")[0] for photo in photos}
    stems = {p: p.rpartition("/")[2].lower().rsplit(".", 1)[0] for p in photos}
    words = {
        folder: next((m[1] for n in folder.lower().split("/") if (m := _FOLDER.fullmatch(n))), "")
        for folder in set(folders.values())
    }
    beside, outside = defaultdict(list), defaultdict(list)
    for photo in photos:
        beside[folders[photo], stems[photo]].append(photo)
        if not words[folders[photo]]:
            outside[stems[photo]].append(photo)
    for file in photos:
        folder, stem = folders[file], stems[file]
        marked = _MARKED.fullmatch(stem)
        base = re.sub(r"\.\w{3,4}$", "", marked["a"] or marked["b"]) if marked else stem
        if marked and (folder, base) in beside:
            yield ("name", marked["x"] or marked["y"]), file, beside[folder, base][0]
        elif words[folder] and (namesakes := outside.get(stem) or outside.get(base)):
            names = set(folder.split("/"))
            nearest = max(namesakes, key=lambda p: len(names.intersection(p.split("/"))))
            yield ("folder", words[folder]), file, nearest
        else:
            for photo in beside[folder, stem]:
                if photo != file:
                    yield ("suffix", f"{Path(file).suffix} {Path(photo).suffix}"), file, photo


def _confirmed(
    root: Path, pairs: list[tuple[str, str]], test: Callable[[Path, Path], bool]
) -> list[tuple[str, str]]:
    """All or none of the pairs if a sample agrees; else each is looked at."""
    sample = pairs[:: len(pairs) // _SAMPLE + 1]
    passed = sum(test(root / file, root / photo) for file, photo in sample)
    if passed in (0, len(sample)):
        return pairs if passed else []
    return [(file, photo) for file, photo in pairs if test(root / file, root / photo)]


def _is_mask(file: Path, photo: Path) -> bool:
    mask, picture = _glance(file), _glance(photo)
    if mask is None or not _is_flat(mask[1]):
        return False
    # Two drawings are both flat. A dark scan is nearly so, but has many more shades.
    return (
        picture is None
        or not _is_flat(picture[1])
        or len(np.unique(picture[1])) > 8 * len(np.unique(mask[1])) > 0
    )


def _is_flat(shades: np.ndarray) -> bool:
    """A few shades cover it, or it is black and white with JPEG's ripples."""
    counts = np.sort(np.unique(shades, return_counts=True)[1])
    is_even = (shades[:, 1:] == shades[:, :-1]).mean() > 0.6
    has_few = is_even and counts[-8:].sum() > 0.97 * shades.size
    return bool(has_few or ((shades < 16) | ((shades > 239) & (shades < 256))).mean() > 0.95)


def _is_preview(file: Path, photo: Path) -> bool:
    small, large = _glance(file), _glance(photo)
    if small is None or large is None or small[0] >= large[0]:
        return False
    one, other = (each[1].reshape(8, 8, 8, 8).mean((1, 3)).ravel() for each in (small, large))
    return bool(one.std() and other.std() and np.corrcoef(one, other)[0, 1] > 0.9)


def _glance(file: Path) -> tuple[int, np.ndarray] | None:
    """The picture's number of pixels, and 64 by 64 of its shades."""
    try:
        with Image.open(file) as image:
            small = image.resize((64, 64), Image.Resampling.NEAREST)
            is_deep = small.mode.startswith(("I", "F"))
            return image.width * image.height, np.asarray(small if is_deep else small.convert("L"))
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:  # Decoding names it.
        return None
