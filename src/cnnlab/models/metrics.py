"""The torchmetrics objects that score an epoch."""

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from cnnlab.batch import Batch
from cnnlab.tasks.task import FILLER, Task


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

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.loss, self.accuracy = task, MaskedMean(), MaskedMean()

    def update(self, logits: Tensor, batch: Batch) -> None:
        counts = batch.weights > 0
        self.loss.update(self.task.losses(logits, batch.labels), counts)
        self.accuracy.update(self.task.hits(self.task.likeliest(logits), batch.labels), counts)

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

    def __init__(self, task: Task, class_count: int) -> None:
        super().__init__(task)
        self.f1, self.confusion_matrix = task.epoch_metrics(class_count)

    def update(self, logits: Tensor, batch: Batch) -> None:
        super().update(logits, batch)
        counts = (batch.weights > 0).view(-1, *[1] * (batch.labels.ndim - 1))
        answers, labels = self.task.likeliest(logits).long(), batch.labels.long()
        for metric in (self.f1, self.confusion_matrix):
            if metric is not None:
                metric.update(answers, labels.where(counts, FILLER))
