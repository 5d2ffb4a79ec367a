"""The torchmetrics objects that score an epoch."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import Metric
from torchmetrics.classification import MulticlassConfusionMatrix, MulticlassF1Score

from cnnlab.batch import Batch

_FILLER = -1  # The label of an image that only fills a rank's batch.


class MaskedMean(Metric):
    """A mean over the images that count.

    The library's own leave images out by indexing, which makes a GPU wait in every step.
    """

    full_state_update = False
    total: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("count", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, values: Tensor, counts: Tensor) -> None:
        self.total.add_((values * counts).sum())
        self.count.add_(counts.sum())

    def compute(self) -> Tensor:
        return self.total.cpu().double() / self.count.cpu()


class TrainingMetrics(nn.Module):
    """The plain cross-entropy, whatever the training loss is, and the accuracy."""

    def __init__(self) -> None:
        super().__init__()
        self.loss, self.accuracy = MaskedMean(), MaskedMean()

    def update(self, logits: Tensor, batch: Batch) -> None:
        counts = batch.weights > 0
        self.loss.update(functional.cross_entropy(logits, batch.labels, reduction="none"), counts)
        self.accuracy.update(logits.argmax(1) == batch.labels, counts)

    def scalars(self, side: str) -> dict[str, Metric]:
        """Those that are single numbers; none if a subclass's step has not updated them."""
        named = {name: each for name, each in self.named_children() if name != "confusion_matrix"}
        return {
            f"{side}_{k}": v for k, v in named.items() if isinstance(v, Metric) and v.update_called
        }

    def reset(self) -> None:
        for metric in self.modules():
            if isinstance(metric, Metric):
                metric.reset()


class HeldOutMetrics(TrainingMetrics):
    """Also macro F1 and the confusion matrix."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.f1 = MulticlassF1Score(
            class_count, average="macro", ignore_index=_FILLER, validate_args=False
        )
        self.confusion_matrix = MulticlassConfusionMatrix(
            class_count, ignore_index=_FILLER, validate_args=False
        )

    def update(self, logits: Tensor, batch: Batch) -> None:
        super().update(logits, batch)
        predicted, labels = logits.argmax(1), batch.labels.where(batch.weights > 0, _FILLER)
        self.f1.update(predicted, labels)
        self.confusion_matrix.update(predicted, labels)
