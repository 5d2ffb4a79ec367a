"""Starting a backbone's head from a fit in closed form, and judging the labels by one."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from cnnlab.classes import match_classes
from cnnlab.console import console
from cnnlab.data.features import FeatureSet, SideBySide
from cnnlab.data.labelled import label_columns
from cnnlab.data.split import deal_folds
from cnnlab.evaluation.kernel_ridge import fit_kernel_head
from cnnlab.evaluation.probe import FOLDS, Probe, can_be_judged, fit_probe
from cnnlab.models.kernel_head import KernelHead
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.protocols import as_backbone
from cnnlab.training.features import Features, compute_features, first_epoch_on_images
from cnnlab.training.state import Run

_CHUNK = 2048
_SAME_PHOTO = 0.01  # The squared distance of standardised features, which is 2 on average.


def kernel_head_of(classifier: PlainClassifier) -> KernelHead | None:
    head = getattr(classifier.network, "head", None)
    return head if isinstance(head, KernelHead) else None


def prepare_features(run: Run, classifier: PlainClassifier) -> Features:
    """Each side's features, if the head's start or an epoch that is left needs them."""
    if not as_backbone(classifier.network):
        return {}
    epochs_done, until = len(run.record.history), first_epoch_on_images(classifier)
    source, classes = run.source and run.source.blueprint, run.data.splits.classes
    known = source.classes if source and source.task == classifier.task.name else []
    new_rows = np.flatnonzero(np.array(match_classes(classes, known)) < 0)
    kernel = kernel_head_of(classifier)
    # Epochs alone teach a kernel head next to nothing: it learns by taking new landmarks.
    is_refitted = bool(kernel) and (classes != known or until > 0)
    starts_head = not epochs_done and (len(new_rows) > 0 or is_refitted)
    if until:
        console.print(
            "While the backbone is frozen, its features are computed once and not augmented."
        )
    if not starts_head and epochs_done >= until:
        return {}
    features = compute_features(classifier, run.data, run.hardware)
    run.data.use_features(features, until)
    if starts_head and kernel:
        _start_kernel_head(run, kernel, features, known)
        console.print(
            "The head is fitted in closed form, and epochs hardly change it. model.head=linear"
            " trains one by steps."
            if not run.config.finetune
            else "The head is fitted anew, on these photos and on what it kept of earlier ones."
        )
    elif starts_head:
        _start_linear_head(classifier, features["train"], new_rows)
    if not epochs_done and until < math.inf:  # The backbone is about to learn.
        judge_labels(run, features)
    return features


def judge_labels(run: Run, features: Features) -> None:
    """Record `Task.dispute` for each side in turn, by a head that did not learn the image.

    Only a backbone that has never trained on these images may judge them all.
    """
    if not features or run.config.finetune or run.record.disputes:
        return
    known, verdicts = FeatureSet.joined([features["train"], features["val"]]), []
    probe = _probe(known, len(run.data.splits.classes))
    for images in (known, features["test"]):
        for chunk in np.array_split(np.arange(len(images)), len(images) // _CHUNK + 1):
            vectors = torch.from_numpy(images.load(chunk))
            logits = probe.held_out_logits(vectors, chunk) if images is known else probe(vectors)
            verdicts.append(images.task.dispute(logits, torch.from_numpy(images.targets[chunk])))
    suggested, scores, leads = (torch.cat(column) for column in zip(*verdicts, strict=True))
    scores[: len(known)] *= torch.from_numpy(probe.can_judge)
    run.record.disputes = [suggested, scores, leads]


def answers_out_of_fold(run: Run, head: KernelHead, train: FeatureSet) -> Tensor:
    """A resumed run has to fit them again."""
    if run.out_of_fold is None:
        run.out_of_fold = fit_kernel_head(copy.deepcopy(head).cpu(), train)
    return run.out_of_fold


def answers_of(head: KernelHead, features: FeatureSet) -> Tensor:
    """The logits of a head on the CPU."""
    chunks = np.array_split(np.arange(len(features)), len(features) // _CHUNK + 1)
    with torch.no_grad():
        return torch.cat([head(torch.from_numpy(features.load(chunk))) for chunk in chunks])


def _start_kernel_head(run: Run, head: KernelHead, features: Features, known: list[str]) -> None:
    head.cpu()
    train, direct = features["train"], head.weight.detach()[:, : head.direct].clone()
    held_out = fit_kernel_head(head, _with_landmarks(head, train, known, run) if known else train)
    if run.source:
        head.weight.detach()[:, : head.direct] = direct * bool(known)
    else:
        logits = torch.cat([held_out, *(answers_of(head, features[s]) for s in ("val", "test"))])
        images = FeatureSet.joined(list(features.values()))
        suggested, scores, leads = images.task.dispute(logits, torch.from_numpy(images.targets))
        # A class with one group in training is unknown to the fit without that group.
        scores[: len(train)] *= torch.from_numpy(can_be_judged(train.labels, train.groups))
        run.record.disputes, run.out_of_fold = [suggested, scores, leads], held_out
    head.to(run.hardware.device)


def _with_landmarks(head: KernelHead, train: FeatureSet, known: list[str], run: Run) -> FeatureSet:
    """The training photos and the source's landmarks, which stand in for the photos that it learnt.

    A landmark that is one of the photos gives way to it, as its label may have been corrected.
    """
    classes = run.data.splits.classes
    numbers = np.array(match_classes(known, classes))
    labels, is_known = train.task.renumber(head.landmark_labels.numpy(), numbers, len(classes))
    points, nearest = head.landmarks.float(), torch.full((len(labels),), math.inf)
    for chunk in np.array_split(np.arange(len(train)), len(train) // _CHUNK + 1):
        own = head.standardize(torch.from_numpy(train.load(chunk)))
        nearest = nearest.minimum(torch.cdist(points, own).amin(1))
    stays = is_known & (nearest.square() > _SAME_PHOTO).numpy()
    offsets = torch.where(head.scale > 0, points[stays] / head.scale, 0)
    earlier = torch.nn.functional.pad(offsets + head.centre, (head.direct, 0))
    vectors = np.concatenate([train.load(), earlier.numpy()])
    rows = np.arange(len(vectors))
    return FeatureSet(
        SideBySide([(vectors, rows)]),
        rows,
        groups=np.concatenate([train.groups, rows[len(train) :]]),
        **label_columns(np.concatenate([train.targets, labels[stays]])),
    )


def _start_linear_head(classifier: PlainClassifier, train: FeatureSet, rows: np.ndarray) -> None:
    """Begin these rows at the least-squares head, which is good however few steps follow."""
    probe = _probe(train, len(classifier.blueprint.classes))
    fitted = {"weight": probe.weights[-1].T, "bias": probe.biases[-1]}
    for name, own in classifier.network.get_submodule("head").named_parameters():
        own.detach()[rows] = fitted[name][rows].to(own.device)


def _probe(features: FeatureSet, class_count: int) -> Probe:
    folds = deal_folds(features.labels, FOLDS, 0, features.groups)
    return fit_probe(features, folds, class_count)
