import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from making import (
    cli,
    files,
    metrics,
    photo_folder,
    picture,
    rows,
    same_weights,
    save,
    shell,
    weights,
)

import cnnlab

SCRATCH = ["model=mnist_cnn", "data.size=16", "epochs=3", "batch_size=16"]


def train(path, *words, run="run", **options):
    return cli("train", "data=photos", f"data.path={path}", *words, f"run_dir={run}", **options)


@pytest.mark.parametrize("from_scratch", [False, True])
def test_every_photo_is_answered_once_and_the_report_rests_on_that(photos, backbone, from_scratch):
    printed = train(photos, *(SCRATCH if from_scratch else backbone), "folds=3")
    found, answers = metrics("run"), rows("run/cv_predictions.csv")
    assert list(answers[0]) == ["image", "label", "predicted", "confidence", "fold"]
    assert [row["image"] for row in answers] == [row["image"] for row in rows("run/split.csv")]
    assert {row["fold"] for row in answers} == {"0", "1", "2"} and found["cv"]["folds"] == 3
    hits = sum(row["label"] == row["predicted"] for row in answers)
    assert found["cv"]["accuracy"] == pytest.approx(hits / 90) and hits > 75
    assert (
        sum(map(sum, found["cv"]["confusion_matrix"])) == len(rows("run/suspect_labels.csv")) == 90
    )
    assert found["test"]["images"] == found["counts"]["test"] < 30
    assert "Cross-validated accuracy" in printed
    page = Path("run/report.html").read_text()
    assert "Results out of fold" in page
    assert f"macro mean</td><td>{found['cv']['macro']['precision']:.1%}" in page
    cli("report", "run")
    assert "Results out of fold" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    "more", [["folds=5"], ["folds=5", "budget=10m"], ["budget=10m", "folds=false"]]
)
def test_copies_with_random_labels_score_at_chance(backbone, more):
    for number in range(120):
        for copy in range(2):
            image = picture(number, size=(48 + 8 * copy, 40 + 8 * copy))
            save(image, f"set/{'abcd'[number % 4]}/{picture([number, copy]).getpixel((0, 0))}.jpg")
    train("set", *backbone, *more)
    assert "Grad-CAM" in Path("run/report.html").read_text()
    found = metrics("run")
    assert (found["cv"] or found["test"])["accuracy_interval"][0] < 0.25
    if found["cv"]:
        group_of, folds = {r["image"]: r["group"] for r in rows("run/split.csv")}, defaultdict(set)
        for row in rows("run/cv_predictions.csv"):
            folds[group_of[row["image"]]].add(row["fold"])
        assert len(folds) == 120 and {len(each) for each in folds.values()} == {1}


def test_a_supplied_test_set_stays_out_of_the_folds_and_of_the_final_model(backbone):
    for seed, side in enumerate(["train", "val", "test"]):
        photo_folder(f"set/{side}", {"red": 8, "green": 8}, seed)
    train("set", *backbone, "final=true")
    assert {row["image"].split("/")[0] for row in rows("run/cv_predictions.csv")} == {
        "train",
        "val",
    }
    assert metrics("run")["counts"] == {"train": 32, "val": 0, "test": 16}
    cli("report", "run")


@pytest.mark.parametrize("from_scratch", [False, True])
def test_a_final_model_learns_every_photo_and_says_where_its_score_is_from(
    photos, backbone, from_scratch
):
    printed = train(photos, *(SCRATCH if from_scratch else backbone), "folds=3", "final=true")
    found = metrics("run")
    assert {row["split"] for row in rows("run/split.csv")} == {"train"}
    assert found["counts"] == {"train": 90, "val": 0, "test": 0} and found["test"] == found["cv"]
    assert "its score is the cross-validation's" in printed and "Test accuracy" not in printed
    assert "Test accuracy" not in Path("run/report.html").read_text()
    assert cnnlab.load("run").calibrated and not Path("run/predictions.csv").exists()
    assert "no test photos of its own" in cli("evaluate", "checkpoint=run", status=1)
    photo_folder("new", {"red": 6, "green": 6, "blue": 6}, seed=9)
    assert cnnlab.evaluate("run", "data.path=new").metrics["test"]["accuracy"] > 0.8
    cli("train", "finetune=run", "data.path=new", "epochs=1", "report=false")
    assert "n/a" in cli("compare", "run")
    cli("report", "run")
    cli("train", "resume=run")
    assert metrics("run")["cv"] == found["cv"]


def test_few_photos_are_cross_validated_unasked_and_many_are_not(photo_run, backbone):
    assert metrics(photo_run)["cv"]["images"] == 90
    photo_folder("many", {"red": 70, "green": 70})
    train("many", *backbone, "data.test_fraction=0.8", "report=false")
    assert metrics("run")["cv"] is None and not Path("run/cv_predictions.csv").exists()


def test_a_class_of_one_photo_is_no_suspect(photos, backbone):
    files(shutil.copytree(photos, "set"), ["odd/one.jpg"])
    train("set", *backbone, "report=false")
    assert metrics("run")["cv"]["per_class"]["odd"]["recall"] == 0
    assert {row["label"]: row["score"] for row in rows("run/suspect_labels.csv")}["odd"] == "0.0"


def test_what_a_source_has_learnt_is_never_held_out(photo_run):
    printed = cli("train", f"finetune={photo_run}", "folds=2", "epochs=1", "run_dir=run")
    tested = {row["image"] for row in rows(photo_run / "predictions.csv")}
    assert {row["image"] for row in rows("run/cv_predictions.csv")} == tested
    assert f"leave out {90 - len(tested)} images" in printed


def test_a_run_that_stops_after_its_folds_resumes_without_repeating_them():
    def stop(trainer, _):
        if trainer.current_epoch:
            raise OSError("Stopped")

    words = ["model=mnist_cnn", "epochs=2", "folds=2", "report=false"]
    whole = cnnlab.train(*words)
    with pytest.raises(OSError, match="Stopped"):
        cnnlab.train(*words, run_dir="run", callbacks=LambdaCallback(on_train_epoch_start=stop))
    assert "Fold" not in cli("train", "resume=run")
    assert metrics("run")["cv"] == whole.metrics["cv"]
    assert whole.metrics["cv"]["images"] == 1797 - whole.metrics["counts"]["test"]
    assert same_weights(weights("run"), weights(whole.folder))
    assert "Fold 2/2" in cli("train", "resume=run", "epochs=4")
    assert metrics("run")["cv"]["accuracy"] > whole.metrics["cv"]["accuracy"]


def test_a_fine_tuned_model_can_be_final(photo_run):
    photo_folder("new", {"red": 6, "green": 6}, seed=9)
    run = cnnlab.train("data.path=new", finetune=photo_run, folds=2, final=True, epochs=1)
    assert run.metrics["source_test"] and "cross-validated" in repr(run)


def test_a_search_on_few_photos_scores_its_winner(photos, backbone):
    cli("tune", "data=photos", f"data.path={photos}", *backbone, "trials=2", "run_dir=search")
    assert metrics("search/winner")["cv"] is None


def test_folds_and_a_budget_work_on_two_ranks(photos):
    words = ["data=photos", f"data.path={photos}", *SCRATCH, "folds=2", "report=false"]
    ranks = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2"]
    shell("train", *words, *ranks, "budget=12s", "run_dir=run")
    assert metrics("run")["cv"]["images"] == 90
    assert torch.load("run/checkpoints/best.ckpt")["cnnlab"]["config"]["budget"] is None


@pytest.mark.parametrize(
    "words, message",
    [
        (["folds=1"], "folds must be a whole number from 2"),
        (["folds=true"], "folds must be a whole number from 2"),
        (["final=true", "folds=false"], "takes its score from the folds"),
        (["final=true", "recipe.patience=2"], "leave out final=true"),
    ],
)
def test_nonsense_is_refused(words, message):
    assert message in cli("train", *words, status=1)
