"""One timm backbone, with its own input size and normalisation: from images to features."""

import math
from typing import Any, Self

import timm
import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.config.data import sides_of
from cnnlab.errors import UserError
from cnnlab.models.folding import forget_folded, quickest_form
from cnnlab.models.kernel_head import FeatureBlock
from cnnlab.models.layers import Shape
from cnnlab.models.weights import backbone_settings, with_weights

Size = int | list[int] | None
_STAGES = 4
_ZOOMED_MARGIN = 3 / 32  # Cut from each edge for the second view.
# Shares in the distance between two photos. Fitting them to each set did no better.
_LAST, _STATISTICS, _QUARTERS = 0.3, 0.42, (0.187, 0.093)


class Extractor(nn.Module):
    """With `stages`, its features also describe four of its inner maps, at no extra pass.

    Each gives its mean and deviation, which show texture, and the last two the means of their
    quarters, which show layout. With two `views`, they are averaged with those of the centre.
    """

    mean: Tensor
    std: Tensor
    backbone: Any

    def __init__(
        self, image_shape: Shape, name: str, size: Size = None, stages: bool = False, views: int = 1
    ) -> None:
        """Starts with random weights, and needs no network; `load_weights` brings the real ones."""
        super().__init__()
        settings = backbone_settings(name)
        self.name, self.views, native = name, views, (settings.input_size[1],) * 2
        self.size = native if size is None else sides_of("model.size", size, least=32)
        if isinstance(size, int) and not settings.fixed_input_size:
            # As many pixels as that square has, in the proportions of the images.
            stretch = math.sqrt(image_shape[0] / image_shape[1])
            self.size = (round(size * stretch), round(size / stretch))
        self.working_pixels = math.prod(self.size)
        self.register_buffer("mean", torch.tensor(settings.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(settings.std).view(1, -1, 1, 1))
        self._arguments: dict[str, Any] = {"num_classes": 0}
        if settings.fixed_input_size and self.size != native:
            self._arguments["img_size"] = self.size  # timm resamples the position embeddings.
        try:
            self.backbone = timm.create_model(name, **self._arguments)
            if "img_size" in self._arguments:
                self._try(self.backbone)
        except (TypeError, AssertionError, RuntimeError) as error:
            raise UserError(f"{name} takes {native[0]}-pixel images, and not {size}.") from error
        last = getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features
        self.blocks = [FeatureBlock(last, 1, rescaled=False)]
        self._stages: list[int] = []
        if stages and hasattr(self.backbone, "forward_intermediates"):
            self._add_stages(last)
        self.width = sum(block.width for block in self.blocks)

    def load_weights(self, file: str | None) -> None:
        self.backbone = with_weights(self.name, file, **self._arguments)
        self.to(memory_format=torch.channels_last)

    @property
    def _attentions(self) -> list[Any]:
        """Those of a plain transformer with few patches, whose scores fit the cache."""
        blocks = getattr(self.backbone, "blocks", []) if self.working_pixels <= 256**2 else []
        layers = (getattr(block, "attn", None) for block in blocks)
        return [layer for layer in layers if type(layer) is Attention]

    def train(self, mode: bool = True) -> Self:
        forget_folded(self.backbone)  # Compiled steps pass it by.
        return super().train(mode)

    def embed(self, images: Tensor) -> Tensor:
        if self.views == 1:
            return self._embed_view(images)
        top, left = (round(side * _ZOOMED_MARGIN) for side in images.shape[2:])
        # The whole picture comes last, as Grad-CAM explains the last pass.
        centre = self._embed_view(images[:, :, top : -top or None, left : -left or None])
        return (centre + self._embed_view(images)) / 2

    def _embed_view(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.size:
            images = functional.interpolate(images, self.size, mode="bilinear")
        images = (images - self.mean) / self.std  # Broadcasting turns grey into RGB.
        for attention in self._attentions:  # On a CPU, the fused kernel is a fifth slower in bf16.
            attention.fused_attn = not images.is_cpu
        backbone: Any = quickest_form(self.backbone, images)
        if not self._stages:
            return backbone(images)
        last, maps = backbone.forward_intermediates(images, indices=self._stages)
        maps = [each.float() for each in maps]
        parts = [backbone.forward_head(last).float()]
        for each in maps:
            mean = each.mean((2, 3), keepdim=True)
            parts += [mean, (each - mean).square().mean((2, 3)).clamp(min=1e-8).sqrt()]
        return torch.cat([part.flatten(1) for part in parts + list(map(_quarters, maps[-2:]))], 1)

    def _add_stages(self, last: int) -> None:
        _, maps = self._try(self.backbone.forward_intermediates)
        count = len(maps)
        # A plain transformer has a map for each block, all of one size.
        step = max(1, count // _STAGES) if maps[0].shape == maps[-1].shape else 1
        self._stages = list(range(count - 1, -1, -step))[:_STAGES][::-1]
        maps = [maps[index] for index in self._stages]
        share = _STATISTICS / (2 * len(maps))
        self.blocks = [FeatureBlock(last, _LAST, rescaled=False)]
        self.blocks += [FeatureBlock(each.shape[1], share) for each in maps for _ in range(2)]
        quarters = zip(maps[-2:], _QUARTERS, strict=False)
        self.blocks += [FeatureBlock(_quarters(each).numel(), share) for each, share in quarters]

    def _try(self, method: Any) -> Any:
        """What one of the backbone's methods gives for a blank image."""
        self.backbone.eval()
        with torch.no_grad():
            output = method(torch.zeros(1, 3, *self.size))
        self.backbone.train()
        return output


def _quarters(maps: Tensor) -> Tensor:
    """Adaptive pooling to 2x2, in a form that ONNX has for odd sides too."""
    sides = maps.shape[2:]
    window, stride = [(side + 1) // 2 for side in sides], [max(1, side // 2) for side in sides]
    return functional.avg_pool2d(maps, window, stride)
