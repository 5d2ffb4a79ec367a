"""What each kernel computes, in NumPy. Maps are (N, H, W, C), and weights (K, 3, 3, C)."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016).
OF_INPUTS = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
OF_WEIGHTS = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
OF_PRODUCTS = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
NO_CORNER = 4  # For a pooled value that passes no gradient back.


def transform(matrix: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Of (..., side, side, channels) squares."""
    return np.einsum("ia,...abc,jb->...ijc", matrix, squares, matrix)


def convolve(maps: np.ndarray, weight: np.ndarray, bias: np.ndarray, padding: int) -> np.ndarray:
    count, height, width, _ = maps.shape
    height, width = height + 2 * padding - 2, width + 2 * padding - 2
    edges = [(0, 0), *((padding, padding + -side % 4) for side in (height, width)), (0, 0)]
    tiles = sliding_window_view(np.pad(maps, edges), (6, 6), (1, 2))[:, ::4, ::4]
    inputs = transform(OF_INPUTS, np.moveaxis(tiles, 3, -1))
    products = np.einsum("nyxijc,kijc->nyxijk", inputs, transform(OF_WEIGHTS, weight))
    outputs = transform(OF_PRODUCTS, products).swapaxes(2, 3)
    return outputs.reshape(count, 4 * tiles.shape[1], -1, len(weight))[:, :height, :width] + bias


def pool(maps: np.ndarray, rectify: bool) -> tuple[np.ndarray, np.ndarray]:
    """The largest of each 2x2 pixels, and the corner that it came from."""
    cells = np.stack(
        [maps[:, y : y - 1 or None : 2, x : x - 1 or None : 2] for y, x in np.ndindex(2, 2)]
    )
    is_off = rectify & (cells.max(0) <= 0)
    return np.where(is_off, 0, cells.max(0)), np.where(is_off, NO_CORNER, cells.argmax(0))


def normalize(
    maps: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float, rectify: bool, gelu: bool
) -> np.ndarray:
    maps = maps.clip(min=0) if rectify else maps
    maps = (maps - maps.mean((0, 1, 2))) / np.sqrt(maps.var((0, 1, 2)) + eps) * weight + bias
    return maps * (1 + np.vectorize(math.erf)(maps / math.sqrt(2))) / 2 if gelu else maps
