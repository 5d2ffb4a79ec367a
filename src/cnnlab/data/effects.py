"""Changes to whole batches of (N, C, H, W) images in [0, 1], with an amount for each image."""

import io

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

from cnnlab.data.decode import fit, from_array
from cnnlab.data.images import to_bytes, to_unit_range


def _each(amounts: Tensor) -> Tensor:
    return amounts.view(-1, 1, 1, 1)


def rotate(images: Tensor, degrees: Tensor) -> Tensor:
    height, width = images.shape[2:]
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    # The grid spans [-1, 1] both ways, so without the aspect ratio a long image would shear.
    matrix = [cos, -sin * height / width, 0 * cos, sin * width / height, cos, 0 * cos]
    grid = functional.affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), list(images.shape), False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def scale_brightness(images: Tensor, factors: Tensor) -> Tensor:
    return (images * _each(factors)).clamp_(0, 1)


def scale_contrast(images: Tensor, factors: Tensor) -> Tensor:
    return torch.lerp(images.mean((1, 2, 3), keepdim=True), images, _each(factors)).clamp_(0, 1)


def scale_saturation(images: Tensor, factors: Tensor) -> Tensor:
    return torch.lerp(images.mean(1, keepdim=True), images, _each(factors)).clamp_(0, 1)


def add_noise(images: Tensor, deviations: Tensor) -> Tensor:
    return images + torch.randn_like(images) * _each(deviations)


def blur(images: Tensor, share_of_side: float) -> Tensor:
    side = min(images.shape[2:])
    sigma = share_of_side * side
    return vision.gaussian_blur(images, 2 * min(round(2 * sigma) + 1, side - 1) + 1, sigma)


def compress(images: Tensor, quality: int) -> Tensor:
    """Through JPEG and back. Only evaluation uses it, so a loop on the CPU will do."""
    stored = to_bytes(images).cpu().numpy()
    for pixels in stored:
        file = io.BytesIO()
        from_array(pixels).save(file, "JPEG", quality=quality)
        pixels[:] = fit(Image.open(file), pixels.shape)
    return to_unit_range(torch.from_numpy(stored)).to(images.device)


def random_boxes(images: Tensor, heights: Tensor, widths: Tensor) -> Tensor:
    """(N, 1, H, W) masks, each true in one box that lies wholly inside the image."""

    def span(side: int, lengths: Tensor) -> Tensor:
        lengths = lengths.round().clamp(max=side)[:, None]
        starts = (torch.rand_like(lengths) * (side - lengths + 1)).floor()
        positions = torch.arange(side, device=images.device)
        return (positions >= starts) & (positions < starts + lengths)

    height, width = images.shape[2:]
    return span(height, heights)[:, None, :, None] & span(width, widths)[:, None, None, :]
