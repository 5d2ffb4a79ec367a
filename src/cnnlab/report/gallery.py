"""The images that a report shows, already chosen."""

import base64
import io
from dataclasses import dataclass, field

import numpy as np
from matplotlib import colormaps
from PIL import Image


@dataclass
class Tile:
    pixels: np.ndarray  # (height, width, channels) uint8
    label: str
    name: str = ""
    predicted: str | None = None
    confidence: float = 0
    heat: np.ndarray | None = None  # (height, width) in [0, 1]

    def overlay(self) -> np.ndarray:
        assert self.heat is not None
        colours = colormaps["inferno"](self.heat)[..., :3] * 255
        return (0.4 * self.pixels.mean(2, keepdims=True) + 0.6 * colours).astype(np.uint8)


@dataclass
class Gallery:
    classes: dict[str, np.ndarray] = field(default_factory=dict)  # Up to ten images of each.
    corruptions: dict[str, np.ndarray] = field(default_factory=dict)
    batch: list[Tile] = field(default_factory=list)
    predictions: list[Tile] = field(default_factory=list)
    pairs: list[list[Tile]] = field(default_factory=list)  # In the order of `confused_pairs`.
    mistakes: list[Tile] = field(default_factory=list)
    suspects: list[Tile] = field(default_factory=list)


def thumbnail(pixels: np.ndarray, side: int) -> Image.Image:
    """Small images are enlarged with hard edges, to show the pixels that the network has."""
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    scale = side / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    return picture.resize(
        size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR
    )


def encode(picture: Image.Image, kind: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, kind, compress_level=3, quality=82)
    return buffer.getvalue()


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def image_url(pixels: np.ndarray, side: int = 192) -> str:
    longer = max(pixels.shape[:2])
    if longer <= 48:  # The page enlarges these itself.
        return data_url(encode(thumbnail(pixels, longer)))
    return data_url(encode(thumbnail(pixels, min(side, longer)), "JPEG"), "jpeg")
