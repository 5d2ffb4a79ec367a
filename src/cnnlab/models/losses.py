"""Losses that PyTorch does not have."""

from torch import Tensor, nn
from torch.nn import functional

from cnnlab.errors import check_number


class FocalLoss(nn.Module):
    """Each image's cross-entropy, times (1 - p) ** gamma: easy images count for less.

    From Lin et al., "Focal Loss for Dense Object Detection" (2017).
    """

    def __init__(self, gamma: float = 2.0, label_smoothing: float = 0) -> None:
        super().__init__()
        check_number("loss.gamma", gamma)
        self.gamma, self.label_smoothing = gamma, label_smoothing

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        losses = functional.cross_entropy(
            logits, labels, reduction="none", label_smoothing=self.label_smoothing
        )
        own = logits.softmax(1).gather(1, labels[:, None])[:, 0]
        # At exactly 0, a gamma below 1 has an infinite slope.
        return losses * (1 - own).clamp(min=1e-12) ** self.gamma


class TagLoss(nn.Module):
    """The binary cross-entropy of each tag; with `gamma`, its focal form."""

    weight: Tensor | None

    def __init__(
        self, gamma: float = 0, label_smoothing: float = 0, weight: Tensor | None = None
    ) -> None:
        super().__init__()
        check_number("loss.gamma", gamma)
        self.gamma, self.label_smoothing = gamma, label_smoothing
        self.register_buffer("weight", weight)

    def forward(self, logits: Tensor, tags: Tensor) -> Tensor:
        soft = tags * (1 - self.label_smoothing) + self.label_smoothing / 2
        losses = functional.binary_cross_entropy_with_logits(
            logits, soft, self.weight, reduction="none"
        )
        return losses * (logits.sigmoid() - tags).abs().clamp(min=1e-12) ** self.gamma
