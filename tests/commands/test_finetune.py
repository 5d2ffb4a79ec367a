from pathlib import Path

import pytest
import torch
import yaml
from making import cli, metrics, mnist_c_folder, photo_folder, rows, snapshot, weights


@pytest.mark.parametrize("freeze", ["freeze=3", "freeze=[conv1,norm1,conv2]"])
def test_frozen_weights_and_statistics_stay_identical_and_the_source_is_untouched(freeze):
    cli("train", "epochs=1", "report=false", "run_dir=base")
    source = snapshot("base")
    printed = cli(
        "train", "finetune=base", freeze, "epochs=1", "ema=0.9", "run_dir=tuned", "report=false"
    )
    before, after = weights("base", "best"), weights("tuned")
    unchanged = {name.split(".")[1] for name in before if torch.equal(before[name], after[name])}
    changed = {name.split(".")[1] for name in before if not torch.equal(before[name], after[name])}
    assert unchanged == {"conv1", "norm1", "conv2"} and not unchanged & changed
    assert printed.count(" frozen ") == 3 and snapshot("base") == source
    assert metrics("tuned")["before"]["accuracy"] == metrics("base")["test"]["accuracy"]


@pytest.mark.parametrize(("epochs", "is_same"), [(1, True), (2, False)])
def test_frozen_layers_thaw_at_the_given_epoch(digits_run, epochs, is_same):
    cli(
        "train",
        f"finetune={digits_run}",
        "freeze=1",
        "thaw_epoch=1",
        f"epochs={epochs}",
        "run_dir=run",
        "report=false",
    )
    name = "network.conv1.weight"
    assert torch.equal(weights("run")[name], weights(digits_run, "best")[name]) == is_same


def test_a_new_head_keeps_the_rows_of_classes_with_the_same_name(digits_run):
    photo_folder("p", {"7": 6, "2": 6, "x": 6})
    cli(
        "train",
        f"finetune={digits_run}",
        "data=photos",
        "data.path=p",
        "freeze=[head]",
        "keep_classes=false",
        "epochs=1",
        "run_dir=run",
    )
    old, new = (
        weights(digits_run, "best")["network.head.weight"],
        weights("run")["network.head.weight"],
    )
    assert metrics("run")["classes"] == ["2", "7", "x"] and torch.equal(new[:2], old[[2, 7]])
    assert "Before fine-tuning" in Path("run/report.html").read_text()


def test_another_split_never_tests_on_photos_that_the_source_learnt(photo_run):
    cli(
        "train",
        f"finetune={photo_run}",
        "data.split_seed=5",
        "epochs=1",
        "report=false",
        "run_dir=run",
    )
    old, new = (
        {row["image"] for row in rows(Path(run, "predictions.csv"))} for run in (photo_run, "run")
    )
    assert new == old


def test_a_corrected_sheet_applies_to_the_sources_photos_and_not_to_others(photo_run):
    Path("fixed.csv").write_text((photo_run / "split.csv").read_text().replace(",red,", ",pink,"))
    cli("train", f"finetune={photo_run}", "data.labels=fixed.csv", "recipe=probe", "run_dir=run")
    assert metrics("run")["test"]["per_class"]["pink"]["recall"] > 0.8
    photo_folder("other", {"red": 3, "green": 3}, seed=1)
    cli("evaluate", "checkpoint=run", "data.path=other", "report=false", "run_dir=out")
    assert {row["label"] for row in rows("out/predictions.csv")} == {"green"}


def test_the_usual_recipe_follows_the_kind_of_source(digits_run, photo_run):
    def recipe(*words):
        return yaml.safe_load(cli("train", *words, "--cfg", "job"))["choices"]["recipe"]

    assert recipe(f"finetune={digits_run}") == "finetune"
    assert recipe(f"finetune={photo_run}/checkpoints/last.ckpt") == "unfreeze"
    assert recipe(f"finetune={photo_run}", "recipe=finetune") == "finetune"
    cli("train", "-m", f"finetune={photo_run}", "seed=0,1", "epochs=1", "report=false", "run_dir=m")
    trials = [yaml.safe_load(file.read_text()) for file in Path("m").glob("*/config.yaml")]
    assert [trial["choices"]["recipe"] for trial in trials] == ["unfreeze", "unfreeze"]


def test_the_model_cannot_be_exchanged(digits_run):
    assert "model cannot change" in cli(
        "train", f"finetune={digits_run}", "model=cnn2block", status=1
    )


def test_mnist_c_folder_after_folder_records_and_draws_each_stage(digits_run):
    words = [
        "experiment=mnist_c",
        f"finetune={digits_run}",
        f"data.path={mnist_c_folder('c')}",
        "data.sequential=true",
    ]
    cli("train", *words, "epochs=2", "run_dir=run")
    found = metrics("run")
    assert [entry.get("stage") for entry in found["history"]] == [
        None,
        "fog",
        None,
        "identity",
        None,
        "rotate",
    ]
    assert found["best_epoch"] == 6 and list(found["test"]["corruptions"]) == [
        "fog",
        "identity",
        "rotate",
    ]
    assert (
        Path("run/figures/stages.png").exists()
        and "adaptation, not robustness" in Path("run/report.html").read_text()
    )
