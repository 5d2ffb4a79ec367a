"""Running a network over a whole set, with the work shared among the ranks."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from cnnlab.console import progress_bar
from cnnlab.data.batches import Batch, EvalBatches, Placement, Source, eval_batch_size
from cnnlab.data.images import ImageSet
from cnnlab.models.ensemble import Ensemble
from cnnlab.runs.hardware import Hardware

Step = Callable[[Tensor], Tensor]


def outputs_by_batch(
    network: Step, batches: EvalBatches, hardware: Hardware, description: str
) -> Iterator[tuple[Batch, Tensor]]:
    with progress_bar() as bar:
        for batch in bar.track(batches, description=description):
            with torch.no_grad(), hardware.autocast():
                outputs = network(batch.inputs)
            yield batch, outputs.float()


def batches_of(
    images: ImageSet, placement: Placement, pixels: int, effect: Step | None = None
) -> EvalBatches:
    source = Source(images, placement)
    return EvalBatches(lambda: source, eval_batch_size(pixels, placement.device), effect)


def answer(
    ensemble: Ensemble, images: ImageSet, hardware: Hardware, effect: Step | None = None
) -> Tensor:
    """(N, 2, classes) on every rank: log-probabilities without TTA, and with it."""
    pixels = ensemble.pixels_per_image if images.pixels.ndim == 4 else 1
    batches = batches_of(images, hardware.placement, pixels, effect)
    ensemble.to(hardware.device).eval()
    # Filled in place: a small tensor kept from each batch would pin the heap and make it grow.
    answers = torch.zeros(len(images), 2, len(ensemble.classes), device=hardware.device)
    for batch, outputs in outputs_by_batch(ensemble, batches, hardware, "Scoring"):
        answers.index_add_(0, batch.positions, outputs * batch.weights.view(-1, 1, 1))
    if hardware.placement.ranks > 1:
        torch.distributed.all_reduce(answers)  # Each row is zero on all ranks but one.
    return answers.cpu()
