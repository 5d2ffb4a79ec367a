import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from altering import ALTERATIONS, scene, window
from making import cli, metrics, photo_folder, picture, rows, save

from cnnlab.tasks.scores import wilson_interval

QUICK = ["data=photos", "model=mnist_cnn", "data.size=16", "epochs=1", "report=false"]


def train(path, run, *words):
    return cli("train", *QUICK, f"data.path={path}", f"run_dir={run}", *words)


def scenes(root, seeds, alter=lambda image: image, name="{}.jpg"):
    for n in seeds:
        save(alter(scene(n)), Path(root, "ab"[n % 2], name.format(n)))


def sides(run):
    return {row["image"]: row["split"] for row in rows(Path(run, "split.csv"))}


def accuracy(answers):
    return pytest.approx(np.mean([row["label"] == row["predicted"] for row in answers]))


def patients(root, people, first_seed=0):
    lines = ["image,patient_id,diagnosis"]
    for n, person in enumerate(np.repeat(people, 3), first_seed):
        save(scene(n), Path(root, f"{n}.jpg"))
        lines.append(f"{n}.jpg,P{person},{'ab'[person % 2]}")
    Path(root, "labels.csv").write_text("\n".join(lines))


def test_families_stay_on_one_side_and_count_once_in_the_interval():
    scenes("p", range(30))
    for name in ("turned", "tilted", "cropped"):
        scenes("p", range(30), ALTERATIONS[name], name + "{}.jpg")
    assert "in 30 families. Each stays on one side" in train("p", "run", "data.group=none")
    split, test = rows("run/split.csv"), metrics("run")["test"]
    assert len({(row["group"], row["split"]) for row in split}) == 30
    assert test["images"] == 4 * test["groups"]
    assert test["accuracy_interval"] == wilson_interval(test["accuracy"], test["groups"])


def test_subjects_stay_on_one_side_and_split_csv_brings_them_back():
    patients("p", range(20))
    assert "20 subjects by the column 'patient_id'" in train("p", "run")
    split = rows("run/split.csv")
    assert {row["group"] for row in split} == {f"P{n}" for n in range(20)}
    assert len({(row["group"], row["split"]) for row in split}) == 20
    cli("inspect", "data=photos", "data.path=p", "data.labels=run/split.csv", "run_dir=again")
    assert rows("again/split.csv") == split
    assert "fall into" not in train("p", "off", "data.group=none")
    assert len({row["group"] for row in rows("off/split.csv")}) == 60


def test_a_sheet_beside_class_folders_gives_the_subjects():
    scenes("p", range(40))
    lines = (f"{n}.jpg,{'ab'[n % 2]},L{n % 20}\n" for n in range(40))
    Path("p/meta.csv").write_text("image,dx,lesion_id\n" + "".join(lines))
    assert "20 subjects by the column 'lesion_id'" in train("p", "run")


def test_too_few_subjects_say_what_the_score_means_also_on_evaluating():
    for n in range(24):
        save(scene(n), f"p/{'ab'[n % 2]}/{n}.jpg")
    printed = train("p", "run", "data.group=^(a|b)/") + cli(
        "evaluate", "checkpoint=run", "run_dir=out"
    )
    assert printed.count("too few subjects") == 4
    assert metrics("out")["test"] == metrics("run")["test"]


@pytest.mark.parametrize(
    ("chained", "message"),
    [("ab", "chains had to be cut"), ("a", "a has 0 of its 12 photos in it, and a group of 12")],
)
def test_a_chain_that_swallows_a_class_is_explained(chained, message):
    for seed, name in enumerate("abc"):
        for n in range(12):
            frame = window(scene(seed), 0.01 * n, 0, 0.85) if name in chained else scene([seed, n])
            save(frame, f"p/{name}/{n}.jpg")
    printed = train("p", "run")
    assert message in printed and ("covers 2 of the 3 classes" in printed) == (chained == "a")


def test_a_supplied_test_set_is_kept_and_the_headline_leaves_out_its_copies():
    scenes("p/train", range(20))
    scenes("p/test", range(20, 30))
    scenes("p/test", range(4), ALTERATIONS["cropped"])
    printed = train("p", "run", "report=true")
    found, answers = metrics("run"), rows("run/predictions.csv")
    assert (
        list(sides("run").values()).count("test") == found["counts"]["test"] == len(answers) == 14
    )
    clean = [row for row in answers if row["overlap"] == "0"]
    assert sorted(int(Path(row["image"]).stem) for row in clean) == list(range(20, 30))
    assert found["test"]["accuracy"] == accuracy(clean)
    assert found["test"]["with_overlap"] == {
        "accuracy": accuracy(answers),
        "images": 14,
        "overlapping": 4,
    }
    assert (
        "with the overlapping images" in printed
        and "With overlap" in Path("run/report.html").read_text()
    )
    cli("evaluate", "checkpoint=run", "report=false", "run_dir=out")
    assert metrics("out")["test"] == found["test"]


def test_a_test_set_of_nothing_but_copies_says_so():
    scenes("p/train", range(12))
    scenes("p/test", range(4), ALTERATIONS["turned"])
    assert "the score says nothing of new ones" in train("p", "run")


@pytest.fixture
def base():
    scenes("p", range(30))
    train("p", "base")
    return {int(Path(image).stem): side for image, side in sides("base").items()}


def scored(run):
    return {int(Path(row["image"]).stem) for row in rows(Path(run, "predictions.csv"))}


@pytest.mark.parametrize("fate", ["kept", "cache emptied", "deleted"])
def test_evaluate_and_fine_tuning_know_altered_copies_of_learnt_photos(base, fate, monkeypatch):
    scenes("new", range(30), ALTERATIONS["tilted"])
    scenes("new", range(30, 50))
    if fate == "deleted":
        shutil.rmtree("p")
    elif fate == "cache emptied":
        monkeypatch.setenv("CNNLAB_CACHE", "empty")
    unseen = {n for n in range(50) if base.get(n, "test") == "test"}
    cli("evaluate", "checkpoint=base", "data.path=new", "report=false", "run_dir=out")
    assert scored("out") == unseen and metrics("out")["test"]["with_overlap"]["images"] == 50
    cli("train", "finetune=base", "data.path=new", "epochs=1", "report=false", "run_dir=tuned")
    assert scored("tuned") <= unseen and len(scored("tuned")) >= 8


def test_with_the_learnt_photos_gone_their_marks_know_turns_and_the_rest_is_said(base, monkeypatch):
    scenes("new", range(30), ALTERATIONS["turned"])
    shutil.rmtree("p")
    monkeypatch.setenv("CNNLAB_CACHE", "empty")
    printed = cli("evaluate", "checkpoint=base", "data.path=new", "report=false", "run_dir=out")
    assert scored("out") == {n for n in base if base[n] == "test"}
    assert "can no longer be found" in printed


def test_a_stored_run_keeps_its_split_as_photos_arrive(base):
    before = sides("base")
    scenes("p", range(30, 60))
    scenes("p", range(30), ALTERATIONS["cropped"], "crop{}.jpg")
    cli("evaluate", "checkpoint=base", "report=false", "run_dir=out")
    assert rows("out/predictions.csv") == rows("base/predictions.csv")
    cli("train", "finetune=base", "epochs=1", "report=false", "run_dir=tuned")
    after = sides("tuned")
    assert before.items() <= after.items()
    assert all(after[f"{'ab'[n % 2]}/crop{n}.jpg"] == side for n, side in base.items())


def test_an_ensemble_is_scored_on_what_no_member_learnt(base):
    train("p", "other", "data.split_seed=2", "data.test_fraction=0.5")
    cli("evaluate", "checkpoint=[base,other]", "report=false", "run_dir=out")
    assert (
        0
        < metrics("out")["test"]["images"]
        == len(scored("base") & scored("other"))
        < len(scored("base"))
    )


def test_new_photos_of_learnt_patients_are_left_out_of_the_headline():
    patients("p", range(20))
    train("p", "run")
    learnt = {row["group"] for row in rows("run/split.csv") if row["split"] != "test"}
    patients("later", range(30), first_seed=100)
    cli("evaluate", "checkpoint=run", "data.path=later", "report=false", "run_dir=out")
    assert {row["group"] for row in rows("out/split.csv")} == {f"P{n}" for n in range(30)} - learnt


def test_a_checkpoint_that_does_not_say_what_it_learnt_has_an_unknown_overlap(base):
    content = torch.load("base/checkpoints/best.ckpt")
    del content["cnnlab"]["provenance"]
    torch.save(content, "bare.ckpt")
    words = ["data=photos", "data.path=p", "report=false"]
    cli("train", "finetune=bare.ckpt", *words, "epochs=1", "run_dir=tuned")
    cli("evaluate", "checkpoint=bare.ckpt", *words, "run_dir=bare")
    cli("evaluate", "checkpoint=tuned", *words, "run_dir=later")
    for run in ("tuned", "bare", "later"):
        assert "overlap with the test images is unknown" in " ".join(metrics(run)["verdicts"])


def test_renaming_and_relabelling_move_almost_nothing():
    scenes("p", range(100))
    cli("inspect", "data=photos", "data.path=p", "run_dir=before")
    for n in range(100):
        label = "ab"[(n + (n < 4)) % 2]
        save(scene(n), f"q/{label}/{1000 - n}.jpg")
    cli("inspect", "data=photos", "data.path=q", "run_dir=after")
    before = {int(Path(image).stem): side for image, side in sides("before").items()}
    assert sum(before[1000 - int(Path(i).stem)] != side for i, side in sides("after").items()) <= 2


def test_a_wrongly_labelled_family_is_one_dispute(backbone):
    photo_folder("p", {"red": 40, "green": 40})
    for n in range(4):
        save(picture(7, tint=0).rotate(90 * n, expand=True), f"p/green/wrong{n}.jpg")
    cli("train", "data=photos", "data.path=p", *backbone, "report=false", "run_dir=run")
    top = rows("run/suspect_labels.csv")[:4]
    assert all("wrong" in row["image"] and float(row["score"]) > 0.95 for row in top)
    assert metrics("run")["suspects"]["disputed"] == 1
