"""Any timm backbone, or several side by side, under a new head."""

from typing import Any

import torch
from torch import Tensor, nn

from cnnlab.errors import UserError
from cnnlab.models.extractor import Extractor, Size
from cnnlab.models.kernel_head import KernelHead
from cnnlab.models.layers import Head, Shape


class Pretrained(Extractor):
    def __init__(
        self,
        image_shape: Shape,
        class_count: int,
        name: str,
        size: Size = None,
        head: str = "linear",
        views: int = 1,
    ) -> None:
        super().__init__(image_shape, name, size, head == "kernel", views)
        self.head = _head(head, [self], class_count)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.embed(images))


class Committee(nn.Module):
    """Several backbones under one head, each with its own `size` and `views` or a common one.

    If the first is `tuned`, it has learnt the training photos, and a kernel head weighs its
    features directly.
    """

    def __init__(
        self,
        image_shape: Shape,
        class_count: int,
        name: list[str],
        size: Any = None,
        head: str = "linear",
        views: int | list[int] = 1,
        tuned: bool = False,
    ) -> None:
        super().__init__()
        each = zip(
            name, _for_each(name, "size", size), _for_each(name, "views", views), strict=True
        )
        self.members = [
            Extractor(image_shape, one, side, head == "kernel" and not (tuned and n == 0), count)
            for n, (one, side, count) in enumerate(each)
        ]
        self.backbone = nn.ModuleList(self.members)
        self.working_pixels = max(member.working_pixels for member in self.members)
        self.head = _head(head, self.members, class_count, tuned)

    def load_weights(self, files: Any) -> None:
        for member, file in zip(
            self.members, _for_each(self.members, "weights", files), strict=True
        ):
            member.load_weights(file)

    def embed(self, images: Tensor) -> Tensor:
        return torch.cat([member.embed(images).float() for member in self.members], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.embed(images))


def pretrained(
    image_shape: Shape,
    class_count: int,
    name: str | list[str],
    size: Any = None,
    head: str = "linear",
    views: Any = 1,
    tuned: bool = False,
) -> nn.Module:
    if isinstance(name, list):
        return Committee(image_shape, class_count, name, size, head, views, tuned)
    return Pretrained(image_shape, class_count, name, size, head, views)


def extractors_of(network: nn.Module) -> list[Extractor]:
    return [module for module in network.modules() if isinstance(module, Extractor)]


def _head(kind: str, members: list[Extractor], class_count: int, tuned: bool = False) -> Head:
    if kind != "kernel":
        return Head(sum(member.width for member in members), class_count)
    blocks = [block for member in members[tuned:] for block in member.blocks]
    return KernelHead(blocks, class_count, members[0].width if tuned else 0)


def _for_each(members: list[Any], key: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value] * len(members)
    if len(value) != len(members):
        raise UserError(f"model.{key} needs one value, or one for each of {len(members)} names.")
    return value
