"""`lr=auto`."""

import math
from pathlib import Path

import pytest
import torch
import yaml
from making import cli, idx_files, metrics, same_weights, weights

from cnnlab.models.classifier import Classifier
from cnnlab.training.lr_curve import LrCurve

BRIEF = ["model=mnist_cnn", "epochs=2", "batch_size=32", "+trainer.limit_train_batches=10"]
QUIET = ["report=false", "logger=none"]
OWN_CODE = """
from pathlib import Path

import torch
from lightning.pytorch import Callback

rates, fits = [], []

class Recording(torch.optim.Adam):
    def __init__(self, params, lr=1e-3):
        super().__init__(params, lr)
        rates.append([group["lr"] for group in self.param_groups])

class Counting(Callback):
    def on_fit_start(self, *_):
        fits.append(1)

class Telling(Callback):
    def on_train_start(self, trainer, classifier):
        Path(f"lr_of_rank_{trainer.global_rank}").write_text(str(classifier.lr))

def not_a_number(logits, labels):
    return logits.sum(1) * float("nan")

def broken_loss():
    return not_a_number
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_lr_code.py").write_text(OWN_CODE)
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("own_lr_code")
    module.rates.clear()
    module.fits.clear()
    return module


def search_that_leaves_no_trace(*words):
    printed = cli("train", *words, *QUIET, "lr=auto", "run_dir=auto")
    search = metrics("auto")["lr_search"]
    cli("train", *words, *QUIET, f"lr={search['lr']}", "run_dir=typed")
    assert same_weights(weights("auto"), weights("typed"))
    assert printed.count(f"lr={search['lr']:g}") == 1
    written = [{f.relative_to(run) for f in Path(run).rglob("*")} for run in ("auto", "typed")]
    assert written[0] == written[1]
    return search


def test_the_curve_is_reported_and_a_resumed_run_keeps_the_rate(monkeypatch):
    words = ["loss=focal", "logger=csv", "callbacks=early_stopping", "lr=auto"]
    printed = cli("train", *BRIEF, *words, "run_dir=run")
    search = metrics("run")["lr_search"]
    assert f"lr=auto chose lr={search['lr']:g} from {len(search['rates'])} short" in printed
    assert "Warning" not in printed and "validation_step" not in printed
    assert search["rates"][0] < search["lr"] < search["rates"][-1]
    assert search["lr"] == float(f"{search['lr']:.2g}") and search["run_steps"] == 20
    assert Path("run/figures/lr_search.png").exists()
    assert "<h2>Learning rate</h2>" in Path("run/report.html").read_text()
    assert yaml.safe_load(Path("run/config.yaml").read_text())["lr"] == "auto"

    monkeypatch.delattr(LrCurve, "trace")
    assert "lr=auto keeps" in cli("train", "resume=run", "epochs=3", "report=false")
    assert metrics("run")["lr_search"] == search
    assert Classifier.load_from_checkpoint("run").lr == search["lr"]


def test_a_thawing_run_with_no_validation_set():
    words = ["freeze=1", "thaw_epoch=1", "data.val_fraction=0", "ema=0.9", "augment=mix"]
    assert search_that_leaves_no_trace(*BRIEF, *words)["scored_on"] == "train"


@pytest.mark.parametrize("more", [[], ["thaw_epoch=1"]], ids=["features", "thawed"])
def test_a_backbone(photos, backbone, more):
    search_that_leaves_no_trace(
        "data=photos", f"data.path={photos}", *backbone, "epochs=2", "model.head=linear", *more
    )


def test_two_ranks_train_at_the_one_rate(own):
    ranks = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2"]
    words = ["model=mnist_cnn", "epochs=2", "+trainer.limit_train_batches=3", "lr=auto"]
    telling = "+callbacks.telling._target_=own_lr_code.Telling"
    cli("train", *words, *QUIET, *ranks, telling, "freeze=1", "thaw_epoch=1", "run_dir=run")
    rates = [float(Path(f"lr_of_rank_{rank}").read_text()) for rank in (0, 1)]
    assert rates == 2 * [metrics("run")["lr_search"]["lr"]]


def test_groups_keep_their_ratios_and_callbacks_see_only_the_run(own):
    words = [
        "+optimizer._target_=own_lr_code.Recording",
        "+scheduler._target_=torch.optim.lr_scheduler.StepLR",
        "+scheduler.step_size=1",
        "+callbacks.counting._target_=own_lr_code.Counting",
    ]
    cli("train", *BRIEF, *QUIET, *words, "recipe.layer_decay=0.5", "lr=auto", "run_dir=run")
    search = metrics("run")["lr_search"]
    peaks = [max(rates) for rates in own.rates]
    assert sorted(peaks[:-1]) == search["rates"] and peaks[-1] == search["lr"]
    ratios = torch.tensor(own.rates) / torch.tensor(peaks)[:, None]
    assert ratios.min() < 0.5 and torch.allclose(ratios, ratios[0])
    assert len(own.fits) == 1


def test_the_test_set_has_no_say():
    for seed in (0, 1):
        idx_files(f"data{seed}", seed=seed)
    for file in Path("data0").glob("train*"):
        Path("data1", file.name).write_bytes(file.read_bytes())
    for name in ("data0", "data1"):
        words = ["data=mnist", f"data.path={name}", "epochs=1", f"run_dir={name}_run"]
        cli("train", *words, *QUIET, "lr=auto")
    first, second = metrics("data0_run"), metrics("data1_run")
    assert first["lr_search"] == second["lr_search"] and first["test"] != second["test"]


def test_it_says_when_it_cannot_choose(own):
    words = ["train", "model=mnist_cnn", "lr=auto", "+trainer.max_steps=2"]
    assert "diverged at every rate" in cli(
        *words, "loss._target_=own_lr_code.broken_loss", status=1
    )
    cycle = ["+scheduler._target_=torch.optim.lr_scheduler.OneCycleLR", "+scheduler.max_lr=0.1"]
    assert "nothing to choose" in cli(*words, *cycle, status=1)


@pytest.mark.parametrize("best", [2e-5, 7e-4, 0.004, 0.06])
def test_a_valley_is_found_from_afar(best):
    def loss_at(lr):
        return math.inf if lr > 10 * best else min(2.3, 0.5 + 0.2 * math.log(lr / best) ** 2)

    assert LrCurve.trace(loss_at, 1e-3, chance=2.3).best_rate() == pytest.approx(best)


def test_a_model_that_only_gets_worse_is_given_a_harmless_rate():
    curve = LrCurve.trace(lambda lr: 0.2 + 100 * lr, 1e-3, chance=2.3)
    assert curve.best_rate() < 1e-4 and len(curve.losses) < 9
