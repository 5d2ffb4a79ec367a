"""The small grey picture by which a photo is compared with others."""

import numpy as np
from PIL import Image

THUMBNAIL = 96  # Pixels a side, the same for every model, so that all get the same split.
_PLAIN_MEAN = (1 / 3, 1 / 3, 1 / 3, 0)  # Stored marks were made from this grey, and not from luma.
_FLAT = 8  # Grey levels.


def make_thumbnail(picture: Image.Image) -> np.ndarray:
    """Squashed to a square, and without padding, whose edge would outweigh the picture's own."""
    grey = picture.convert("L", _PLAIN_MEAN)
    whole = np.asarray(grey.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))
    box = _inside_padding(whole)
    if box is None:
        return whole
    left, top, right, bottom = np.multiply(box, grey.size * 2) / THUMBNAIL
    size, inside = (THUMBNAIL, THUMBNAIL), (left, top, right, bottom)
    return np.asarray(grey.resize(size, Image.Resampling.BILINEAR, inside))


def _inside_padding(grey: np.ndarray) -> tuple[int, int, int, int] | None:
    """Padding is equal flat bars on opposite sides, which end in a straight edge."""
    colour = int(grey[0, 0])
    if abs(int(grey[-1, -1]) - colour) > _FLAT:
        return None
    differs = np.abs(grey.astype(np.int16) - colour) > _FLAT
    margins = []
    for lines in (differs.max(0), differs.max(1)):
        before, after = int(lines.argmax()), int(lines[::-1].argmax())
        margins.append(
            max(before, after) + 1 if min(before, after) > 1 and abs(before - after) < 3 else 0
        )
    x, y = margins
    inside = differs[y : THUMBNAIL - y, x : THUMBNAIL - x]
    if not (x or y) or min(inside.shape) < THUMBNAIL / 3:
        return None
    # An object on a plain ground has margins too, but touches them only here and there.
    edges = ([inside[:, 0], inside[:, -1]] if x else []) + ([inside[0], inside[-1]] if y else [])
    return (x, y, THUMBNAIL - x, THUMBNAIL - y) if min(map(np.mean, edges)) > 0.8 else None
