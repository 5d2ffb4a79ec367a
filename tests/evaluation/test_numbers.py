from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics as oracle

from cnnlab.data.features import FeatureSet, SideBySide
from cnnlab.evaluation.corruptions import by_corruption, corruption_mean
from cnnlab.evaluation.gradcam import GradCam
from cnnlab.evaluation.probe import fit_probe
from cnnlab.evaluation.verdicts import verdicts
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import FALSE_ALARMS
from cnnlab.tasks.naming import CLASSES
from cnnlab.tasks.scores import wilson_interval


@pytest.mark.parametrize("count", [2, 3, 7])
def test_scores_equal_scikit_learns_on_unbalanced_data_with_an_absent_class(count):
    random = np.random.default_rng(count)
    labels = random.choice(count, 300, p=random.dirichlet(np.ones(count)))
    logits = torch.tensor(random.normal(size=(300, count + 1)) + np.eye(count + 1)[labels])
    predicted, names = logits.argmax(1), [str(n) for n in range(count + 1)]
    ours = CLASSES.score(logits.log_softmax(1), labels, names)
    assert ours.accuracy == pytest.approx(oracle.accuracy_score(labels, predicted))
    assert ours.loss == pytest.approx(
        oracle.log_loss(labels, logits.softmax(1), labels=range(count + 1))
    )
    assert ours.confusion_matrix == oracle.confusion_matrix(labels, predicted).tolist()
    present = sorted(set(labels))
    for average in ("macro", "weighted", None):
        theirs = oracle.precision_recall_fscore_support(
            labels, predicted, labels=present, average=average, zero_division=0
        )
        for measure, expected in zip(("precision", "recall", "f1"), theirs, strict=False):
            actual = (
                getattr(ours, average)[measure]
                if average
                else [ours.per_class[str(n)][measure] for n in present]
            )
            assert actual == pytest.approx(expected)
    assert ours.per_class[names[-1]]["f1"] is None


@pytest.mark.parametrize("hits", [0, 130, 200])
def test_the_interval_equals_scipys(hits):
    expected = stats.binomtest(hits, 200).proportion_ci(method="wilson")
    assert wilson_interval(hits / 200, 200) == pytest.approx(list(expected), abs=1e-4)


def test_identity_stays_out_of_the_corruption_mean():
    found = by_corruption(np.array([1, 0, 1, 1]), np.array(["fog", "fog", "identity", "identity"]))
    assert found == {"fog": 0.5, "identity": 1} and corruption_mean(found) == 0.5


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    true = torch.randn(20_000, 5) * 2
    labels = torch.distributions.Categorical(logits=true).sample()
    assert CLASSES.fit_temperature(3 * true, labels) == pytest.approx(3, rel=0.03)
    errors = [
        CLASSES.score((k * true).log_softmax(1), labels.numpy(), list("abcde")).calibration_error
        for k in (1, 3)
    ]
    assert errors[0] < 0.015 and errors[1] > 0.15


def test_a_few_right_answers_do_not_make_it_certain():
    logits = torch.eye(3).repeat(3, 1)
    assert (logits / CLASSES.fit_temperature(logits, logits.argmax(1))).softmax(1).max() < 0.95


def test_flipped_labels_rank_first_even_where_a_twin_repeats_them():
    random = np.random.default_rng(0)
    truth = np.arange(300) % 3
    features = np.tile(
        random.normal(size=(300, 400)) + 0.5 * random.normal(size=(3, 400))[truth], (2, 1)
    )
    labels = np.tile(np.where(np.arange(300) < 15, (truth + 1) % 3, truth), 2)
    everyone, features = np.arange(600), features.astype(np.float32)
    images = FeatureSet(SideBySide([(features, everyone)]), everyone, labels, everyone)
    probe = fit_probe(images, everyone % 5, 3)
    suggested, scores, _ = CLASSES.dispute(
        probe.held_out_logits(torch.tensor(features), everyone), torch.tensor(labels)
    )
    top = scores.argsort(descending=True)[:30].numpy()
    assert set(top % 300) == set(range(15)) and suggested[top].tolist() == truth[top % 300].tolist()


def test_grad_cam_points_at_the_evidence():
    conv, head = torch.nn.Conv2d(1, 4, 1, bias=False), torch.nn.Linear(4, 2)
    conv.weight.data.fill_(1)
    head.weight.data = torch.tensor([[1.0] * 4, [-1.0] * 4])
    images = torch.zeros(1, 1, 8, 8)
    images[0, 0, 1, 6] = 1
    network = torch.nn.Sequential(conv, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), head)
    assert torch.equal(GradCam(network)(images, torch.tensor([0])), images[:, 0])


def test_verdicts_follow_the_classes(digits_run):
    labels = torch.arange(40) % 2
    answers = torch.eye(2)[labels * (torch.arange(40) < 20)].log_softmax(1)
    test, run = CLASSES.score(answers, labels, ["a", "b"]), RunFolder(digits_run).read_metrics()
    text = " ".join(verdicts(replace(run, test=test)))
    assert "too little test data" in text and "b (50%)" in text


@pytest.mark.parametrize("count", [2, 5])
def test_auroc_and_recall_at_false_alarms_equal_scikit_learns(count):
    torch.manual_seed(0)
    labels = torch.randint(count, (600,))
    logits = (torch.randn(600, count + 1) + torch.eye(count + 1)[labels]).round(decimals=1)
    found = CLASSES.score(logits.log_softmax(1), labels, list("abcdef"[: count + 1]))
    *scored, absent = found.per_class.values()
    areas = []
    for n, own in enumerate(scored):
        scores = logits.log_softmax(1)[:, n]
        areas.append(oracle.roc_auc_score(labels == n, scores))
        alarms, recalls, _ = oracle.roc_curve(labels == n, scores, drop_intermediate=False)
        expected = [recalls[alarms <= most].max() for most in FALSE_ALARMS]
        assert own["roc"] == pytest.approx(expected, abs=1e-4)
    assert [own["auroc"] for own in scored] == pytest.approx(areas, abs=1e-6)
    assert found.auroc == pytest.approx(np.mean(areas), abs=1e-6) and absent["auroc"] is None
