import numpy as np
import pytest
import torch

from cnnlab.data.features import FeatureSet, SideBySide
from cnnlab.data.split import deal_folds
from cnnlab.errors import UserError
from cnnlab.evaluation import kernel_ridge
from cnnlab.models.kernel_head import FeatureBlock, KernelHead


def rings(count, seed=0, flipped=0):
    """Two classes that no line parts, in columns of very different spread."""
    random = np.random.default_rng(seed)
    labels, angles = np.arange(count) % 2, random.uniform(0, 2 * np.pi, count)
    points = np.stack([np.cos(angles), np.sin(angles)], 1) * (1 + 2 * labels[:, None])
    points = (points + random.normal(0, 0.15, points.shape)) * [1, 5] + 100
    labels = labels ^ (random.random(count) < flipped)
    return feature_set(points, labels, np.arange(count))


def feature_set(points, labels, groups):
    rows = np.arange(len(points))
    return FeatureSet(SideBySide([(points.astype(np.float32), rows)]), rows, labels, groups)


def fitted(train, classes=2):
    head = KernelHead([FeatureBlock(train.load().shape[1], 1)], classes)
    return head, kernel_ridge.fit_kernel_head(head, train)


def accuracy(logits, features):
    return (logits.argmax(1).numpy() == features.labels).mean()


@pytest.mark.parametrize("landmarks, most", [(5000, 20_000), (60, 20_000), (60, 200)])
def test_it_learns_what_no_line_can_with_any_number_of_landmarks(landmarks, most, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MOST_LANDMARKS", landmarks)
    monkeypatch.setattr(kernel_ridge, "MOST_FITTED", most)
    train, new = rings(300), rings(200, seed=1)
    head, held_out = fitted(train)
    assert len(head.landmarks) == min(300, landmarks)
    assert accuracy(held_out, train) > 0.97
    assert accuracy(head(torch.from_numpy(new.load())), new) > 0.97


def test_answers_out_of_fold_are_those_of_a_fit_without_the_fold():
    train = rings(120, flipped=0.2)
    points, labels = torch.from_numpy(train.load()), torch.from_numpy(train.labels)
    kernel = torch.exp(-(torch.cdist(points.double(), points.double()) ** 2) / 20)
    targets, folds = torch.eye(2).double()[labels], deal_folds(train.labels, 5, 0, None)
    held_out = kernel_ridge._solve(kernel, targets, torch.full((120,), 0.1), folds).held_out
    own, rest = folds == 3, folds != 3
    weight = torch.linalg.solve(kernel[rest][:, rest] + 0.1 * torch.eye(rest.sum()), targets[rest])
    assert torch.allclose(held_out[own], kernel[own][:, rest] @ weight, atol=1e-5)


@pytest.mark.parametrize("landmarks", [5000, 150])
def test_copies_with_random_labels_score_at_chance(landmarks, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MOST_LANDMARKS", landmarks)
    random, groups = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    points = random.normal(size=(200, 300))[groups] + random.normal(0, 0.01, (600, 300))
    train = feature_set(points, random.integers(4, size=200)[groups], groups)
    assert accuracy(fitted(train, 4)[1], train) < 0.36


def test_a_rare_class_keeps_a_landmark(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MOST_LANDMARKS", 20)
    train = rings(400)
    train.labels[7] = 2
    assert 2 in fitted(train, 3)[0].landmark_labels


def test_identical_features_are_fitted_without_a_fault():
    train = feature_set(np.ones((20, 8)), np.arange(20) % 2, np.arange(20))
    head, held_out = fitted(train)
    assert held_out.isfinite().all() and head(torch.zeros(1, 8)).isfinite().all()


def test_features_that_are_no_numbers_are_named():
    with pytest.raises(UserError, match="not numbers"):
        fitted(feature_set(np.full((20, 8), np.nan), np.arange(20) % 2, np.arange(20)))


def test_an_empty_head_takes_the_size_of_the_weights_that_it_loads():
    head, fresh = fitted(rings(50))[0], KernelHead([FeatureBlock(2, 1)], 2)
    fresh.load_state_dict(head.state_dict())
    points = torch.from_numpy(rings(9, seed=2).load())
    assert torch.equal(fresh(points), head(points))
