"""Backbones on this machine and these photos: their speed, their features and their scores."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cnnlab.config.model import DEFAULT_BACKBONE
from cnnlab.data.batches import eval_batch_size
from cnnlab.data.features import FeatureSet, SideBySide
from cnnlab.data.module import ImageData
from cnnlab.devices.hardware import Hardware
from cnnlab.evaluation import kernel_ridge
from cnnlab.evaluation.predicting import batches_of
from cnnlab.evaluation.probe import MOST_FITTED, to_fit
from cnnlab.models.freezing import weighted_layers
from cnnlab.models.kernel_head import FeatureBlock, KernelHead
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.pretrained import extractors_of
from cnnlab.training.budget.ladder import USUAL_COSTS, Member
from cnnlab.training.features import Features, compute_features
from cnnlab.training.heads import answers_of

_MOST_JUDGED = 1500


class OutOfTime(Exception):
    pass


class Score(NamedTuple):
    """Out of fold, on training and validation photos."""

    accuracy: float
    loss: float  # The squared error, which is far less noisy than the accuracy.
    images: int


@dataclass
class _Backbone:
    pixel_seconds: float
    loading_seconds: float
    blocks: list[FeatureBlock]
    bytes: int
    layers: int


class Bench:
    def __init__(self, data: ImageData, hardware: Hardware, files: dict[str, str | None]) -> None:
        """`files` has the weights that do not come from the hub."""
        self._data, self._hardware, self._files = data, hardware, files
        self._backbones: dict[str, _Backbone] = {}
        self._loaded: tuple[Member, PlainClassifier] | None = None
        self._grams: dict[Member, Tensor] = {}
        self.features: dict[Member, Features] = {}
        self.photos = sum(map(len, data.splits.sides.values()))
        matrix, seconds = torch.rand(768, 768), math.inf
        for _ in range(3):
            started = time.perf_counter()
            matrix @ matrix
            seconds = min(seconds, time.perf_counter() - started)
        self._seconds_a_flop = seconds / (2 * 768**3)

    def knows(self, name: str) -> bool:
        return name in self._backbones

    def count_layers(self, name: str) -> int:
        return self._backbones[name].layers

    def measure(self, member: Member) -> None:
        """Load the backbone and time it on a few photos."""
        started = time.perf_counter()
        classifier, hardware = self._load(member), self._hardware
        loading = time.perf_counter() - started
        count = (
            8 if hardware.device.type == "cpu" else eval_batch_size(member.size**2, hardware.device)
        )
        photos = self._data.splits.train[:count]
        images = next(iter(batches_of(photos, hardware.placement, 1))).inputs
        for _ in range(2):  # The first pass sets up the kernels.
            started = time.perf_counter()
            with torch.no_grad(), hardware.autocast():
                classifier.embed(images).cpu()
        seconds = (time.perf_counter() - started) / len(images) / member.pixels
        (extractor,) = extractors_of(classifier.network)
        size = sum(weight.nbytes for weight in extractor.parameters())
        self._backbones[member.name] = _Backbone(
            seconds, loading, extractor.blocks, size, len(weighted_layers(extractor))
        )

    def extract(self, member: Member, until: float) -> None:
        """Compute its features, or raise `OutOfTime` as soon as the clock passes `until`."""
        classifier, ends = self._load(member), []

        def after_batch() -> None:
            ends.append(time.perf_counter())
            if ends[-1] > until:
                raise OutOfTime

        started = time.perf_counter()
        self.features[member] = compute_features(
            classifier, self._data, self._hardware, after_batch
        )
        backbone = self._backbones[member.name]
        if len(ends) * eval_batch_size(member.size**2, self._hardware.device) >= self.photos:
            backbone.pixel_seconds = (ends[-1] - started) / self.photos / member.pixels
        judged = torch.from_numpy(self._judged(member).load())
        centre, scale = kernel_ridge.scaling(judged, backbone.blocks)
        points = (judged - centre) * scale
        self._grams[member], self._loaded = kernel_ridge.products(points, points), None

    def score(self, members: list[Member]) -> Score:
        judged, classes = self._judged(members[0]), len(self._data.splits.classes)
        gram = torch.stack([self._grams[member] for member in members]).mean(0)
        answers, task = kernel_ridge.held_out_from_products(gram, judged, classes), judged.task
        loss = (answers - to_fit(judged, classes)[1]).square().sum(1).mean()
        return Score(
            task.accuracy(task.log_probs(answers), judged.targets), float(loss), len(judged)
        )

    def validation_logits(self, members: list[Member]) -> Tensor:
        """Of these backbones' kernel head, fitted on the training photos."""
        sides = [self.features[member] for member in members]
        vectors = SideBySide([store for each in sides for store in each["train"].vectors.stores])
        train, val = (replace(own, vectors=vectors) for own in (sides[0]["train"], sides[0]["val"]))
        blocks = [block for member in members for block in self._backbones[member.name].blocks]
        head = KernelHead(blocks, len(self._data.splits.classes))
        kernel_ridge.fit_kernel_head(head, train)
        return answers_of(head, val)

    def photo_seconds(self, members: list[Member]) -> float:
        return sum(self._backbone(each.name).pixel_seconds * each.pixels for each in members)

    def extraction_seconds(self, members: list[Member]) -> float:
        """For those whose features are still to come."""
        new = [member for member in members if member not in self.features]
        loading = sum(1.5 * self._backbone(member.name).loading_seconds + 0.5 for member in new)
        return loading + self.photos * self.photo_seconds(new)

    def head_seconds(self, members: list[Member]) -> float:
        """For one fit, by its count of multiplications and of passes over the features."""
        count = min(len(self._data.splits.train), MOST_FITTED)
        landmarks, width = min(count, kernel_ridge.MOST_LANDMARKS), self._width(members)
        flops = landmarks * width * (2 * self.photos - landmarks) + landmarks**3
        flops += (count > landmarks) * 2 * landmarks**2 * (count + landmarks)
        return 0.2 + flops * self._seconds_a_flop + 1e-8 * count * width

    def finishing_seconds(self, members: list[Member], folds: int) -> float:
        """For the ordinary run that makes their model, and its report."""
        backbones = [self._backbone(member.name) for member in members]
        landmarks = min(len(self._data.splits.train), kernel_ridge.MOST_LANDMARKS)
        size = sum(each.bytes for each in backbones) + 2 * landmarks * self._width(members)
        loading = 1.5 * sum(each.loading_seconds for each in backbones)
        heads = (1.3 + folds) * self.head_seconds(members)  # With the answers for its scores.
        return 3.3 + loading + heads + 1e-8 * size + 30 * self.photo_seconds(members)

    def _width(self, members: list[Member]) -> int:
        return sum(block.width for each in members for block in self._backbone(each.name).blocks)

    def _backbone(self, name: str) -> _Backbone:
        """As measured, or else guessed from the last one that was."""
        if name in self._backbones:
            return self._backbones[name]
        like, known = list(self._backbones.items())[-1]
        usual = USUAL_COSTS[DEFAULT_BACKBONE]
        ratio = USUAL_COSTS.get(name, usual) / USUAL_COSTS.get(like, usual)
        return _Backbone(
            known.pixel_seconds * ratio,
            known.loading_seconds * ratio**0.5,
            known.blocks,
            round(known.bytes * ratio),
            known.layers,
        )

    def _judged(self, member: Member) -> FeatureSet:
        """Never a test photo."""
        pool = FeatureSet.joined([self.features[member][side] for side in ("train", "val")])
        return pool[np.sort(np.random.default_rng(0).permutation(len(pool))[:_MOST_JUDGED])]

    def _load(self, member: Member) -> PlainClassifier:
        if not (self._loaded and self._loaded[0] == member):
            self._loaded = None
            arguments = self._data.model_arguments() | member._asdict()
            classifier = PlainClassifier("pretrained", **arguments, head="kernel")
            extractors_of(classifier.network)[0].load_weights(self._files.get(member.name))
            self._loaded = member, classifier.to(self._hardware.device).eval()
        return self._loaded[1]
