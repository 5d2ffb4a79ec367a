import shlex
import shutil
from pathlib import Path

import pytest
from making import cli, metrics, photo_folder, rows, same_weights, weights

import cnnlab
from cnnlab.spreadsheet import write_csv

DIGITS = ["model=mnist_cnn", "report=false"]


def follow(command, run_dir="followed"):
    program, *words = shlex.split(command)
    assert program == "cnnlab"
    cli(*words, f"run_dir={run_dir}")
    return metrics(run_dir)


def on_photos(folder, backbone, *words):
    return cli("train", "data=photos", f"data.path={folder}", *backbone, "report=false", *words)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("lr=3 epochs=4", "rate is too high"),
        ("lr=0.00001 epochs=8", "rate is too low"),
        ("epochs=1", "too few epochs"),
        ("batch_size=1024", "Batches of 1,024"),
        ("augment=strong epochs=8", "mirrors the digits"),
        ("data.val_fraction=0.9 epochs=60", "too little data"),
    ],
)
def test_the_first_command_mends_a_spoiled_run(words, said):
    printed = cli("train", *DIGITS, *words.split(), "run_dir=a run's; folder")
    before = metrics("a run's; folder")
    advice = before["advice"][0]
    assert said in advice["finding"] and advice["command"] in printed
    after = follow(advice["command"])
    assert after["test"]["accuracy"] > before["test"]["accuracy"] + 0.01
    assert "healthy" in after["advice"][0]["finding"] and not after["advice"][0]["command"]


def test_the_report_of_a_moved_run_advises_on_its_new_place():
    cli("train", *DIGITS, "epochs=1", "run_dir=run")
    cli("report", moved := Path("run").rename("moved").absolute())
    assert f"config={moved}/config.yaml epochs=15" in (moved / "report.html").read_text()


def test_a_diverged_run_ends_with_a_command_that_trains():
    printed = cli("train", *DIGITS, "recipe=sgd", "lr=1e9", "epochs=3", "run_dir=run", status=1)
    command = printed[printed.index("cnnlab train") :]
    assert "lr=0.05" in command and follow(command)["history"][-1]["val_loss"] < 2.4


def test_wrong_labels_and_a_rare_class_are_named_and_the_test_labels_play_no_part(backbone):
    photos = photo_folder("photos", {"red": 120, "green": 120, "blue": 7})
    on_photos(photos, backbone, "run_dir=clean")
    assert "blue" in metrics("clean")["advice"][0]["finding"]
    assert metrics("clean")["suspects"]["estimated"] == 0

    other = {"red": "green", "green": "red", "blue": "blue"}
    split, found = rows("clean/split.csv"), []
    wrong = [row for row in split if row["split"] != "test" and row["label"] != "blue"][::6]
    for name, more in (("noisy", []), ("swapped", [r for r in split if r["split"] == "test"])):
        labels = (other[r["label"]] if r in wrong + more else r["label"] for r in split)
        sheet = ([r["image"], label, r["split"]] for r, label in zip(split, labels, strict=True))
        write_csv(Path(f"{name}.csv"), ["image", "label", "split"], sheet)
        on_photos(photos, backbone, f"data.labels={name}.csv", f"run_dir={name}")
        chosen = [(each["value"], each["held_out"]) for each in metrics(name)["thresholds"]]
        found.append(([each["finding"] for each in metrics(name)["advice"]], chosen))
    noisy = metrics("noisy")
    assert noisy["suspects"]["estimated"] == pytest.approx(len(wrong), rel=0.33)
    assert noisy["advice"][0]["command"] == f"cnnlab review {Path('noisy').absolute()}"
    assert found[0] == found[1] and metrics("swapped")["test"]["accuracy"] < 0.2


def test_a_split_that_parts_copies_is_a_leak(backbone):
    for side, seed in (("train", 0), ("val", 0), ("test", 1)):
        photo_folder(f"photos/{side}", {"red": 12 + 60 * (side == "train"), "green": 12}, seed)
    on_photos("photos", backbone, "run_dir=run")
    advice = metrics("run")["advice"][0]
    assert "24 of the 24 validation photos" in advice["finding"]
    assert follow(advice["command"])["cv"]["groups"] == 84


def test_a_threshold_is_added_to_a_finished_run_and_reaches_predict_and_evaluate(digits_run):
    shutil.copytree(digits_run, "run")
    Path("run/report.html").unlink()
    words = ["train", "resume=run", "report=false"]
    assert "Unknown class 'x'" in cli(*words, "positive=x", "min_recall=0.9", status=1)
    printed = cli(*words, "positive=[3,8]", "min_recall=0.95")
    own = metrics("run")["thresholds"][0]
    assert same_weights(weights("run", "best"), weights(digits_run, "best"))
    assert own["is_stored"] and own["held_out"]["recall"] >= 0.95 and own["test"]["recall"] > 0.85
    assert f"That flags {own['test']['passed']} of 359 test images" in printed
    assert cnnlab.load("run").threshold["value"] == own["value"]
    assert cnnlab.evaluate("run", report=False).metrics["thresholds"][0]["test"] == own["test"]

    cli("train", "finetune=run", "epochs=1", "report=false", "run_dir=tuned")
    assert not cnnlab.load("tuned").threshold
    cli(*words, "min_precision=0.98")
    assert cnnlab.load("run").threshold["positive"] == []
    cli(*words, "min_precision=null")
    assert not cnnlab.load("run").threshold


def test_a_threshold_on_photos_is_chosen_out_of_fold_also_after_resuming(photos, backbone):
    goal = ["positive=red", "min_recall=0.9"]
    on_photos(photos, backbone, *goal, "run_dir=at_once")
    on_photos(photos, backbone, "run_dir=later")
    cli("train", "resume=later", *goal)
    at_once, later = (metrics(run)["thresholds"][0] for run in ("at_once", "later"))
    counts = metrics("later")["counts"]
    assert at_once == later and later["held_out"]["images"] == counts["train"] + counts["val"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("min_recall=0.9", "needs the classes"),
        ("positive=3", "needs a goal"),
        ("positive=3 min_recall=95", "from 0.01 to 1"),
        ("positive=3 min_recall=0.9 min_precision=0.9", "one goal"),
        ("min_precision=0.9 data.val_fraction=0", "validation images"),
    ],
)
def test_a_goal_that_cannot_be_met_is_refused_before_training(words, said):
    assert said in cli("train", *words.split(), "run_dir=run", status=1)
    assert not Path("run").exists()
