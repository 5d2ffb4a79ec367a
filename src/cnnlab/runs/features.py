"""A pretrained backbone's features: computed once, kept on disk, and used to start the head."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from cnnlab.analysis.probe import FOLDS, Probe, fit_probe
from cnnlab.analysis.suspects import dispute
from cnnlab.data.batches import Placement
from cnnlab.data.images import ImageSet, join_sets
from cnnlab.data.module import ImageData
from cnnlab.data.photos.store import VERSION
from cnnlab.data.pruning import cache_folder_of
from cnnlab.data.row_cache import Row, RowCache
from cnnlab.data.split import deal_folds
from cnnlab.models.freezing import weighted_layers
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.hardware import Hardware
from cnnlab.runs.scoring import batches_of, outputs_by_batch


def has_backbone(classifier: PlainClassifier) -> bool:
    return classifier.blueprint.network == "pretrained"


def backbone_is_frozen(classifier: PlainClassifier) -> bool:
    return (
        has_backbone(classifier)
        and classifier.frozen == list(weighted_layers(classifier.network))[:-1]
    )


def compute_features(
    classifier: PlainClassifier, data: ImageData, hardware: Hardware
) -> dict[str, ImageSet]:
    """Each side of the split, with features in place of its pixels."""
    classifier.to(hardware.device).eval()
    weights = hashlib.sha256()
    for tensor in classifier.network.get_submodule("backbone").state_dict().values():
        weights.update(tensor.cpu().numpy().tobytes())
    blueprint = replace(classifier.blueprint, classes=[], tta=False, mirror=False, temperature=1)
    identity = (blueprint, weights.hexdigest(), hardware.precision, VERSION)
    width = classifier.network.get_parameter("head.weight").shape[1]
    folder = cache_folder_of(data.location, "features", *identity)
    cache = RowCache(folder, [np.dtype(("f4", (width,)))])

    sides = data.splits.sides
    owners = [(side, position) for side, images in sides.items() for position in range(len(images))]

    def embed(images: torch.Tensor) -> torch.Tensor:
        return classifier.network.embed(classifier.preprocess(images))  # type: ignore[operator]

    def compute(missing: list[int]) -> Iterator[Row]:
        for side, images in sides.items():
            wanted = np.array([owners[n][1] for n in missing if owners[n][0] == side], np.int64)
            # One rank computes them all while it holds the cache; the others then find them there.
            batches = batches_of(
                images[wanted], Placement(hardware.device), classifier.pixels_per_image
            )
            for _, features in outputs_by_batch(embed, batches, hardware, f"Features ({side})"):
                yield from ([row] for row in features.cpu().numpy())

    keys = [
        f"{digest:x}" for images in sides.values() for digest in images.content_digests().tolist()
    ]
    (stored,), rows = cache.fill(keys, compute)
    parts = np.split(np.array(rows), np.cumsum([len(images) for images in sides.values()])[:-1])
    return {
        side: replace(sides[side], pixels=stored, rows=part)
        for side, part in zip(sides, parts, strict=True)
    }


def start_head(classifier: PlainClassifier, train: ImageSet, rows: list[int]) -> None:
    """Begin these rows at the least-squares head, which is good however few steps follow."""
    probe = _probe(train, len(classifier.blueprint.classes))
    for name, fitted in (("weight", probe.weights[-1].T), ("bias", probe.biases[-1])):
        own = classifier.network.get_parameter(f"head.{name}").detach()
        own[rows] = fitted[rows].to(own.device)


def judge_every_image(features: dict[str, ImageSet], class_count: int) -> list[torch.Tensor]:
    """`dispute` for train, val and test in turn, each image by a head fitted without its group."""
    images = join_sets(list(features.values()))
    probe, verdicts = _probe(images, class_count), []
    for chunk in np.array_split(np.arange(len(images)), len(images) // 4096 + 1):
        logits = probe.held_out_logits(torch.from_numpy(images[chunk].load()), chunk)
        verdicts.append(dispute(logits, torch.from_numpy(images.labels[chunk])))
    suggested, scores = (torch.cat(column) for column in zip(*verdicts, strict=True))
    return [suggested, scores * torch.from_numpy(probe.can_judge)]


def _probe(features: ImageSet, class_count: int) -> Probe:
    groups = features.rows if features.groups is None else features.groups
    folds = deal_folds(features.labels, FOLDS, 0, groups)
    return fit_probe(features.pixels, features.rows, features.labels, folds, class_count)
