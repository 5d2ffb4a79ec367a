"""A backbone's features: computed once, kept on disk, and used to start the head."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from cnnlab.classes import match_classes
from cnnlab.config.model import NETWORKS
from cnnlab.console import console
from cnnlab.data.features import FeatureSet
from cnnlab.data.module import ImageData
from cnnlab.data.photos.store import VERSION
from cnnlab.data.pruning import cache_folder_of
from cnnlab.data.row_cache import Row, RowCache
from cnnlab.data.split import deal_folds
from cnnlab.devices.hardware import Hardware, Placement
from cnnlab.evaluation.predicting import batches_of, outputs_by_batch
from cnnlab.evaluation.probe import FOLDS, Probe, fit_probe
from cnnlab.evaluation.suspects import dispute
from cnnlab.models.freezing import weighted_layers
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.protocols import as_backbone
from cnnlab.training.state import Run


def prepare_features(run: Run, classifier: PlainClassifier) -> dict[str, FeatureSet]:
    """Each side's features, if the head's start or an epoch that is left needs them."""
    if not as_backbone(classifier.network):
        return {}
    epochs_done, until = len(run.record.history), _first_epoch_on_images(classifier)
    known = run.source.blueprint.classes if run.source else []
    new_rows = np.flatnonzero(np.array(match_classes(run.data.splits.classes, known)) < 0)
    starts_head = not epochs_done and len(new_rows) > 0
    if until:
        console.print(
            "While the backbone is frozen, its features are computed once and not augmented."
        )
    if not starts_head and epochs_done >= until:
        return {}
    features = compute_features(classifier, run.data, run.hardware)
    run.data.use_features(features, until)
    if starts_head:
        _start_head(classifier, features["train"], new_rows)
    if not epochs_done and until < math.inf:  # The backbone is about to learn.
        judge_labels(run, features)
    return features


def is_frozen_throughout(classifier: PlainClassifier) -> bool:
    return _first_epoch_on_images(classifier) == math.inf


def compute_features(
    classifier: PlainClassifier, data: ImageData, hardware: Hardware
) -> dict[str, FeatureSet]:
    classifier.to(hardware.device).eval()
    width = classifier.network.get_parameter("head.weight").shape[1]
    folder = cache_folder_of(data.location, "features", *_identity(classifier, hardware))
    cache = RowCache(folder, [np.dtype(("f4", (width,)))])
    sides = data.splits.sides
    owners = [(side, position) for side, images in sides.items() for position in range(len(images))]
    # One rank computes them all while it holds the cache; the others then find them there.
    alone, pixels = Placement(hardware.device), classifier.pixels_per_image

    def compute(missing: list[int]) -> Iterator[Row]:
        for side, images in sides.items():
            wanted = np.array([owners[n][1] for n in missing if owners[n][0] == side], np.int64)
            batches = batches_of(images[wanted], alone, pixels)
            for _, vectors in outputs_by_batch(
                lambda batch: classifier.embed(batch.inputs),
                batches,
                hardware,
                f"Features ({side})",
            ):
                yield from ([row] for row in vectors.float().cpu().numpy())

    digests = np.concatenate([images.content_digests() for images in sides.values()])
    (stored,), rows = cache.fill([f"{digest:x}" for digest in digests.tolist()], compute)
    parts = np.split(np.array(rows), np.cumsum([len(images) for images in sides.values()])[:-1])
    return {
        side: FeatureSet(
            stored, rows, images.labels, rows if images.groups is None else images.groups
        )
        for (side, images), rows in zip(sides.items(), parts, strict=True)
    }


def judge_labels(run: Run, features: dict[str, FeatureSet]) -> None:
    """Record `dispute` for train, val and test in turn, each by a head fitted without its group.

    Only a backbone that has never trained on these images may judge them all.
    """
    if not features or run.config.finetune or run.record.disputes:
        return
    images = FeatureSet.joined(list(features.values()))
    probe, verdicts = _probe(images, len(run.data.splits.classes)), []
    for chunk in np.array_split(np.arange(len(images)), len(images) // 4096 + 1):
        logits = probe.held_out_logits(torch.from_numpy(images.load(chunk)), chunk)
        verdicts.append(dispute(logits, torch.from_numpy(images.labels[chunk])))
    suggested, scores = (torch.cat(column) for column in zip(*verdicts, strict=True))
    run.record.disputes = [suggested, scores * torch.from_numpy(probe.can_judge)]


def _first_epoch_on_images(classifier: PlainClassifier) -> float:
    all_but_head = [name for name in weighted_layers(classifier.network) if name != "head"]
    if not as_backbone(classifier.network) or classifier.frozen != all_but_head:
        return 0
    return math.inf if classifier.thaw_epoch is None else classifier.thaw_epoch


def _identity(classifier: PlainClassifier, hardware: Hardware) -> tuple[object, ...]:
    """All that the features depend on, but the images."""
    summary = hashlib.sha256()
    for name, tensor in classifier.network.state_dict().items():
        if not name.startswith("head."):
            summary.update(tensor.cpu().numpy().tobytes())
    if classifier.blueprint.network not in NETWORKS:  # A user's code can change under its weights.
        height, width, channels = classifier.blueprint.image_shape
        image = torch.rand(1, channels, height, width, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            summary.update(classifier.embed(image.to(hardware.device)).cpu().numpy().tobytes())
    blueprint = replace(classifier.blueprint, classes=[], tta=False, mirror=False, temperature=1)
    return blueprint, summary.hexdigest(), hardware.precision, VERSION


def _start_head(classifier: PlainClassifier, train: FeatureSet, rows: np.ndarray) -> None:
    """Begin these rows at the least-squares head, which is good however few steps follow."""
    probe = _probe(train, len(classifier.blueprint.classes))
    fitted = {"weight": probe.weights[-1].T, "bias": probe.biases[-1]}
    for name, own in classifier.network.get_submodule("head").named_parameters():
        own.detach()[rows] = fitted[name][rows].to(own.device)


def _probe(features: FeatureSet, class_count: int) -> Probe:
    folds = deal_folds(features.labels, FOLDS, 0, features.groups)
    return fit_probe(features.vectors, features.rows, features.labels, folds, class_count)
