"""What users do after a first run must not lose their work or tell them something false."""

import json
import shutil
from pathlib import Path

import pytest
from making import cli, metrics, photo_folder, picture, rows, same_weights, save, snapshot, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

DIGITS = ["model=mnist_cnn", "epochs=1", "report=false"]
PHOTOS = ["data=photos", "data.path=pets", "data.size=16", *DIGITS]


@pytest.fixture
def run():
    photo_folder("pets", {"cat": 10, "dog": 10, "owl": 10})
    cli("train", *PHOTOS, "run_dir=run")
    return Path("run")


def results(run):
    return {
        f: content for f, content in snapshot(run).items() if f.suffix in (".ckpt", ".csv", ".json")
    }


def test_report_changes_no_result_whatever_became_of_the_data(run):
    (run / "checkpoints/last.ckpt").unlink()
    shutil.rmtree("pets/owl")
    for name in ("predictions.csv", "suspect_labels.csv"):
        (run / name).write_text("my;notes\n1;2;3\n")
    before = results(run)
    cli("report", run)
    assert results(run) == before and "have since been changed" in (run / "report.html").read_text()
    assert (
        "finetune=" in cli("train", "resume=run", "epochs=2", status=1) and results(run) == before
    )


def test_report_copes_with_added_photos_and_a_moved_folder(run):
    save(picture(99), "pets/cat/new.jpg")
    Path("pets").rename("moved")
    cli("report", run, "data.path=moved")
    page = (run / "report.html").read_text()
    assert "Confusion matrix" in page and "have since been changed" not in page


def test_a_run_that_a_callback_stopped_trains_on_only_when_asked():
    stopper = "lightning.pytorch.callbacks.EarlyStopping"
    callbacks = (
        f"++trainer.callbacks=[{{_target_:{stopper},monitor:val_loss,stopping_threshold:5}}]"
    )
    cli("train", *DIGITS, "epochs=3", callbacks, "run_dir=run")
    before = weights("run", "best")
    cli("report", "run", f"trust=[{stopper}]")
    cli("train", "resume=run", "robustness=true", f"trust=[{stopper}]")
    assert same_weights(before, weights("run", "best")) and len(metrics("run")["history"]) == 1


def test_resuming_keeps_edited_sheets_and_replaces_its_own(run):
    edited = {}
    for name in ("split.csv", "predictions.csv"):
        edited[name] = (run / name).read_text().replace(",cat,", ",lion,")
        (run / name).write_text(edited[name])
    assert "predictions.kept1.csv" in cli("train", "resume=run", "epochs=2")
    assert (run / "split.csv").read_text() == edited["split.csv"]
    assert [file.read_text() for file in run.glob("*.kept*")] == [edited["predictions.csv"]]
    assert "lion" not in (run / "predictions.csv").read_text()


def test_a_page_that_was_drawn_follows_the_weights(run):
    cli("report", run)
    cli("train", "resume=run", "epochs=6")
    assert "6 epochs" in (run / "report.html").read_text()
    assert EventAccumulator("run").Reload().Tags()["images"]


def test_robustness_added_later_is_kept_and_drawn(run):
    cli("train", "resume=run", "robustness=true")
    cli("report", run)
    assert metrics(run)["robustness"] and (run / "figures/robustness.png").exists()


def test_a_new_place_of_the_data_is_remembered(run):
    Path("pets").rename("moved")
    cli("train", "resume=run", "data.path=moved")
    cli("report", run)
    cli("evaluate", "checkpoint=run", "report=false", "run_dir=out")
    assert rows("out/predictions.csv") == rows("run/predictions.csv")


@pytest.mark.parametrize("words", ["lr=1e30 batch_size=2000", "lr=1000 batch_size=512"])
def test_weights_ruined_by_the_last_step_are_no_result(words):
    cli(
        "train", *DIGITS, "recipe=sgd", "data.val_fraction=0", *words.split(), "run_dir=n", status=1
    )
    assert json.loads(Path("n/status.json").read_text())["state"] == "diverged"
    assert not Path("n/metrics.json").exists()


def test_a_folder_with_another_runs_curves_is_refused(digits_run):
    Path("tb").mkdir()
    shutil.copy(next(digits_run.glob("events.*")), "tb")
    before = snapshot("tb")
    assert "curves" in cli("train", *DIGITS, "run_dir=tb", status=1) and snapshot("tb") == before


def test_thawed_layers_count_as_trained(digits_run):
    words = ["freeze=[conv1,conv2]", "thaw_epoch=1", "epochs=2", "recipe.keep=last", "report=false"]
    cli("train", f"finetune={digits_run}", *words, "run_dir=run")
    found = metrics("run")
    assert found["parameters"]["trainable"] == found["parameters"]["total"]
    assert found["layers"][0]["state"] == "frozen until epoch 1"


def test_the_closing_lines_admit_unscored_classes_and_no_calibration():
    photo_folder("pets", {"cat": 2, "dog": 2, "owl": 1})
    closing = cli("train", *PHOTOS).partition("The model got")[2]
    assert "on 2 of 3 classes" in closing and "nothing of owl" in closing
    assert "not calibrated" in closing


def test_compare_tells_networks_apart_and_counts_a_seed_once(monkeypatch):
    Path("nets.py").write_text(
        "from torch import nn\n"
        "A = B = lambda image_shape, class_count: nn.Sequential(nn.Flatten(), nn.Linear(64, 10))\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    for name in "AB":
        cli("train", *DIGITS, f"model.network=nets.{name}", f"run_dir=c/{name}")
    shutil.copytree("c/A", "c/backup")
    shutil.copytree("c/A", "c/partial")
    Path("c/partial/val_predictions.csv").unlink()
    printed = cli("compare", "c")
    assert {(row["model.network"], row["seeds"]) for row in rows("c/leaderboard.csv")} == {
        ("nets.A", "1"),
        ("nets.B", "1"),
    }
    assert (
        "backup: it has the settings and seed of A" in printed and "Not ranked: partial" in printed
    )
