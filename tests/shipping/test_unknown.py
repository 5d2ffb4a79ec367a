import shlex
import shutil
from pathlib import Path

import pytest
import torch
from making import ROOT, cli, photo_folder, rows

import cnnlab

STORED = ROOT / "tests/stored"


def share_unknown(model, folder):
    answers = model.predict(folder, unknown=True)
    return sum(answer.predicted == "unknown" for answer in answers) / len(answers)


@pytest.fixture(scope="module")
def new_photos(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("new"), dict.fromkeys("rgb", 60), seed=9)


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["final=true"],
        ["model.head=linear", "epochs=2"],
        ["recipe=unfreeze", "epochs=2", "tta=true"],
        ["model=cnn2block", "data.size=16", "epochs=4", "final=true", "folds=2"],
        ["finetune=RUN", "epochs=1"],
    ],
    ids=" ".join,
)
def test_every_kind_of_run_knows_strangers_and_keeps_its_own(
    words, backbone, photos, photo_run, inbox, new_photos
):
    run = "run" if words else photo_run
    if words:
        model = [] if words[0].startswith(("model=", "finetune=")) else backbone
        words = [word.replace("RUN", str(photo_run)) for word in words]
        cli(
            "train",
            "data=photos",
            f"data.path={photos}",
            *model,
            *words,
            "report=false",
            "run_dir=run",
        )
    model = cnnlab.load(run)
    assert (
        share_unknown(model, inbox / "strangers") == 1 and share_unknown(model, new_photos) < 0.15
    )
    assert {answer.predicted for answer in model.predict(inbox / "strangers")} <= {*model.classes}


def test_a_kernel_heads_landmarks_are_not_stored_twice(photo_run):
    assert (
        torch.load(photo_run / "checkpoints/best.ckpt")["cnnlab"]["familiar"]["references"] is None
    )


def test_classes_named_like_the_other_answers_stay_apart_from_them(photo_run, inbox):
    content = torch.load(photo_run / "checkpoints/best.ckpt")
    content["cnnlab"]["blueprint"]["classes"] = ["Unreadable", "unsure", "unknown"]
    torch.save(content, "odd.ckpt")
    words = ["predict", "checkpoint=odd.ckpt", f"input={inbox}", "unknown=true"]
    cli(*words, "output=sorted/")
    went = {row["image"]: row["copied_to"] for row in rows("sorted/sorted.csv")}
    assert (went["strangers/4.png"], went["broken.jpg"]) == (
        "(unknown)/4.png",
        "(unreadable)/broken.jpg",
    )
    assert len(list(Path("sorted/unknown").iterdir())) > 5
    assert " (unsure)" in cli(*words, "min_confidence=1")


@pytest.mark.parametrize("name", ["format1", "format1_photos", "format2_photos"])
def test_a_stored_run_says_what_to_run_and_that_works(name, inbox):
    shutil.copytree(STORED / name, "old run")
    data = [f"data.path={STORED / 'photos'}"] if "photos" in name else []
    words = ["predict", "checkpoint=old run", f"input={inbox}/strangers"]
    before = cnnlab.load("old run", precision=32).predict(inbox / "red")
    advice = cli(*words, "unknown=true", status=1).splitlines()[-1]
    cli(*shlex.split(advice)[1:], *data)
    assert "4 unknown" in cli(*words, "unknown=true")
    after = cnnlab.load("old run", precision=32).predict(inbox / "red")
    assert [answer.predicted for answer in before] == [answer.predicted for answer in after]


def test_so_does_a_checkpoint_without_its_run(inbox):
    shutil.copy(STORED / "format1_photos/checkpoints/best.ckpt", "alone.ckpt")
    words = ["predict", f"input={inbox}/strangers", "unknown=true"]
    advice = cli(*words, "checkpoint=alone.ckpt", status=1).splitlines()[-1]
    advice = advice.replace("FOLDER", str(STORED / "photos"))
    cli(*shlex.split(advice)[1:], "epochs=1", "report=false", "run_dir=new")
    assert "4 unknown" in cli(*words, "checkpoint=new")


def test_a_network_whose_last_layer_is_never_called_knows_strangers(photos, inbox, monkeypatch):
    Path("spare.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Module):\n"
        "    def __init__(self, num_classes):\n"
        "        super().__init__()\n"
        "        self.conv, self.spare = nn.Conv2d(3, num_classes, 3), nn.Linear(2, 2)\n"
        "    def forward(self, images):\n"
        "        return self.conv(images).mean((2, 3))\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    words = ["data=photos", f"data.path={photos}", "data.size=16", "epochs=1", "report=false"]
    cli("train", *words, "model._target_=spare.Net", "run_dir=run")
    assert share_unknown(cnnlab.load("run", trust=["spare.Net"]), inbox / "strangers") == 1
