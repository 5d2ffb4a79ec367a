"""Training augmentation on whole batches, with a different draw for each image."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cnnlab.config.augment import AugmentSettings
from cnnlab.data import effects
from cnnlab.data.images import Shape, to_unit_range
from cnnlab.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Augment(AugmentSettings):
    """The built-in effects, and a `transform` of the user's for one (C, H, W) uint8 image."""

    transform: Callable[[Tensor], Tensor] | None = None

    def without(self, names: Iterable[str]) -> Augment:
        return replace(self, **{name: getattr(Augment, name) for name in names})

    def crop_pixels(self, shape: Shape) -> int:
        """The side of the crop, or 0 for none. Also checks that every length fits the images."""
        side = min(shape[:2])
        for name, most in (("crop", side), ("shift", side - 1), ("cutout", side - 1)):
            if _pixels(getattr(self, name), side) > most:
                raise UserError(f"augment.{name} can be at most {most} pixels on these images.")
        return _pixels(self.crop, side)

    def __call__(self, stored: Tensor, mirrored: Tensor, progress: float = 1) -> Tensor:
        """Augment (N, H, W, C) uint8 images. With `flip`, those marked `mirrored` are flipped."""
        window = self._cut_window(stored, mirrored)
        images = _transformed(window, self.transform) if self.transform else to_unit_range(window)
        ones = images.new_ones(len(images))

        def up_to(limit: float) -> Tensor:
            return torch.empty_like(ones).uniform_(-limit, limit)

        if self.rotation:
            images = effects.rotate(images, up_to(self.rotation))
        if self.jitter:
            images = effects.scale_brightness(images, 1 + up_to(self.jitter))
            images = effects.scale_contrast(images, 1 + up_to(self.jitter))
            images = effects.scale_saturation(images, 1 + up_to(self.jitter))
        if self.cutout:
            sides = ones * _pixels(self.cutout, min(stored.shape[1:3]))
            boxes = effects.random_boxes(images, sides, sides)
            images = torch.where(boxes, images.mean((2, 3), keepdim=True), images)
        if self.noise:
            # The classifier standardises later, so the noise is given in that unit.
            unit = images.std((1, 2, 3)) if self.standardize else ones
            images = effects.add_noise(images, self.noise * unit)
        if self.start_scale < 1 and progress < 0.5:
            size = [round(side * self.start_scale) for side in images.shape[2:]]
            images = torch.nn.functional.interpolate(images, size, mode="bilinear")
        return images

    def mix(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Blend each image with the one before it. Also returns the share that it keeps."""
        if not (self.mixup or self.cutmix):
            return images, None
        ones = images.new_ones(len(images))
        chance_of_cut = 0.5 if self.mixup and self.cutmix else float(bool(self.cutmix))
        is_cut = torch.rand_like(ones) < chance_of_cut
        alphas = torch.where(is_cut, ones * self.cutmix, ones * self.mixup)
        alphas = alphas.cpu() if alphas.is_mps else alphas  # PyTorch 2.11 draws no Beta there.
        taken = torch.distributions.Beta(alphas, alphas, validate_args=False).sample().to(ones)
        height, width = images.shape[2:]
        boxes = effects.random_boxes(images, taken.sqrt() * height, taken.sqrt() * width)
        weights = torch.where(is_cut.view(-1, 1, 1, 1), boxes, taken.view(-1, 1, 1, 1))
        return images.lerp(images.roll(1, 0), weights), 1 - weights.mean((1, 2, 3))

    def _cut_window(self, stored: Tensor, mirrored: Tensor) -> Tensor:
        """Crop, shift and flip in a single gather, while the pixels are still bytes."""
        if not (self.crop or self.shift or self.flip):
            return stored
        count, height, width, channels = stored.shape
        crop = self.crop_pixels((height, width, channels))
        shift, device = _pixels(self.shift, min(height, width)), stored.device

        def positions(side: int) -> Tensor:
            length = crop or side
            starts = torch.randint(-shift, side - length + shift + 1, (count, 1), device=device)
            wanted = starts + torch.arange(length, device=device)
            return side - 1 - (side - 1 - wanted.abs()).abs()  # Reflected at both edges.

        rows, columns = positions(height), positions(width)
        if self.flip:
            columns = torch.where(mirrored[:, None], columns.flip(1), columns)
        rows = rows + height * torch.arange(count, device=device)[:, None]
        flat = (rows * width)[:, :, None] + columns[:, None, :]
        return stored.reshape(-1, channels).index_select(0, flat.flatten()).view(*flat.shape, -1)


def _transformed(window: Tensor, transform: Callable[[Tensor], Tensor]) -> Tensor:
    """Image by image: on a batch, torchvision's transforms would make one draw for all."""
    before = window.permute(0, 3, 1, 2)
    after = torch.stack([transform(image) for image in before])
    if after.shape != before.shape:
        raise UserError(
            f"augment._target_ must keep an image's shape, {list(before.shape[1:])}, but gives"
            f" {list(after.shape[1:])}. The size is data.size, or augment.crop."
        )
    if after.dtype == torch.uint8:
        return to_unit_range(after.permute(0, 2, 3, 1))
    if after.min() < -1e-3 or after.max() > 1 + 1e-3:
        raise UserError(
            "augment._target_ gives floats outside [0, 1]. Leave out Normalize: it would not be"
            " applied at test time, and the model does its own."
        )
    return after.float()


def _pixels(length: float, side: int) -> int:
    return max(1, round(length * side)) if 0 < length < 1 else int(length)
