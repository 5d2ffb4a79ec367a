import numpy as np
import pytest
import torch

from cnnlab.data.augment import Augment
from cnnlab.data.batches import EpochPlan, EvalBatches, Source, TrainBatches
from cnnlab.data.images import ImageSet
from cnnlab.devices.hardware import Placement


def source(count, rank=0, ranks=1):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 1), np.uint8)
    images = ImageSet.numbered(pixels, np.arange(count) % 2, "x")
    return Source(images, Placement(torch.device("cpu"), rank, ranks))


def epoch(count, size, rank=0, ranks=1, number=0, **augment):
    plan = EpochPlan(source(count, rank, ranks), np.arange(count), number, 5)
    batches = TrainBatches(lambda: plan, size, Augment(**augment), np.ones(2), seed=0)
    assert len(batches) == len(list(batches))
    return list(batches)


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
@pytest.mark.parametrize(("count", "size"), [(1, 4), (2, 1), (5, 4), (17, 16), (33, 8), (100, 7)])
def test_every_image_counts_once_for_any_size_and_number_of_ranks(count, size, ranks):
    training = [epoch(count, size, rank, ranks) for rank in range(ranks)]
    scoring = [
        list(EvalBatches(lambda r=rank: source(count, r, ranks), size)) for rank in range(ranks)
    ]
    for by_rank in (training, scoring):
        counted = [
            n for batches in by_rank for b in batches for n in b.positions[b.weights > 0].tolist()
        ]
        assert sorted(counted) == list(range(count))
        assert len(set(map(len, by_rank))) == 1
    for step in zip(*training, strict=True):
        assert min(len(batch.labels) for batch in step) >= 2
        assert sum(batch.weights.sum() for batch in step) / ranks == pytest.approx(1)


def test_an_epoch_depends_on_its_number_and_on_nothing_before_it():
    first, other, again = (epoch(20, 20, number=n, noise=0.1)[0] for n in (3, 4, 3))
    assert torch.equal(first.inputs, again.inputs) and not torch.equal(
        first.positions, other.positions
    )


def test_each_image_is_mirrored_in_every_second_epoch():
    first, second = (
        b.inputs[b.positions.argsort()] for n in (0, 1) for b in epoch(20, 20, number=n, flip=True)
    )
    assert torch.equal(first, second.flip(3))
