import shutil
from pathlib import Path

import pytest
import torch
from making import cli, metrics, photo_folder, rows, weights

from cnnlab.classes import match_classes

QUICK = ["epochs=3", "report=false"]


@pytest.fixture
def base(backbone):
    photo_folder("old", {"red": 20, "green": 20, "blue": 20})
    cli("train", "data=photos", "data.path=old", *backbone, *QUICK, "run_dir=base")
    photo_folder("new", {"red": 10, "green": 10}, seed=1)


def test_classes_that_a_new_batch_lacks_are_kept_rehearsed_and_scored(base):
    printed = cli("train", "finetune=base", "data.path=new", *QUICK, "run_dir=tuned")
    found, tested = metrics("tuned"), metrics("base")["test"]
    assert found["classes"] == ["blue", "green", "red"] and "rehearses" in printed
    assert found["before"]["source_test"] == {
        "accuracy": tested["accuracy"],
        "images": tested["images"],
    }
    assert found["source_test"]["accuracy"] >= 0.9 and "test photos of the source" in printed
    assert len(rows("tuned/split.csv")) == 20 < found["counts"]["train"]
    cli("train", "resume=tuned", "epochs=4")
    cli("report", "tuned")
    assert "source’s test photos" in Path("tuned/report.html").read_text()  # noqa: RUF001

    photo_folder("newer", {"red": 10}, seed=2)
    Path("newer/labels.csv").write_text(
        "image,label\n" + "".join(f"{n}.jpg,red\n" for n in range(10))
    )
    cli("train", "finetune=tuned", "data.path=newer", *QUICK, "run_dir=third")
    third = metrics("third")
    assert third["class_counts"]["train"][0] and third["source_test"]["images"] > tested["images"]


def test_without_the_old_photos_the_lacking_class_is_spared_and_that_is_said(base):
    shutil.rmtree("old")
    words = ["finetune=base", "data.path=new", "recipe.weight_decay=0", *QUICK]
    assert "No images of blue are at hand" in cli("train", *words, "run_dir=tuned")
    before, after = (weights(run)["network.head.weight"] for run in ("base", "tuned"))
    assert torch.equal(weights("base", "best")["network.head.weight"][0], after[0])
    assert not torch.equal(before[1], after[1])


def test_dropping_classes_takes_a_key_and_is_said_at_the_end(base):
    cli("train", "finetune=base", "data.path=new", "keep_classes=false", *QUICK, "run_dir=tuned")
    found = metrics("tuned")
    assert found["classes"] == ["green", "red"] and "no longer knows" in " ".join(found["verdicts"])


def test_a_class_that_was_renamed_is_not_kept(base):
    Path("old/blue").rename("old/navy")
    cli("train", "finetune=base", *QUICK, "run_dir=tuned")
    assert metrics("tuned")["classes"] == ["green", "navy", "red"]


def test_letter_case_counts_only_where_it_tells_classes_apart():
    assert match_classes(["Cat", "A", "b", "x"], ["a", "A", "cat", "B", "b"]) == [2, 1, 4, -1]
    assert match_classes(["A", "a"], ["a"]) == [-1, 0]


def test_a_renamed_class_is_not_kept_where_the_folder_has_moved_and_lost_a_test_photo(base):
    tested = next(row["image"] for row in rows("base/split.csv") if row["split"] == "test")
    Path("old", tested).unlink()
    Path("old/blue").rename("old/navy")
    Path("old").rename("moved")
    cli("train", "finetune=base", "data.path=moved", *QUICK, "run_dir=tuned")
    assert metrics("tuned")["classes"] == ["green", "navy", "red"]


def test_a_run_that_rehearses_does_not_resume_without_those_photos(base):
    cli("train", "finetune=base", "data.path=new", *QUICK, "run_dir=tuned")
    Path("old").rename("moved")
    assert str(Path("old").absolute()) in cli("train", "resume=tuned", "epochs=4", status=1)
    Path("moved").rename("old")
    cli("train", "resume=tuned", "epochs=4")
