"""A confusion matrix as a bare picture. A chart would take longer than some epochs do."""

import numpy as np
from PIL import Image

from cnnlab.report.gallery import encode

_RIGHT, _WRONG = np.array([37, 99, 201]), np.array([192, 50, 43])
_SIDE = 200


def confusion_png(matrix: np.ndarray) -> bytes:
    """Rows are true classes. Right is blue and wrong red, as deep as its share of the row."""
    depth = np.sqrt(matrix / matrix.sum(1, keepdims=True).clip(min=1))
    rows, columns = np.nonzero(matrix)
    ink = np.where((rows == columns)[:, None], _RIGHT, _WRONG)
    pixels = np.full((*matrix.shape, 3), 255, np.uint8)
    pixels[rows, columns] = 255 + depth[rows, columns, None] * (ink - 255)
    side = len(matrix) * max(1, _SIDE // len(matrix))
    return encode(Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST))
