import numpy as np
import pytest
import torch

from cnnlab.config.schema import TrainConfig
from cnnlab.evaluation.held_out import HeldOut
from cnnlab.evaluation.thresholds import choose_thresholds, outcome, to_store
from cnnlab.evaluation.wrong_labels import estimate_wrong_labels
from cnnlab.tasks.classes import NO_ANSWER
from cnnlab.tasks.naming import CLASSES as TASK

CLASSES = ["good", "crack", "dent", "dusty"]


def answers(count, seed, skill=2.5):
    """Those of a calibrated model, whose true class stands out from the noise by `skill`."""
    random = np.random.default_rng(seed)
    labels = random.choice(4, count, p=[0.55, 0.15, 0.1, 0.2])
    logits = skill * (random.normal(size=(count, 4)) + skill * np.eye(4)[labels])
    return HeldOut(
        TASK, labels, np.arange(count), torch.tensor(logits).float().log_softmax(1), "own"
    )


@pytest.mark.parametrize(
    "goal",
    [
        {"positive": ["Crack", "dent"], "min_recall": 0.95},
        {"positive": "dent", "min_recall": 0.8},
        {"positive": ["crack", "dent"], "min_precision": 0.95},
        {"min_precision": 0.97},
    ],
)
def test_a_threshold_meets_its_goal_on_new_images_and_wastes_little(goal):
    new, reached = answers(20_000, 99), []
    for seed in range(30):
        chosen = choose_thresholds(TrainConfig(**goal), answers(1000, seed), CLASSES)[0]
        assert chosen["held_out"][chosen["goal"]] >= chosen["target"]
        reached.append(outcome(chosen, new.log_probs, new.targets, CLASSES)[chosen["goal"]])
    assert -0.005 < np.mean(reached) - chosen["target"] < 0.02


def test_answers_follow_the_stored_threshold_as_it_was_measured():
    held_out = answers(500, 0)
    probabilities = held_out.log_probs.exp().numpy()
    config = TrainConfig(positive=["crack", "dent"], min_recall=0.99)
    recall, precision, _ = choose_thresholds(config, held_out, CLASSES)
    stored = TASK.holding(to_store([recall, precision]), CLASSES)[1]
    flagged = np.isin(TASK.decide(probabilities, CLASSES, stored), [1, 2])
    assert (
        flagged.sum()
        == recall["held_out"]["passed"]
        > np.isin(probabilities.argmax(1), [1, 2]).sum()
    )
    assert not to_store([precision])
    answered = TASK.decide(probabilities, CLASSES, precision) != NO_ANSWER
    assert answered.sum() == precision["held_out"]["passed"] < 500


def test_few_images_promise_no_high_precision():
    at_95, at_99 = choose_thresholds(TrainConfig(), answers(40, 0, skill=9), CLASSES)
    assert at_95["value"] == 0 and at_99["value"] is None


@pytest.mark.parametrize("share", [0, 0.05, 0.25])
@pytest.mark.parametrize("offsets", [[1], [1, 2, 3]])
def test_wrong_labels_are_told_from_the_judges_own_mistakes(share, offsets):
    judge, random = answers(3000, 0), np.random.default_rng(1)
    is_wrong = np.arange(3000) < share * 3000
    labels = np.where(is_wrong, (judge.targets + random.choice(offsets, 3000)) % 4, judge.targets)
    scores, leads = (x.numpy() for x in TASK.doubts(judge.log_probs, torch.tensor(labels)))
    found = estimate_wrong_labels(scores, leads, judge.groups)
    assert judge.hits.mean() < 0.92
    assert (found.share if found else 0) == pytest.approx(share, rel=0.2, abs=0.003)
    if share:
        assert (scores >= found.review_score)[is_wrong].mean() > 0.85
