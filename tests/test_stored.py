"""Runs as each release wrote them. They must open, whole, in every later one."""

import shutil
import warnings
from pathlib import Path

import pytest
import torch
from making import ROOT, cli, metrics, rows

import cnnlab
from cnnlab.training.callbacks.averaging import MovingAverage
from cnnlab.training.callbacks.checkpoints import AtomicCheckpointIO

STORED = ROOT / "tests/stored"


def sides(run):
    return {row["image"]: row["split"] for row in rows(Path(run, "split.csv"))}


@pytest.mark.parametrize("name", ["format1", "format1_photos", "format2_photos"])
def test_a_stored_run_evaluates_compares_fine_tunes_and_resumes(name):
    shutil.copytree(STORED / name, "old")
    data = [f"data.path={STORED / 'photos'}"] if "photos" in name else []
    cli("train", "finetune=old", *data, "epochs=1", "report=false", "run_dir=tuned")
    cli("train", "config=old/config.yaml", *data, "epochs=1", "run_dir=anew")
    assert "Leaderboard" in cli("compare", "old", "anew")
    cli("train", "resume=old", *data, "epochs=5")
    assert len(metrics("old")["history"]) == 5
    if data:
        assert sides("old") == sides("tuned") == sides(STORED / name)
    shutil.copytree(STORED / name, "again")
    content = torch.load("again/checkpoints/best.ckpt")
    if data:  # As if the photos had stayed where they were.
        content["cnnlab"]["config"]["data"]["path"] = str(STORED / "photos")
        torch.save(content, "again/checkpoints/best.ckpt")
    cli("evaluate", "checkpoint=again", "trainer.precision=32", "run_dir=out")
    for stored, now in zip(rows("again/predictions.csv"), rows("out/predictions.csv"), strict=True):
        assert stored["predicted"] == now["predicted"]
        assert float(stored["confidence"]) == pytest.approx(float(now["confidence"]), abs=1e-4)


def test_a_stored_moving_average_goes_on_from_where_it_was():
    shutil.copytree(STORED / "format1_ema", "old")
    stored = torch.load("old/checkpoints/last.ckpt")
    restored = AtomicCheckpointIO().load_checkpoint("old/checkpoints/last.ckpt")["callbacks"]
    assert restored[MovingAverage(0.9, None).state_key] == stored["callbacks"]["WeightAveraging"]
    with warnings.catch_warnings(action="error", category=UserWarning):
        cli("train", "resume=old", "epochs=2")
    assert len(metrics("old")["history"]) == 2


def test_copies_across_a_stored_split_leave_the_headline():
    shutil.copytree(STORED / "format1_photos", "old")
    cli("train", "resume=old", f"data.path={STORED / 'photos'}", "epochs=5")
    assert metrics("old")["test"]["with_overlap"]["overlapping"] > 0


def test_a_stored_run_that_learnt_each_combination_of_tags_keeps_those_classes():
    shutil.copytree(STORED / "format1_combinations", "old")
    data = [f"data.path={STORED / 'photos'}", f"data.labels={STORED / 'tags.csv'}"]
    stored = metrics("old")
    cli("report", "old", *data)
    cli("train", "resume=old", *data, "epochs=3")
    cli("evaluate", "checkpoint=old", "report=false", "run_dir=out")
    assert "a;third" in stored["classes"] and sides("old") == sides(STORED / "format1_combinations")
    assert metrics("old")["classes"] == metrics("out")["classes"] == stored["classes"]


def test_a_stored_run_of_tags_answers_as_it_did_and_resumes():
    shutil.copytree(STORED / "format2_tags", "old")
    stored = rows("old/predictions.csv")
    photos = [STORED / "photos" / row["image"] for row in stored]
    for row, now in zip(stored, cnnlab.load("old", precision=32).predict(photos), strict=True):
        assert row["predicted"] == now.predicted
        assert float(row["p_third"]) == pytest.approx(now.probabilities["third"], abs=1e-4)
    data = [f"data.path={STORED / 'photos'}", f"data.labels={STORED / 'tags.csv'}"]
    cli("train", "resume=old", *data, "epochs=3")
    assert len(metrics("old")["history"]) == 3 and metrics("old")["task"] == "tags"


def test_a_stored_backbone_with_a_kernel_head_answers_as_it_did_and_goes_on():
    """Its pretrained weights are nowhere else."""
    shutil.copytree(STORED / "format2_backbone", "old")
    stored = rows("old/predictions.csv")
    photos = [STORED / "photos" / row["image"] for row in stored]
    answers = cnnlab.load("old", precision=32).predict(photos)
    assert [row["predicted"] for row in stored] == [each.predicted for each in answers]
    confidences = [float(row["confidence"]) for row in stored]
    assert [each.confidence for each in answers] == pytest.approx(confidences, abs=1e-4)
    data = [f"data.path={STORED / 'photos'}", f"data.labels={STORED / 'shades.csv'}"]
    cli("train", "finetune=old", *data, "epochs=1", "report=false", "run_dir=tuned")
    cli("train", "resume=old", *data, "epochs=2")
    assert metrics("old")["has_kernel_head"] and len(metrics("old")["history"]) == 2
