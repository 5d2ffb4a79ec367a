import json
import shutil
from pathlib import Path

import pytest
from browsing import WIDTHS, visit
from making import cli, photo_folder, picture, rows, save

COUNTS = {"red": 40, "green": 40, "<b>lue": 40}


def train(backbone, name, *words):
    words = ["data=photos", *backbone, "report=false", *words, f"run_dir={name}"]
    cli("train", *words)
    return {Path(row["image"]).parts[-2:]: row for row in rows(f"{name}/split.csv")}


def summary():
    return json.loads(Path("out/old_vs_new.json").read_text())


@pytest.fixture
def misfiled():
    """A sheet that calls most green photos red."""
    photo_folder("photos", COUNTS)
    Path("wrong.csv").write_text(
        "image,label\n" + "".join(f"green/{n}.jpg,red\n" for n in range(32))
    )
    return ["data.path=photos", "data.corrections=wrong.csv"]


def test_both_are_scored_on_what_neither_learnt_under_the_newer_labels(backbone, misfiled, page):
    old = train(backbone, "old", *misfiled)
    for number in range(100, 130):
        save(picture([7, number], 1), f"more/green/{number}.jpg")
        save(picture([8, number]), f"more/grey/{number}.jpg")
    new = train(backbone, "new", "data.path=[photos,more]", "data.size=48")
    printed = cli("compare", "old", "new", "output=out")

    unlearnt = [
        row
        for name, row in new.items()
        if row["split"] == "test" and old.get(name, row)["split"] == "test"
    ]
    fair, changed = (
        [r["image"] for r in unlearnt if r["label"] != "grey"],
        rows("out/old_vs_new.csv"),
    )
    assert summary()["images"] == len(fair) and {row["image"] for row in changed} <= set(fair)
    fixed = [row for row in changed if row["change"] == "fixed"]
    assert len(fixed) == summary()["fixed"] >= 8
    assert {(row["label"], row["old"], row["new"]) for row in fixed} == {("green", "red", "green")}
    assert "new run is better, by more than noise" in printed
    assert f"leaves out {len(unlearnt) - len(fair)} photos of classes that only the new" in printed
    for width in WIDTHS:
        visit(page, "out/old_vs_new.html", width)
        assert (
            page.locator("figure").count() == len(changed) and not page.locator("figure b").count()
        )
        assert page.locator("figure img").first.evaluate("i => i.naturalWidth > i.naturalHeight")

    shutil.rmtree("more")
    assert "Old against new is not possible" in cli("compare", "old", "new", "output=out")
    assert not Path("out/old_vs_new.html").exists()


def test_runs_that_learnt_every_photo_are_compared_out_of_fold(backbone, misfiled):
    train(backbone, "old", "data.path=photos", "final=true")
    train(backbone, "new", "data.path=photos", "final=true", "seed=1")
    assert "There is no difference" in cli("compare", "old", "new", "output=out")
    assert summary()["images"] == 120
