"""A backbone's features: computed once, and kept on disk."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.config.model import NETWORKS
from cnnlab.data.features import FeatureSet, SideBySide
from cnnlab.data.images import ImageSet
from cnnlab.data.module import ImageData
from cnnlab.data.photos.store import VERSION
from cnnlab.data.pruning import cache_folder_of
from cnnlab.data.row_cache import Row, RowCache
from cnnlab.devices.hardware import Hardware, Placement
from cnnlab.evaluation.predicting import batches_of, outputs_by_batch
from cnnlab.models.freezing import weighted_layers
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.protocols import as_backbone

Features = dict[str, FeatureSet]  # By side.


def is_frozen_throughout(classifier: PlainClassifier) -> bool:
    return first_epoch_on_images(classifier) == math.inf


def first_epoch_on_images(classifier: PlainClassifier) -> float:
    all_but_head = [name for name in weighted_layers(classifier.network) if name != "head"]
    if not as_backbone(classifier.network) or classifier.frozen != all_but_head:
        return 0
    return math.inf if classifier.thaw_epoch is None else classifier.thaw_epoch


def compute_features(
    classifier: PlainClassifier,
    data: ImageData,
    hardware: Hardware,
    after_batch: Callable[[], None] = lambda: None,
) -> Features:
    """Each of several backbones has a cache of its own, which any model with it can use."""
    classifier.to(hardware.device).eval()
    sides = data.splits.sides
    digests = np.concatenate([images.content_digests() for images in sides.values()])
    keys, stores = [f"{digest:x}" for digest in digests.tolist()], []
    for part in _parts_of(classifier):
        width = getattr(part, "width", None) or part.get_parameter("head.weight").shape[1]
        folder = cache_folder_of(data.location, "features", *_identity(classifier, part, hardware))
        compute = _computer(classifier, part, sides, hardware, after_batch)
        (stored,), rows = RowCache(folder, [np.dtype(("f4", (width,)))]).fill(keys, compute)
        stores.append((stored, np.array(rows, np.int64)))
    vectors, ends = SideBySide(stores), np.cumsum([len(images) for images in sides.values()])
    places = np.split(np.arange(len(keys)), ends[:-1])
    return {
        side: FeatureSet(
            vectors,
            own,
            images.labels,
            digests[own] if images.groups is None else images.groups,
            images.tags,
        )
        for (side, images), own in zip(sides.items(), places, strict=True)
    }


def _parts_of(classifier: PlainClassifier) -> list[nn.Module]:
    is_ours = classifier.blueprint.network == "pretrained"
    return (
        getattr(classifier.network, "members", [classifier.network])
        if is_ours
        else [classifier.network]
    )


def _computer(
    classifier: PlainClassifier,
    part: nn.Module,
    sides: dict[str, ImageSet],
    hardware: Hardware,
    after_batch: Callable[[], None],
) -> Callable[[list[int]], Iterator[Row]]:
    """What computes the rows at some positions in all sides together."""
    owners = [(side, position) for side, images in sides.items() for position in range(len(images))]
    # One rank computes them all while it holds the cache; the others then find them there.
    alone = Placement(hardware.device)
    pixels = getattr(part, "working_pixels", classifier.pixels_per_image)

    def compute(missing: list[int]) -> Iterator[Row]:
        for side, images in sides.items():
            wanted = np.array([owners[n][1] for n in missing if owners[n][0] == side], np.int64)
            for _, vectors in outputs_by_batch(
                lambda batch: _embed(classifier, part, batch.inputs),
                batches_of(images[wanted], alone, pixels),
                hardware,
                f"Features ({side})",
            ):
                yield from ([row] for row in vectors.float().cpu().numpy())
                after_batch()

    return compute


def _embed(classifier: PlainClassifier, part: nn.Module, images: Tensor) -> Tensor:
    return part.embed(classifier.preprocess(images))  # type: ignore[operator]


def _identity(
    classifier: PlainClassifier, part: nn.Module, hardware: Hardware
) -> tuple[object, ...]:
    """All that the features depend on, but the images."""
    summary, blueprint = hashlib.sha256(), classifier.blueprint
    for name, tensor in part.state_dict().items():
        if not name.startswith("head."):
            summary.update(tensor.cpu().contiguous().numpy())
    if blueprint.network not in NETWORKS:  # A user's code can change under its weights.
        height, width, channels = blueprint.image_shape
        image = torch.rand(1, channels, height, width, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            summary.update(classifier.embed(image.to(hardware.device)).cpu().numpy().tobytes())
    elif blueprint.network == "pretrained":
        own = {key: getattr(part, key) for key in ("name", "size", "views", "width")}
        blueprint = replace(blueprint, options=own)
    blueprint = replace(blueprint, classes=[], task="", tta=False, mirror=False)
    blueprint = replace(blueprint, temperature=1, threshold=None, per_tag=None)
    return blueprint, summary.hexdigest(), hardware.precision, VERSION
