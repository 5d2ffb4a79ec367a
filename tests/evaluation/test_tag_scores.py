import numpy as np
import pytest
import torch
from sklearn import metrics as oracle

from cnnlab.evaluation.wrong_labels import estimate_wrong_labels
from cnnlab.tasks.naming import TAGS


def answers(count, seed=0):
    """Logits that are too bold and too high, for four tags of which the last is rare."""
    random = np.random.default_rng(seed)
    true = random.normal(size=(count, 4)) * 2.5 + [0, -1, -3, -9]
    tags = random.random((count, 4)) < 1 / (1 + np.exp(-true))
    return TAGS.log_probs(torch.tensor(1.5 * true + 2).float()), tags


def test_the_scores_equal_scikit_learns_and_a_rare_tag_stays_out_of_the_means():
    task, log_probs = TAGS.fitted(*answers(500))
    tags, shares = answers(500)[1], log_probs.double().exp().numpy()
    said, ours = task.answers(log_probs), task.score(log_probs, tags, list("abcd"))
    common = tags[:, :3], shares[:, :3]
    assert 0 < ours.per_class["d"]["support"] < 5 and ours.per_class["d"]["f1"] is None
    assert ours.mean_average_precision == pytest.approx(oracle.average_precision_score(*common))
    assert ours.auroc == pytest.approx(oracle.roc_auc_score(*common))
    assert ours.accuracy == oracle.accuracy_score(tags, said)
    assert ours.loss == pytest.approx(oracle.log_loss(tags.ravel(), shares.ravel()), rel=1e-4)
    for mean, some in (("micro", 4), ("macro", 3), ("weighted", 3)):
        theirs = oracle.precision_recall_fscore_support(
            tags[:, :some], said[:, :some], average=mean
        )
        assert list(getattr(ours, mean).values()) == pytest.approx(theirs[:3])
    matrices = oracle.multilabel_confusion_matrix(tags, said).tolist()
    assert [each["matrix"] for each in ours.per_class.values()] == matrices
    assert ours.together[0]["labelled"] == (tags[:, 0] & tags[:, 1]).sum()


def test_calibration_and_thresholds_hold_on_new_images():
    task, (log_probs, tags) = TAGS.fitted(*answers(1000))[0], answers(20_000, 1)
    plain = TAGS.score(log_probs, tags, list("abcd"))
    fitted = task.score(task.log_probs(TAGS.logits(log_probs)), tags, list("abcd"))
    assert fitted.calibration_error < 0.01 < 0.08 < plain.calibration_error
    precision, recall, _ = oracle.precision_recall_curve(tags[:, 2], log_probs[:, 2])
    best = np.nanmax(2 * precision * recall / (precision + recall + 1e-12))
    assert fitted.per_class["c"]["f1"] > best - 0.01


def test_the_interval_of_the_mean_average_precision_covers_it():
    def scores(count, seed):
        log_probs, tags = answers(count, seed)
        return TAGS.score(log_probs[:, :3], tags[:, :3], list("abc"))

    true = scores(50_000, 99).mean_average_precision
    intervals = [scores(200, seed).mean_average_precision_interval for seed in range(40)]
    assert sum(low <= true <= high for low, high in intervals) >= 36


@pytest.mark.parametrize("flipped", [0, 0.2])
def test_among_many_tags_the_models_own_mistakes_are_not_called_wrong_labels(flipped):
    random = np.random.default_rng(0)
    logits = random.normal(size=(3000, 40)) * 3 - 5
    tags = random.random(logits.shape) < 1 / (1 + np.exp(-logits))
    wrong = np.arange(round(flipped * 3000))
    tags[wrong, random.integers(40, size=len(wrong))] ^= True
    task, log_probs = TAGS.fitted(TAGS.log_probs(torch.tensor(logits)), tags)
    doubts = (each.numpy() for each in task.doubts(task.logits(log_probs), torch.tensor(tags)))
    found = estimate_wrong_labels(*doubts, np.arange(3000))
    assert (found.share if found else 0) == pytest.approx(flipped, rel=0.33, abs=0.01)


def test_a_tag_that_is_not_learnt_is_not_given_and_images_without_tags_can_be_scored():
    log_probs, tags = answers(2000)
    tags[:, 3] = np.random.default_rng(1).random(2000) < 0.02
    task, log_probs = TAGS.fitted(log_probs, tags)
    assert not task.answers(log_probs)[:, 3].any()
    bare = ~tags.any(1)
    scores = task.score(log_probs[bare], tags[bare], list("abcd"))
    assert scores.headline.name == "accuracy" and scores.accuracy > 0.5
