"""What `unknown=true` needs: some training photos to compare with, and how far is too far."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from cnnlab.batch import Batch
from cnnlab.data.features import FeatureSet, SideBySide
from cnnlab.data.images import ImageSet
from cnnlab.devices.hardware import Hardware, Placement
from cnnlab.evaluation.kernel_ridge import rank_in_class, scaling
from cnnlab.evaluation.predicting import batches_of, outputs_by_batch
from cnnlab.models.kernel_head import FeatureBlock, KernelHead
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.strangeness import watching
from cnnlab.runs.record import Familiar
from cnnlab.training.features import Features
from cnnlab.training.heads import kernel_head_of
from cnnlab.training.state import Run

_LOST = 0.05  # The share of the user's own photos that may be called unknown.
_MOST_MEASURED = 1000  # Of each side. Half as many where each costs a pass through the network.
_REFERENCES = 256  # Where the head has no landmarks. More catch hardly more strangers.
_NEIGHBOURS = 10
_CHUNK = 2048


def fit_familiar(run: Run, model: PlainClassifier, features: Features) -> Familiar:
    """`features` are the model's own, or none. The test set takes no part."""
    splits, widths = run.data.splits, list[int]()
    if features:
        train, val = features["train"], features["val"]
    else:
        train, widths = _described(model, splits.train, run.hardware)
        val = _described(model, splits.val, run.hardware)[0] if len(splits.val) else train[:0]
    landmarks = kernel_head_of(model) if features else None
    references = copy.deepcopy(landmarks).cpu() if landmarks else _references(train, widths)
    groups = train.groups if len(np.unique(train.groups)) > 1 else np.arange(len(train))
    owners = groups[_nearest_photos(references, train)]

    # A training photo stands in for a new one where it is kept from its own group.
    chosen = _shuffled(len(train))[:_MOST_MEASURED]
    is_kin = torch.from_numpy(groups[chosen, None] == owners)
    apart = _distances(references, train[chosen]).masked_fill(is_kin, math.inf)
    # A reference reaches further where photos lie far apart, which catches more near strangers.
    nearest = apart.topk(min(_NEIGHBOURS, len(apart)), 0, largest=False).values
    reach = nearest.where(nearest.isfinite(), math.nan).sqrt().nanmean(0).nan_to_num(0)
    weights = 1 / reach.clamp(min=0.3 * float(reach.median()) + 1e-3)
    others = _distances(references, val[_shuffled(len(val))[:_MOST_MEASURED]])
    of_train, of_val = ((each * weights).amin(1) for each in (apart, others))
    if features and not (run.config.partner or run.config.finetune):
        # The backbone has learnt neither side, so the few validation photos overrule the whole
        # only where they clearly differ.
        limit = max(_limit(torch.cat([of_train, of_val]), -1), _limit(of_val, 2))
    else:
        limit = max(_limit(of_train), _limit(of_val))
    return {
        "weights": weights / max(limit, 1e-6),
        "references": None if landmarks else dict(references.state_dict()),
    }


def _described(
    model: PlainClassifier, images: ImageSet, hardware: Hardware
) -> tuple[FeatureSet, list[int]]:
    """Some of the images as `Strangeness` sees them, and the widths of the parts of that."""

    def describe(batch: Batch) -> list[Tensor]:
        with watching(model.network) as seen:
            model(batch.inputs)
        return seen().parts()

    images = images[np.sort(_mixed(images.labels)[: _MOST_MEASURED // 2])]
    model.to(hardware.device).eval()
    batches = batches_of(images, Placement(hardware.device), model.pixels_per_image)
    found = [parts for _, parts in outputs_by_batch(describe, batches, hardware, "Describing")]
    vectors = torch.cat([torch.cat(parts, 1) for parts in found]).cpu().numpy()
    rows, widths = np.arange(len(images)), [part.shape[1] for part in found[0]]
    groups = rows if images.groups is None else images.groups
    return FeatureSet(SideBySide([(vectors, rows)]), rows, images.labels, groups), widths


def _references(train: FeatureSet, widths: list[int]) -> KernelHead:
    """A kernel head that only keeps landmarks, and answers nothing."""
    vectors = torch.from_numpy(train.load(_mixed(train.labels)[:_REFERENCES]))
    blocks = [FeatureBlock(width, 1, n > 0) for n, width in enumerate(widths or vectors.shape[1:])]
    head, none = KernelHead(blocks, 1), torch.zeros(len(vectors), 1)
    head.centre, head.scale = scaling(vectors, blocks)
    head.set_landmarks(head.standardize(vectors), none[:, 0], none, none[0])
    return head


def _nearest_photos(references: KernelHead, train: FeatureSet) -> np.ndarray:
    """For each reference, the training photo that it is. A few columns are enough to tell."""
    varied = references.scale.nonzero()[:, 0]
    columns, parts = varied[:: len(varied) // 64 + 1], []
    for start in range(0, len(train), _CHUNK):
        points = references.standardize(torch.from_numpy(train.load(slice(start, start + _CHUNK))))
        parts.append(
            torch.cdist(points[:, columns], references.landmarks[:, columns].float()).min(0)
        )
    chunks = torch.stack([part.values for part in parts]).argmin(0)
    places = torch.stack([part.indices for part in parts]).gather(0, chunks[None])[0]
    return (chunks * _CHUNK + places).numpy()


def _distances(references: KernelHead, photos: FeatureSet) -> Tensor:
    return references.distances(torch.from_numpy(photos.load())).clamp(min=0)


def _limit(scores: Tensor, errors: float = 0) -> float:
    """What a further photo exceeds with a chance of `_LOST`, plus so many standard errors."""
    if not (ranked := scores[scores.isfinite()].sort().values.tolist()):
        return 0
    lost = _LOST + errors * math.sqrt(_LOST * (1 - _LOST) / len(ranked))
    return ranked[min(len(ranked), math.ceil((len(ranked) + 1) * (1 - lost))) - 1]


def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _mixed(labels: np.ndarray) -> np.ndarray:
    """A random order in which every class comes early."""
    order = _shuffled(len(labels))
    return order[np.argsort(rank_in_class(labels[order]) >= 2, kind="stable")]
