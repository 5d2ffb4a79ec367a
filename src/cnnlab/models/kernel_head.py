"""A head that answers by how alike a photo is to each of many training photos."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cnnlab.models.layers import Head

_SHARPNESS = (
    0.2  # Of the RBF kernel, where two photos are a squared distance of 2 apart on average.
)


class FeatureBlock(NamedTuple):
    """A run of columns in a backbone's features."""

    width: int
    share: float  # In the distance between two photos.
    rescaled: bool = True  # Whether each column counts alike, whatever its spread.


class KernelHead(Head):
    """A linear layer on the RBF similarities to `landmarks`: the features of training photos.

    It is empty until `evaluation.kernel_ridge` fits it. The first `direct` features are not
    compared, but go to the linear layer as they are.
    """

    centre: Tensor
    scale: Tensor
    landmarks: Tensor  # Standardised, in half precision.
    landmark_labels: Tensor
    landmark_norms: Tensor

    def __init__(self, blocks: list[FeatureBlock], class_count: int, direct: int = 0) -> None:
        super().__init__(direct + 1, class_count)
        self.blocks, self.direct = blocks, direct
        width = sum(block.width for block in blocks)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("landmarks", torch.zeros(1, width, dtype=torch.float16))
        self.register_buffer("landmark_labels", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("landmark_norms", torch.zeros(1))

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            input = input.float()
            # At this scale a step of Adam moves the logits no more for many landmarks than for few.
            alike = _kernel(self.distances(input)) / len(self.landmarks)
            return super().forward(torch.cat([input[:, : self.direct], alike], 1))

    def distances(self, features: Tensor) -> Tensor:
        """(N, landmarks), squared."""
        points = self.standardize(features)
        products = points @ self.landmarks.float().T
        return points.square().sum(1)[:, None] + self.landmark_norms - 2 * products

    def standardize(self, features: Tensor) -> Tensor:
        return (features[:, self.direct :] - self.centre) * self.scale

    def set_landmarks(self, points: Tensor, labels: Tensor, weight: Tensor, bias: Tensor) -> None:
        """`weight` is (landmarks, classes). The weights of the direct features become zero."""
        self._resize(len(points))
        self.landmarks.copy_(points)
        self.landmark_labels = labels.to(self.landmarks.device, copy=True)
        self.landmark_norms.copy_(self.landmarks.float().square().sum(1))
        self.weight.detach().zero_()[:, self.direct :] = weight.T * len(points)
        self.bias.detach().copy_(bias)

    def _resize(self, count: int) -> None:
        if count == len(self.landmarks):
            return
        for name in ("landmarks", "landmark_norms"):
            old = self.get_buffer(name)
            setattr(self, name, old.new_zeros(count, *old.shape[1:]))
        self.in_features = self.direct + count
        self.weight = nn.Parameter(self.weight.new_zeros(self.out_features, self.in_features))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *more: Any) -> None:
        """How many landmarks there are depends on the data, so the weights say it."""
        self._resize(len(state.get(f"{prefix}landmarks", self.landmarks)))
        if (labels := state.get(f"{prefix}landmark_labels")) is not None:
            self.landmark_labels = torch.zeros_like(labels, device=self.landmarks.device)
        super()._load_from_state_dict(state, prefix, *more)


def similarity(products: Tensor, own_norms: Tensor, norms: Tensor) -> Tensor:
    """The kernel, from the `products` of points and landmarks, and both sides' squared norms."""
    return _kernel(own_norms[:, None] + norms - 2 * products)


def _kernel(distances: Tensor) -> Tensor:
    """It is 0 for two average photos, which keeps the head's long sums precise."""
    return (torch.exp(-_SHARPNESS * distances) - math.exp(-2 * _SHARPNESS)) / (2 * _SHARPNESS)
