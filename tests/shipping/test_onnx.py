import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import requests
import torch
from making import ROOT, cli, metrics, rows, shell
from serving import serving

import cnnlab
from cnnlab.config.quick import quick_config
from cnnlab.config.schema import PredictConfig
from cnnlab.data.digits import Digits
from cnnlab.inference.int8 import choosing


def with_threshold(run, threshold):
    content = torch.load(Path(run, "checkpoints/best.ckpt"))
    content["cnnlab"]["blueprint"]["threshold"] = threshold
    torch.save(content, "strict.ckpt")
    return "strict.ckpt"


def with_metadata(file, metadata, name):
    model = onnx.load(file)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, name)
    return name


def test_a_file_answers_as_its_checkpoint_does_and_imports_nothing_slow(exported, photo_run, inbox):
    words = [f"input={inbox}", "unknown=true", "min_confidence=0.5"]
    cli("predict", f"checkpoint={photo_run}", *words, "trainer.precision=32", "output=theirs.csv")
    command = [sys.executable, "-X", "importtime", "-m", "cnnlab"]
    printed = shell("predict", f"checkpoint={exported}", *words, "output=own.csv", command=command)
    assert " onnxruntime\n" in printed
    assert not [name for name in ("torch", "hydra", "rich", "onnx") if f" {name}\n" in printed]
    for own, theirs in zip(rows("own.csv"), rows("theirs.csv"), strict=True):
        assert (own["predicted"], own["note"]) == (theirs["predicted"], theirs["note"])
        assert float(own["confidence"] or 0) == pytest.approx(
            float(theirs["confidence"] or 0), 1e-3
        )
    features = [cnnlab.load(c, precision=32).embed(inbox / "red") for c in (exported, photo_run)]
    assert np.allclose(*features, atol=1e-4)


def test_the_shortcut_past_hydra_reads_words_as_hydra_does(exported, inbox):
    words = [f"checkpoint={exported}", f"input={inbox}/red", "min_confidence=0.99", "tta=false"]
    assert quick_config(PredictConfig, words) and not quick_config(PredictConfig, [*words, "a=1"])
    assert cli("predict", *words) == cli("predict", *words, "trainer=cpu", "trust=[a.B]")
    for word, message in {
        "unknwon=true": "Did you mean unknown?",
        "unknown=yes": "true or false",
        "min_confidence=2": "from 0 to 1",
        "output=": "has no value",
        "tta=true": "export with tta=true",
        "trainer.accelerator=gpu": "runs on the CPU",
    }.items():
        assert message in cli("predict", *words, word, status=1)


def test_files_that_are_not_ours_get_a_message_that_names_onnx(exported, photo_run, inbox):
    Path("cut.onnx").write_bytes(exported.read_bytes()[:5000])
    for name, message in {
        "cut.onnx": "cut off, damaged, or no ONNX model",
        "gone.onnx": "no ONNX file at",
        with_metadata(exported, {}, "foreign.onnx"): "cnnlab export did not write",
        f"[{exported},{photo_run}]": "cannot join an ensemble",
    }.items():
        assert message in cli("predict", f"checkpoint={name}", f"input={inbox}", status=1)
    for words in (["evaluate", f"checkpoint={exported}"], ["train", f"finetune={exported}"]):
        assert "is an ONNX file" in cli(*words, status=1)


def test_a_file_with_the_metadata_of_the_last_release_answers(exported, inbox):
    stored = {each.key: each.value for each in onnx.load(exported).metadata_props}
    old = with_metadata(exported, {k: stored[k] for k in ("classes", "image_shape")}, "old.onnx")
    assert "Answers: 8 red" in cli("predict", f"checkpoint={old}", f"input={inbox}/red")
    assert "not recorded" in cli("inspect", f"checkpoint={old}")
    assert "resume=" in cli(
        "predict", f"checkpoint={old}", f"input={inbox}", "unknown=true", status=1
    )


def test_a_received_model_says_what_it_is_and_no_more(exported, photo_run, photos):
    shutil.copy(photo_run / "checkpoints/best.ckpt", "received.ckpt")
    printed, found = cli("inspect", "checkpoint=received.ckpt"), metrics(photo_run)
    assert printed == cli("inspect", f"checkpoint={exported}")
    assert "3: blue, green, red" in printed and f"cnnlab {found['versions']['cnnlab']}" in printed
    assert f"{(found['cv'] or found['test'])['accuracy']:.2%} accuracy" in printed
    assert "scored on 20" in printed
    for path in (photos, photo_run, ROOT, sys.prefix):
        assert str(path).encode() not in exported.read_bytes()


def test_an_old_checkpoint_is_described_by_its_run_or_says_what_is_not_recorded():
    run = ROOT / "tests/stored/format1"
    printed, test = cli("inspect", f"checkpoint={run}"), metrics(run)["test"]
    weak = [name for name, each in test["per_class"].items() if each["tier"] == "weak"]
    assert (
        f"{test['accuracy']:.2%} accuracy" in printed and "Date           not recorded" in printed
    )
    assert weak and all(
        f"{name} ({test['per_class'][name]['recall']:.0%}" in printed for name in weak
    )
    shutil.copy(run / "checkpoints/best.ckpt", "alone.ckpt")
    assert "Score          not recorded" in cli("inspect", "checkpoint=alone.ckpt")


def test_a_missing_folder_is_said_to_come_from_the_checkpoint(photo_run, photos):
    content = torch.load(photo_run / "checkpoints/best.ckpt")
    content["cnnlab"]["config"]["data"]["path"] = str(Path("elsewhere").absolute())
    torch.save(content, "received.ckpt")
    for words in (["evaluate"], ["export", "int8=true"]):
        printed = cli(*words, "checkpoint=received.ckpt", status=1)
        assert "The checkpoint was trained with data.path=" in printed
    cli("evaluate", "checkpoint=received.ckpt", f"data.path={photos}", "report=false")


def test_a_stored_threshold_travels_and_yields_only_where_it_should(photo_run, inbox):
    strict = with_threshold(photo_run, {"positive": ["blue"], "value": 1e-30})
    cli("export", f"checkpoint={strict}")
    for model in (strict, "model.onnx"):
        answer = cnnlab.load(model).predict(inbox / "red/0.jpg")[0]
        assert (answer.predicted, answer.confidence) == ("blue", answer.probabilities["blue"])
        assert "blue when its probability is at least" in cli("inspect", f"checkpoint={model}")
    for words in ([f"checkpoint={strict}", "tta=true"], [f"checkpoint=[{strict},{photo_run}]"]):
        printed = cli("predict", *words, f"input={inbox}/red")
        assert "Answers: 8 red" in printed and "threshold is not applied" in printed
    words = ["predict", f"checkpoint={with_threshold(photo_run, {'positive': [], 'value': 1.1})}"]
    assert "8 unsure\nBy the stored threshold" in cli(*words, f"input={inbox}/red")
    assert cli(*words, f"input={inbox}/red", "min_confidence=0").endswith("8 red\n")


def test_int8_is_smaller_and_as_right_and_measures_itself_on_validation(digits_run):
    printed = cli("export", f"checkpoint={digits_run}", "int8=true")
    assert "validation images" in printed
    sizes = dict(re.findall(r"(float|int8) +([\d.]+) MB", printed))
    assert float(sizes["int8"]) == round(Path("model.onnx").stat().st_size / 1e6, 2)
    assert float(sizes["int8"]) < float(sizes["float"]) / 2  # So small a file is much graph.
    assert "QLinearConv" in {node.op_type for node in onnx.load("model.onnx").graph.node}
    model, val = cnnlab.load("model.onnx"), Digits().splits.val
    accuracy = np.mean(
        [a.predicted for a in model.predict(list(val.load()))] == val.labels.astype(str)
    )
    assert accuracy == model.card.int8["accuracy"] >= metrics(digits_run)["val"]["accuracy"] - 0.015


def test_int8_keeps_layers_in_float_where_it_must(photo_run, photos, inbox, monkeypatch):
    monkeypatch.setattr(choosing, "_MOST_EXPECTED_LOSS", -1)
    shutil.copytree(photos, "moved")
    printed = cli("export", f"checkpoint={photo_run}", "int8=true", "data.path=moved")
    assert "layers compute in float" in printed
    assert "QLinearConv" not in {node.op_type for node in onnx.load("model.onnx").graph.node}
    cli(
        "predict",
        "checkpoint=model.onnx",
        f"input={inbox}/strangers",
        "unknown=true",
        "output=a.json",
    )
    assert {row["predicted"] for row in json.loads(Path("a.json").read_text())} == {"unknown"}


def test_the_documented_install_answers_without_pytorch_in_under_300_mb(exported, photo_run, inbox):
    plain = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "venv", "slim"], check=True)
    slim = Path("slim").absolute()
    for words in re.findall(
        r"^    pip (.*)", (ROOT / "docs/shipping.md").read_text(), re.MULTILINE
    ):
        subprocess.run([slim / "bin/pip", "-q", *words.split()], cwd=ROOT, env=plain, check=True)
    assert sum(file.lstat().st_size for file in slim.rglob("*")) < 300e6
    own = {"command": [slim / "bin/cnnlab"], "env": plain}
    words = [f"checkpoint={exported}", f"input={inbox}", "unknown=true", "trainer=cpu"]
    assert "Copied 29 photos" in shell("predict", *words, "output=sorted/", **own)
    assert "blue, green, red" in shell("inspect", words[0], **own)
    with serving(exported, **own) as address:
        assert requests.post(f"{address}/predict", (inbox / "red/0.jpg").read_bytes()).ok
    for words in (["train"], ["inspect", f"checkpoint={photo_run}"]):
        assert "without --no-deps" in shell(*words, status=1, **own)
