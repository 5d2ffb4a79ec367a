import shutil
from pathlib import Path

import pytest
import torch
from making import cli, photo_folder, picture, rows, save, snapshot


@pytest.fixture
def sort(exported):
    def run(*words, status=0):
        usual = [f"checkpoint={exported}", "input=inbox", "output=sorted/"]
        return cli("predict", *usual, *words, status=status)

    return run


def test_every_photo_is_copied_to_where_the_sheet_says(sort, inbox):
    before = snapshot(shutil.copytree(inbox, Path("inbox")))
    printed = sort("unknown=true")
    sheet = rows("sorted/sorted.csv")
    assert len(sheet) == len(before) == len(snapshot("sorted")) - 1 and "1 unreadable" in printed
    for row in sheet:
        assert Path("sorted", row["copied_to"]).read_bytes() == before[Path("inbox", row["image"])]
        assert Path(row["copied_to"]).parent.name == (row["predicted"] or "unreadable")
    assert snapshot("inbox") == before and Path("sorted/unknown/4.png").exists()
    sort("min_confidence=1", "output=strict")
    assert Path("strict/unsure/0 (3).jpg").exists()


def test_a_growing_inbox_adds_only_what_is_new_and_respects_work_done_by_hand(sort):
    photo_folder("inbox", {"red": 2})
    mine = save(picture(1), "inbox/out/red/0.jpg").read_bytes()
    sort("output=inbox/out/")
    Path("inbox/out/green").mkdir()
    Path("inbox/out/red/1.jpg").rename("inbox/out/green/1.jpg")
    before = snapshot("inbox")
    assert "Copied 0 photos" in sort("output=inbox/out/") and snapshot("inbox") == before
    save(picture(7, tint=0), "inbox/red/0.jpg")
    shutil.copy("inbox/red/1.jpg", "inbox/twin.jpg")
    assert "Copied 2 photos" in sort("output=inbox/out/")
    assert Path("inbox/out/red/0.jpg").read_bytes() == mine
    went = [row["copied_to"] for row in rows("inbox/out/sorted.csv")]
    assert went == ["red/0 (2).jpg", "red/1.jpg", "red/0 (3).jpg", "red/twin.jpg"]


def test_a_sheet_that_is_the_users_own_stays_as_it_is(sort):
    photo_folder("inbox", {"red": 2})
    sort()
    Path("sorted/sorted.csv").write_text("image,checked\nred/0.jpg,yes\n")
    assert "Copied 0 photos" in sort() and len(rows("sorted/sorted (2).csv")) == 2
    assert Path("sorted/sorted.csv").read_text() == "image,checked\nred/0.jpg,yes\n"


@pytest.mark.parametrize(
    "classes",
    [["../up", "..", "a/../../b"], ["Cat", "cat", "sorted.csv"], ["x" * 300, "NUL", "a\\b"]],
)
def test_any_class_gets_a_folder_of_its_own_inside(classes, sort, photo_run):
    content = torch.load(photo_run / "checkpoints/best.ckpt")
    content["cnnlab"]["blueprint"]["classes"] = classes
    torch.save(content, "odd.ckpt")
    photo_folder("inbox", {"red": 1, "green": 1, "blue": 1})
    before = snapshot(".")
    sort("checkpoint=odd.ckpt", "output=deep/er/sorted/")
    copies = snapshot(".").keys() - before.keys() - {Path("deep/er/sorted/sorted.csv")}
    assert {copy.parent.parent for copy in copies} == {Path("deep/er/sorted")}
    assert len({copy.parent.name.casefold() for copy in copies}) == 3


def test_outputs_that_would_do_harm_are_refused(sort):
    photo_folder("inbox", {"red": 1})
    Path("outside").mkdir()
    Path("sorted").mkdir()
    Path("sorted/red").symlink_to("../outside")
    assert "leads out" in sort(status=1) and not snapshot("outside")
    assert "another folder" in sort("output=inbox", status=1)
    assert "is a file" in sort("output=inbox/red/0.jpg/", status=1)
    assert "in / for a folder" in sort("output=answers.txt", status=1)
