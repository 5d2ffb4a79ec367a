import numpy as np
import pytest

from cnnlab.data.digits import Digits
from cnnlab.data.split import FREE, deal, deal_folds

TEST, VAL, TRAIN = range(3)


@pytest.mark.parametrize("steady", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_a_split_keeps_groups_whole_and_every_class_in_training(seed, steady):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 4, random.integers(5, 200))
    labels = random.choice(5, len(sizes), p=[0.5, 0.3, 0.15, 0.04, 0.01]).repeat(sizes)
    groups = np.arange(len(sizes)).repeat(sizes)
    parts = deal(labels, [0.2, 0.1], seed, groups, steady=steady)
    assert len(set(zip(groups, parts, strict=True))) == len(sizes)
    for label in set(labels):
        own = parts[labels == label]
        assert set(own) == set([TRAIN, TEST, VAL][: len(set(groups[labels == label]))])
        # A steady part may be a few groups off, as it must not chase its exact count.
        assert abs((own == TEST).sum() - 0.2 * len(own)) <= 3 + steady * (0.2 * len(own)) ** 0.5 / 2


def test_a_split_follows_its_seed():
    first, other, again = (deal(np.arange(100) % 2, [0.2], seed) for seed in (0, 1, 0))
    assert list(first) == list(again) != list(other)


def test_the_digits_keep_their_split():
    assert Digits().splits.fingerprint() == "974a25241ffa326d"


def test_subjects_that_show_every_class_fill_the_shares_once():
    labels, subjects = np.arange(600) % 10, np.arange(600) // 30
    parts = deal(labels, [0.2, 0.1], 0, subjects)
    assert np.bincount(parts).tolist() == [120, 60, 420]


@pytest.mark.parametrize("each", [10, 30, 200])
def test_a_tenth_more_images_move_few_of_the_old(each):
    moved = []
    for seed in range(20):
        labels = np.arange(11 * each) % 10
        groups = np.random.default_rng(seed).integers(2**62, size=len(labels))
        old = deal(labels[: 10 * each], [0.2, 0.1], 0, groups[: 10 * each], steady=True)
        moved.append(np.mean(deal(labels, [0.2, 0.1], 0, groups, steady=True)[: 10 * each] != old))
    assert np.mean(moved) < 0.04


def test_placed_images_stay_and_their_groups_follow_them():
    groups, placed = np.arange(40) // 2, np.full(40, FREE)
    placed[[0, 2, 3, 4]] = [TEST, TEST, TRAIN, VAL]
    parts = deal(np.zeros(40, int), [0.2, 0.1], 0, groups, placed)
    assert parts[:6].tolist() == [TEST, TEST, TEST, TRAIN, VAL, VAL]


def test_folds_are_even_in_each_class_and_keep_groups_whole():
    labels, groups = np.arange(300) // 100, np.arange(300) // 2
    folds = deal_folds(labels, 5, 0, groups)
    assert set(np.bincount(5 * labels + folds)) == {20} and (folds[::2] == folds[1::2]).all()
