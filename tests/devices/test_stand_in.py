"""The commands on a device that is not the CPU. `stand_in` says what it checks."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from making import ROOT, cli, metrics, photo_folder, rows, shell

import cnnlab

WATCHED = ["train", "++callbacks.steps._target_=__main__.Steps"]
BRIEF = [*WATCHED, "epochs=1", "batch_size=300", "report=false"]
EFFECTS = [
    "flip=true",
    "rotation=5",
    "jitter=0.1",
    "cutout=2",
    "noise=0.1",
    "mixup=0.2",
    "cutmix=1",
]
STORED = ROOT / "tests" / "stored"
PHOTOS = [*WATCHED, "data=photos", "data.path=PHOTOS", "BACKBONE", "batch_size=16"]
TRAININGS = {
    "speednet": [*WATCHED, "model=speednet", "model.width=8", "epochs=1", "ema=0.9"],
    "cnn3block": [*BRIEF, "model=cnn3block", *(f"augment.{e}" for e in EFFECTS), "loss=focal"],
    "resnet20": [*BRIEF, "model=resnet20", "++trainer.gradient_clip_val=1"],
    "finetuned": [*BRIEF, "finetune=speednet"],
    "unfrozen": [*PHOTOS, "recipe=unfreeze", "epochs=2", "report=false"],
    "linear": [*PHOTOS, "model.head=linear", "epochs=2", "report=false"],
    "kernel": PHOTOS,
    "tags": [
        *PHOTOS,
        f"data.path={STORED}/photos",
        f"data.labels={STORED}/tags.csv",
        "batch_size=4",
    ],
    "more_classes": [*WATCHED, "finetune=kernel", "data.path=OTHERS", "batch_size=8", "epochs=1"],
}
OTHERS = {
    "resumed": ["train", "resume=cnn3block", "epochs=2", "callbacks=none"],
    "folds": ["train", "data=photos", "data.path=PHOTOS", "BACKBONE", "folds=2", "report=false"],
    "lr": ["train", "model=mnist_cnn", "lr=auto", "epochs=1", "batch_size=300", "report=false"],
    "evaluate": ["evaluate", "checkpoint=speednet", "robustness=true", "tta=full", "run_dir=out"],
    "ensemble": ["evaluate", "checkpoint=[kernel,unfrozen]", "report=false"],
    "predict": ["predict", "checkpoint=kernel", "input=PHOTOS", "unknown=true", "output=a.csv"],
}


@pytest.fixture(scope="module")
def home(tmp_path_factory, photos, backbone):

    home = tmp_path_factory.mktemp("stand_in")
    others = photo_folder(home / "others", {"red": 8, "new": 8}, seed=1)
    commands = {name: [*words, f"run_dir={name}"] for name, words in TRAININGS.items()} | OTHERS
    commands["export"] = ["export", "checkpoint=kernel", "output=model.onnx"]

    def spelt(word):
        word = word.replace("PHOTOS", str(photos)).replace("OTHERS", str(others))
        return backbone if word == "BACKBONE" else [word]

    filled = {name: [each for w in words for each in spelt(w)] for name, words in commands.items()}
    path = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
    places = {"PYTHONPATH": path, "CNNLAB_CACHE": str(home / "cache")}
    program = [sys.executable, str(Path(__file__).with_name("on_stand_in.py"))]
    shell(json.dumps(filled), command=program, cwd=home, env=os.environ | places)
    return home


def seen(home, name):
    outcome = json.loads((home / "seen.json").read_text())[name]
    assert not outcome.get("error"), outcome["error"]
    return outcome


def test_the_commands_run_on_a_device_that_refuses_mixing_and_no_step_reads_from_it(home, photos):
    """One test, so that tests which run side by side do not each start the process."""
    assert seen(home, "misuses") == {
        **dict.fromkeys(["add", "add to the host", "cat", "layer", "index", "numpy"], "refused"),
        **dict.fromkeys(["item", "if", "list", "cpu", "mask"], "read"),
        "number": "fine",
    }
    for name in TRAININGS:
        steps = seen(home, name)["steps"]
        assert steps and steps == [["standin", []]] * len(steps), name
        assert metrics(home / name)["hardware"]["device"].startswith("STANDIN")
    assert {"_sample_dirichlet", "convolution_backward"} <= set(seen(home, "cnn3block")["computed"])
    for name in OTHERS:
        assert "convolution" in seen(home, name)["computed"], name
    seen(home, "export")
    assert_the_cpu_agrees(home, photos)


def assert_the_cpu_agrees(home, photos):
    on_cpu = ["trainer=cpu", "trainer.precision=32", "report=false", "run_dir=cpu"]
    cli("evaluate", f"checkpoint={home / 'speednet'}", "tta=full", *on_cpu)
    assert metrics("cpu")["test"]["accuracy"] == metrics(home / "out")["test"]["accuracy"] > 0.3
    answers = rows(home / "a.csv")
    exported = cnnlab.load(home / "model.onnx").predict([photos / row["image"] for row in answers])
    np.testing.assert_allclose(
        [each.confidence for each in exported],
        [float(row["confidence"]) for row in answers],
        atol=1e-3,
    )
