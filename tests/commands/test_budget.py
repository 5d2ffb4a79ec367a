"""No test here depends on the machine's speed: each budget is ample, or only its record counts."""

import os
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import yaml
from lightning.pytorch.callbacks import LambdaCallback
from making import cli, metrics, photo_folder, rows, same_weights, shell, start, wait_for, weights
from PIL import Image
from safetensors.torch import save_file

import cnnlab
from cnnlab.config.duration import seconds_in
from cnnlab.config.model import DEFAULT_BACKBONE
from cnnlab.training.budget.ladder import Member, climb
from cnnlab.training.callbacks import stop


def stored(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def repeats(run):
    cli("train", f"config={run}/config.yaml", "report=false", "run_dir=again")
    return same_weights(weights(run, "best"), weights("again", "best"))


@pytest.fixture(scope="module")
def committee(tmp_path_factory, photos):
    """A budget's run on two backbones, with the first of them also fine-tuned."""
    folder, names = tmp_path_factory.mktemp("committee"), ["test_resnet", "test_vit"]
    files = [folder / f"{name}.pt" for name in names]
    for name, file in zip(names, files, strict=True):
        torch.manual_seed(0)
        torch.save(timm.create_model(name).state_dict(), file)
    model = {"name": names, "weights": files, "size": [96, 64]}
    found = cnnlab.train(
        {"data.path": photos}, data="photos", model=model, budget="1h", run_dir=folder / "found"
    )
    config = stored(found.folder) | {"folds": False}
    config["partner"] = {"weights": [0.5, 0.5], "settings": {"epochs": 2}}
    for key in ("name", "weights", "size", "views"):
        config["model"][key].insert(0, config["model"][key][0] if key != "views" else 1)
    (folder / "blend.yaml").write_text(yaml.safe_dump(config))
    return found.folder, cnnlab.train(config=folder / "blend.yaml", run_dir=folder / "blend").folder


@pytest.mark.parametrize(
    "typed, seconds", [("30s", 30), ("5m", 300), ("2H", 7200), ("1h30m", 5400), ("1.5 min", 90)]
)
def test_times_are_read_as_people_type_them(typed, seconds):
    assert seconds_in(typed) == seconds


@pytest.mark.parametrize("typed", ["5", "0s", "-1m", "soon", "5ms", "true", "9999h"])
def test_a_time_that_is_unclear_is_refused(typed):
    assert "as in 30s, 5m or 2h" in cli("train", f"budget={typed}", status=1)


def test_a_step_that_does_not_fit_leaves_room_for_a_later_one():
    steps = [Member("a", 10), Member("b", 10), Member("b", 20), Member("c", 50), Member("d", 10)]
    plan = climb([], steps, lambda members: sum(each.pixels for each in members) <= 600)
    assert plan == [Member("a", 10), Member("b", 20), Member("d", 10)]


def test_the_winner_is_an_ordinary_run_that_repeats_without_a_clock(committee):
    run = committee[0]
    found, page = metrics(run), (run / "report.html").read_text()
    assert stored(run)["budget"] is None and stored(run)["model"]["views"] == [2, 2]
    assert len(found["budget"]["tried"]) >= 2 and "ms a photo" in page
    assert all(row["what"] in page for row in found["budget"]["tried"])
    assert repeats(run) and not (run / ".cnnlab/draft").exists()
    assert len(list(run.glob("events.*"))) == len(list(Path("again").glob("events.*")))


@pytest.mark.parametrize("which", [0, 1])
def test_a_committee_evaluates_predicts_exports_and_fine_tunes(committee, photos, which):
    run = committee[which]
    assert cnnlab.evaluate(run, report=False).metrics["test"]["loss"] == pytest.approx(
        metrics(run)["test"]["loss"], abs=0.01
    )
    cli("export", f"checkpoint={run}", "output=model.onnx")
    image = Image.open(photos / "red/0.jpg").resize((96, 96), Image.Resampling.BILINEAR)
    (exported,) = onnxruntime.InferenceSession("model.onnx").run(
        ["probabilities"], {"images": np.array([image])}
    )
    (answer,) = cnnlab.load(run, precision=32).predict(image)
    assert answer.predicted == "red" and answer.confidence == pytest.approx(
        exported.max(), abs=1e-4
    )

    photo_folder("new", {"red": 10}, seed=5)
    for number in range(10):
        Path("new/grey").mkdir(exist_ok=True)
        noise = np.random.default_rng(number).integers(0, 255, (9, 9), np.uint8)
        Image.fromarray(noise).resize((48, 40)).save(f"new/grey/{number}.png")
    tuned = cnnlab.train("data.path=new", finetune=run, report=False).metrics
    assert tuned["classes"] == ["blue", "green", "grey", "red"] and tuned["test"]["accuracy"] == 1
    assert tuned["source_test"]["accuracy"] >= tuned["before"]["source_test"]["accuracy"]


def test_a_partner_has_learnt_and_the_frozen_copy_has_not(committee):
    found, blend = (weights(run, "best") for run in committee)
    key = "network.backbone.{}.backbone.conv1.0.weight".format
    assert torch.equal(blend[key(1)], found[key(0)]) and not torch.equal(
        blend[key(0)], found[key(0)]
    )
    assert blend["network.head.weight"][:, 0].any()


def test_a_blend_can_be_made_final(committee):
    run = cnnlab.train(config=committee[1] / "config.yaml", final=True, report=False)
    assert run.metrics["counts"]["train"] == 90 and run.metrics["cv"]["accuracy"] > 0.9


def test_time_that_is_left_goes_into_fine_tuning(backbone):
    photo_folder("set", {"red": 60, "green": 60})
    words = ["data=photos", "data.path=set", "data.val_fraction=0.5", "folds=false", *backbone]
    cli("train", *words, "budget=20m", "report=false", "run_dir=run")
    assert "fine-tuned for 30 epochs" in metrics("run")["budget"]["tried"][-1]["what"]
    assert repeats("run")


def test_ctrl_c_leaves_a_finished_model_and_only_weights_on_disk_are_used(photos):
    cache = Path("hub", f"models--timm--{DEFAULT_BACKBONE}")
    (cache / "snapshots/0").mkdir(parents=True)
    (cache / "refs").mkdir()
    (cache / "refs/main").write_text("0")
    state = timm.create_model(DEFAULT_BACKBONE).state_dict()
    save_file(
        {k: v.contiguous() for k, v in state.items()}, cache / "snapshots/0/model.safetensors"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "hub"}
    process = start(
        "train", "data=photos", f"data.path={photos}", "budget=1h", "run_dir=run", env=offline
    )
    wait_for(Path("run/status.json").exists, process)
    process.send_signal(signal.SIGINT)
    printed = process.communicate()[0]
    assert process.returncode == 130 and "The best model that it had finished is in" in printed
    assert metrics("run")["budget"]["winner"] == [f"{DEFAULT_BACKBONE} at 192 (apache-2.0)"]
    assert len(rows("run/predictions.csv")) == metrics("run")["counts"]["test"]
    assert stored("run")["report"] and "not yet spent" in Path("run/status.json").read_text()
    cli("report", "run")


def test_with_no_weights_to_be_had_it_trains_from_scratch(photos):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    words = ["data=photos", f"data.path={photos}", "budget=10s", "report=false", "run_dir=run"]
    assert "trains from scratch" in shell("train", *words, env=offline)
    assert stored("run")["model"]["network"] == "speednet" and metrics("run")["history"]


def test_a_named_models_schedule_is_fitted_and_repeats_without_a_clock():
    printed = cli("train", "model=mnist_cnn", "budget=3s", "report=false", "run_dir=run")
    assert metrics("run")["budget"]["notes"][0] in printed
    assert stored("run")["budget"] is None and repeats("run")


def test_a_slow_spell_ends_the_schedule_at_a_step_that_the_config_repeats(monkeypatch):
    class Clock:
        now = 0

        def perf_counter(self):
            return self.now

    def pass_time(trainer, *_):
        clock.now = 1e12 * (trainer.global_step >= 15)

    monkeypatch.setattr(stop, "time", clock := Clock())
    slowing = LambdaCallback(on_train_batch_end=pass_time)
    cnnlab.train(model="mnist_cnn", budget="60s", report=False, run_dir="run", callbacks=slowing)
    assert stored("run")["stop_step"] == 16 and metrics("run")["history"][-1]["val_loss"]
    assert repeats("run")
    cli("train", "config=run/config.yaml", "epochs=3", "run_dir=longer")
    assert len(metrics("longer")["history"]) == 3
