"""Detailed pictures, and the ways in which people make copies of them."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps


def scene(seed, size=(128, 96)):
    """Blotches at three scales, with detail everywhere as in a photo."""
    random = np.random.default_rng(seed)
    layers = (
        Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
        for cells in (4, 10, 24)
    )
    mixed = np.mean([layer.resize(size, Image.Resampling.BICUBIC) for layer in layers], 0)
    return Image.fromarray(mixed.astype(np.uint8))


def window(image, left, top, share):
    width, height = image.size
    box = left * width, top * height, (left + share) * width, (top + share) * height
    return image.resize(image.size, box=box)


def smeared(image):
    padded = np.pad(np.asarray(image), ((10, 0), (0, 12), (0, 0)), "edge")
    return Image.fromarray(padded[: image.height, 12:])


def letter(name, random):
    image = Image.new("L", (64, 64), 220)
    place, size = tuple(random.uniform(6, 22, 2)), int(random.integers(28, 40))
    ImageDraw.Draw(image).text(place, name, fill=int(random.integers(20, 80)), font_size=size)
    return image.rotate(random.uniform(-9, 9), Image.Resampling.BILINEAR, fillcolor=220)


ALTERATIONS = {
    "turned": lambda image: image.rotate(90, expand=True),
    "flipped": ImageOps.flip,
    "tilted": lambda image: image.rotate(-17, Image.Resampling.BILINEAR),
    "cropped": lambda image: window(image, 0.27, 0.04, 0.7),
    "letterboxed": lambda image: ImageOps.pad(image, (128, 128)),
    "framed": lambda image: ImageOps.expand(image, 15, "white"),
    "squared": lambda image: ImageOps.fit(image, (96, 96)),
    "smeared": smeared,
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.55),
    "grey": lambda image: image.convert("L"),
    "shrunk": lambda image: image.resize((56, 42)),
}
