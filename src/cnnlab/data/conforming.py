"""A set of images in another shape, for a checkpoint that was trained on other data."""

from dataclasses import replace

import numpy as np

from cnnlab.data.decode import fit, from_array
from cnnlab.data.images import ImageSet, Shape


def conform(images: ImageSet, shape: Shape, how: str) -> ImageSet:
    pixels = np.empty((len(images), *shape), np.uint8)
    for position, row in enumerate(images.rows):
        pixels[position] = fit(from_array(images.pixels[row]), shape, how)
    return replace(images, pixels=pixels, rows=np.arange(len(images)))
