"""Picking the images that a report shows."""

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, Splits, to_bytes, to_unit_range
from cnnlab.evaluation.assessment import CrossValidation
from cnnlab.evaluation.gradcam import grad_cam
from cnnlab.evaluation.suspects import Suspect, worst_of_each_family
from cnnlab.models.plain import PlainClassifier
from cnnlab.report.gallery import Gallery, Tile
from cnnlab.runs.metrics import ConfusedPair

MOST_CLASSES_SHOWN = 30


def data_gallery(splits: Splits, augment: Augment | None) -> Gallery:
    """Samples of each class and corruption, and a training batch as the network gets it."""
    images = splits.train if len(splits.train) else splits.test
    gallery = Gallery()
    for number in np.unique(images.labels)[:MOST_CLASSES_SHOWN]:
        gallery.classes[splits.classes[number]] = images[images.labels == number].spread(10).load()
    if images.corruptions is not None:
        for name in dict.fromkeys(images.corruptions):
            gallery.corruptions[name] = images[images.corruptions == name][:10].load()
    if augment is not None:
        sample = images.spread(24)
        sample = sample[np.random.default_rng(0).permutation(len(sample))]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            batch, _ = augment.mix(
                augment(torch.from_numpy(sample.load()), torch.rand(len(sample)) < 0.5)
            )
        if augment.standardize:  # Shown with two deviations to either side of grey.
            centred = batch - batch.mean((1, 2, 3), keepdim=True)
            batch = 0.5 + centred / (4 * centred.std((1, 2, 3), keepdim=True) + 1e-6)
        pairs = zip(to_bytes(batch).numpy(), sample.labels, strict=True)
        gallery.batch = [Tile(pixels, splits.classes[label]) for pixels, label in pairs]
    return gallery


def add_predictions(
    gallery: Gallery,
    splits: Splits,
    log_probs: torch.Tensor,
    pairs: list[ConfusedPair],
    model: PlainClassifier | None,
    cv: CrossValidation | None,
) -> None:
    """Add random test images, the most confident mistakes, and examples of the confused pairs."""
    test, classes = splits.test, splits.classes
    confidence, predicted = (column.numpy() for column in log_probs.exp().max(1))

    def tiles(positions: np.ndarray) -> list[Tile]:
        return [tile_of(test, n, classes, predicted[n], confidence[n]) for n in positions]

    gallery.predictions = tiles(np.random.default_rng(0).permutation(len(test))[:12])
    wrong = np.flatnonzero(predicted != test.labels)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    for pair in pairs:
        label, taken_for = classes.index(pair["label"]), classes.index(pair["predicted"])
        gallery.pairs.append(
            tiles(wrong[(test.labels[wrong] == label) & (predicted[wrong] == taken_for)][:6])
        )
    worst = wrong[:8]
    gallery.mistakes = tiles(worst)
    if model is not None and len(worst):
        images = to_unit_range(torch.from_numpy(test[worst].load()))
        answers, side = torch.from_numpy(predicted[worst]), model.blueprint.crop
        model.cpu().requires_grad_(False)
        if cv:
            maps = _maps_out_of_fold(model, images, answers, cv.folds[worst], cv.heads)
        else:
            maps = _maps(model, images, answers)
        for tile, heat in zip(gallery.mistakes, maps, strict=True):
            if heat is not None:
                tile.heat = (_over_centre(heat, side) if side else heat).numpy()


def _maps(model: PlainClassifier, images: Tensor, answers: Tensor) -> list[Tensor | None]:
    maps = grad_cam(model, images, answers)
    return [None] * len(images) if maps is None else list(maps)


def _maps_out_of_fold(
    model: PlainClassifier,
    images: Tensor,
    answers: Tensor,
    folds: np.ndarray,
    heads: list[nn.Module],
) -> list[Tensor | None]:
    """With each fold's own head. Without those, the saved model explains the mistakes it shares."""
    if not heads:
        with torch.no_grad():
            is_shared = (model(images).argmax(1) == answers).tolist()
        pairs = zip(_maps(model, images, answers), is_shared, strict=True)
        return [heat if shared else None for heat, shared in pairs]
    own = model.network.get_submodule("head")
    found: dict[int, Tensor | None] = {}
    try:
        for fold in np.unique(folds):
            which, model.network.head = np.flatnonzero(folds == fold), heads[fold]
            found |= dict(zip(which, _maps(model, images[which], answers[which]), strict=True))
    finally:
        model.network.head = own
    return [found[position] for position in range(len(images))]


def suspect_tiles(ranked: list[Suspect], classes: list[str]) -> list[Tile]:
    shown = (each for each in worst_of_each_family(ranked)[:12] if each.score > 0.5)
    return [tile_of(s.images, s.position, classes, s.suggested, s.score) for s in shown]


def tile_of(
    images: ImageSet, position: int, classes: list[str], predicted: int, confidence: float
) -> Tile:
    pixels = np.asarray(images.pixels[images.rows[position]])
    return Tile(
        pixels,
        classes[images.labels[position]],
        images.ids[position],
        classes[predicted],
        float(confidence),
    )


def _over_centre(heat: torch.Tensor, side: int) -> torch.Tensor:
    """Put a map on the part of the image that a cropping network saw."""
    top, left = (heat.shape[0] - side) // 2, (heat.shape[1] - side) // 2
    placed = torch.zeros_like(heat)
    placed[top : top + side, left : left + side] = torch.nn.functional.interpolate(
        heat[None, None], (side, side)
    )[0, 0]
    return placed
