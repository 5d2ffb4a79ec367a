"""Running a network over a whole set, with the work shared among the ranks."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from cnnlab.batch import Batch
from cnnlab.console import progress_bar
from cnnlab.data.batches import EvalBatches, Source, eval_batch_size
from cnnlab.data.features import FeatureSet
from cnnlab.data.images import ImageSet
from cnnlab.devices.hardware import Hardware, Placement
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.plain import PlainClassifier, Predictions

Effect = Callable[[Tensor], Tensor]


def outputs_by_batch[Output](
    step: Callable[[Batch], Output], batches: EvalBatches, hardware: Hardware, description: str
) -> Iterator[tuple[Batch, Output]]:
    with progress_bar() as bar:
        for batch in bar.track(batches, description=description):
            with torch.no_grad(), hardware.autocast():
                outputs = step(batch)
            yield batch, outputs


def batches_of(
    images: ImageSet | FeatureSet, placement: Placement, pixels: int, effect: Effect | None = None
) -> EvalBatches:
    source = Source(images, placement)
    return EvalBatches(lambda: source, eval_batch_size(pixels, placement.device), effect)


def predict_set(
    ensemble: Ensemble,
    images: ImageSet | FeatureSet,
    hardware: Hardware,
    effect: Effect | None = None,
) -> Predictions:
    """Every rank gets the predictions for the whole set, on the CPU."""
    pixels = 1 if isinstance(images, FeatureSet) else ensemble.pixels_per_image
    batches = batches_of(images, hardware.placement, pixels, effect)
    ensemble.to(hardware.device).eval()
    # Filled in place: a small tensor kept from each batch would pin the heap and make it grow.
    both = torch.zeros(2, len(images), len(ensemble.classes), device=hardware.device)
    for batch, predictions in outputs_by_batch(
        ensemble.predict_batch, batches, hardware, "Scoring"
    ):
        both.index_add_(1, batch.positions, torch.stack(predictions) * batch.weights[:, None])
    if hardware.placement.ranks > 1:
        torch.distributed.all_reduce(both)  # Each row is zero on all ranks but one.
    return Predictions(*both.cpu())


def hits_by_name(
    classifier: PlainClassifier, images: ImageSet, classes: list[str], hardware: Hardware
) -> np.ndarray:
    """Whether each image is got right, by a classifier whose classes may not be these."""
    task, log_probs = classifier.task, predict_set(Ensemble([classifier]), images, hardware).final
    known = images.relabelled(classes, classifier.blueprint.classes)[0]
    return task.hits(task.answers(log_probs), known.targets)
