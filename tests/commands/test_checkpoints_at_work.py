import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from making import ROOT, cli, metrics, photo_folder, picture, rows, save, shell
from PIL import Image

import cnnlab
from cnnlab.data.digits import Digits
from cnnlab.errors import UserError
from cnnlab.models.catalog import NETWORKS


def answers(file):
    return {
        row["image"]: (row["predicted"], pytest.approx(float(row["confidence"]), abs=1e-4))
        for row in rows(file)
    }


def test_evaluate_and_predict_repeat_the_runs_predictions(photo_run, photos):
    cli("evaluate", f"checkpoint={photo_run}", "run_dir=again")
    cli(
        "predict",
        f"checkpoint={photo_run}/checkpoints/best.ckpt",
        f"input={photos}",
        "output=new.csv",
    )
    for row in rows(photo_run / "predictions.csv"):
        for file in ("again/predictions.csv", "new.csv"):
            assert (row["predicted"], float(row["confidence"])) == answers(file)[row["image"]]
    assert metrics("again")["counts"]["test"] == metrics(photo_run)["counts"]["test"]


def test_evaluate_never_scores_photos_that_were_learnt(photo_run, photos):
    shutil.copytree(photos, "grown")
    photo_folder("grown", {"RED/new": 4, "purple": 3}, seed=1)
    printed = cli(
        "evaluate", f"checkpoint={photo_run}", "data=photos", "data.path=grown", "run_dir=out"
    )
    expected = {row["image"] for row in rows(photo_run / "predictions.csv")} | {
        f"RED/new/{n}.jpg" for n in range(4)
    }
    assert {row["image"] for row in rows("out/predictions.csv")} == expected
    learnt = 90 - metrics(photo_run)["counts"]["test"]
    assert f"{learnt} photos are not scored" in printed and len(metrics("out")["skipped"]) == 3


def test_evaluate_knows_learnt_photos_that_were_resized(photo_run, photos):
    for file in photos.glob("*/*"):
        save(Image.open(file).resize((100, 70)), Path("resized", file.relative_to(photos)))
    cli("evaluate", f"checkpoint={photo_run}", "data.path=resized", "report=false", "run_dir=out")
    assert answers("out/predictions.csv").keys() == answers(photo_run / "predictions.csv").keys()


def test_evaluate_refuses_data_with_other_classes(photo_run):
    assert "matched by name" in cli("evaluate", f"checkpoint={photo_run}", "data=digits", status=1)


def test_robustness_falls_as_images_are_spoiled(digits_run):
    cli("evaluate", f"checkpoint={digits_run}", "robustness=true", "run_dir=out")
    found = metrics("out")["robustness"]
    assert (
        found["clean"] == pytest.approx(metrics(digits_run)["test"]["accuracy"])
        and len(found["effects"]) == 6
    )
    assert (
        found["effects"]["rotation"]["accuracy"][2]
        < found["effects"]["rotation"]["accuracy"][0] - 0.2
    )


def test_predict_explains_unreadable_files_and_keeps_names_as_text(photo_run):
    save(picture(0, tint=0), "new/=1+1.jpg")
    Path("new/broken.jpg").write_text("x")
    words = ["predict", f"checkpoint={photo_run}", "input=new"]
    cli(*words, "output=out.csv")
    cli(*words, "output=out.json", "min_confidence=1")
    good, bad = rows("out.csv")
    assert (good["image"], good["predicted"]) == ("'=1+1.jpg", "red") and good["second"] in (
        "green",
        "blue",
    )
    assert (bad["predicted"], bad["note"]) == ("", "not an image")
    assert json.loads(Path("out.json").read_text())[0]["predicted"] == "unsure"
    assert "unreadable: not an image" in cli(*words)


def test_predict_replaces_its_own_output_but_not_the_users_file(photo_run, photos):
    words = ["predict", f"checkpoint={photo_run}", f"input={photos}/red/0.jpg"]
    cli(*words, "output=out.csv")
    cli(*words, "output=out.csv")
    Path("labels.csv").write_text("image,label")
    assert "overwrite=true" in cli(*words, "output=labels.csv", status=1)
    assert Path("labels.csv").read_text() == "image,label"


def test_python_takes_paths_pictures_and_arrays_alike(photo_run, photos):
    model, file = cnnlab.load(photo_run), photos / "blue/3.jpg"
    array = np.asarray(Image.open(file))
    found = model.predict([file, str(file), Image.open(file), array, array / 255]) + model.predict(
        array
    )
    assert len(found) == 6 and {one.predicted for one in found} == {"blue"}
    assert [one.confidence for one in found] == pytest.approx([found[0].confidence] * 6, abs=1e-4)
    with pytest.raises(UserError, match="floats from 0 to 1"):
        model.predict([array * 1.0])


def probabilities(model, pixels):
    return np.array(
        [[one.probabilities[name] for name in model.classes] for one in model.predict(pixels)]
    )


def test_an_ensemble_is_the_mean_of_its_members_in_every_command(digits_run):
    cli("train", "model=cnn2block", "epochs=1", "tta=true", "report=false", "run_dir=other")
    test, both = Digits().splits.test.load(), f"checkpoint=[{digits_run},other]"
    expected = np.mean(
        [probabilities(cnnlab.load(run, precision=32), test) for run in (digits_run, "other")], 0
    )
    cli("evaluate", both, "trainer.precision=32", "run_dir=out")
    cli("export", both, "output=both.onnx")
    assert [float(row["confidence"]) for row in rows("out/predictions.csv")] == pytest.approx(
        expected.max(1), abs=1e-4
    )
    assert (
        np.abs(
            onnxruntime.InferenceSession("both.onnx").run(None, {"images": test})[0] - expected
        ).max()
        < 1e-4
    )
    assert not np.allclose(
        probabilities(cnnlab.load("other"), test),
        probabilities(cnnlab.load("other", tta=False), test),
    )


def test_an_ensemble_may_mix_input_sizes(photo_run, photos):
    cli(
        "train",
        "data=photos",
        f"data.path={photos}",
        "model=speednet",
        "data.size=20",
        "epochs=3",
        "report=false",
        "run_dir=small",
    )
    cli("evaluate", f"checkpoint=[small,{photo_run}]", "run_dir=out")
    assert metrics("out")["test"]["accuracy"] > 0.9
    printed = cli("export", f"checkpoint=[small,{photo_run}]")
    assert printed.startswith("Exporting") and "match PyTorch" in printed


@pytest.mark.parametrize("model", NETWORKS)
def test_every_model_exports_as_one_file_that_agrees_with_pytorch(model, backbone):
    words = [
        *(backbone if model == "pretrained" else []),
        "augment.standardize=true",
        "++trainer.limit_train_batches=2",
    ]
    cli(
        "train", f"model={model}", *words, "epochs=1", "batch_size=8", "report=false", "run_dir=run"
    )
    cli("export", "checkpoint=run", "output=out/model.onnx")
    session, test = onnxruntime.InferenceSession("out/model.onnx"), Digits().splits.test[:7].load()
    assert (
        np.abs(
            session.run(None, {"images": test})[0]
            - probabilities(cnnlab.load("run", precision=32), test)
        ).max()
        < 1e-4
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("0123456789")
    assert list(Path("out").iterdir()) == [Path("out/model.onnx")]


def test_bad_checkpoints_get_a_clear_error(digits_run):
    good = digits_run / "checkpoints/best.ckpt"
    os.truncate(shutil.copy(good, "cut.ckpt"), 5000)
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save({"path": Path()}, "pickled.ckpt")
    torch.save(torch.load(good) | {"cnnlab": {"format": 99}}, "newer.ckpt")
    for name, message in {
        "cut": "cut off",
        "foreign": "another program",
        "pickled": "not a cnnlab",
        "newer": "format 99",
    }.items():
        assert message in cli("evaluate", f"checkpoint={name}.ckpt", status=1)


@pytest.mark.parametrize("where", [("blueprint", "network"), ("config", "data", "_target_")])
def test_a_checkpoint_runs_no_code_of_its_choosing(digits_run, where, monkeypatch):
    Path("payload.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    content = torch.load(digits_run / "checkpoints/best.ckpt")
    node = content["cnnlab"]
    for key in where[:-1]:
        node = node[key]
    node[where[-1]] = "payload.Thing"
    torch.save(content, "odd.ckpt")
    for words in (["evaluate", "checkpoint=odd.ckpt"], ["train", "finetune=odd.ckpt"]):
        assert "trust=[payload.Thing]" in cli(*words, status=1)
    assert not Path("ran").exists()


def test_predicting_does_not_wait_for_lightning_or_torchvision(digits_run, photos):
    words = ["predict", f"checkpoint={digits_run}", f"input={photos}/red/0.jpg"]
    printed = shell(*words, command=[sys.executable, "-X", "importtime", "-m", "cnnlab"])
    assert " cnnlab.inference.predictor\n" in printed and "runners-up" in printed
    assert " lightning." not in printed and " torchvision." not in printed


@pytest.mark.parametrize("output", ["out.csv", "out.json"])
def test_predict_keeps_an_output_that_was_edited(photo_run, photos, output):
    words = ["predict", f"checkpoint={photo_run}", f"input={photos}/red", f"output={output}"]
    cli(*words)
    Path(output).write_text(edited := Path(output).read_text().replace("red", "pink"))
    assert "overwrite=true" in cli(*words, status=1) and Path(output).read_text() == edited
    cli(*words, "overwrite=true")
    assert "pink" not in Path(output).read_text()


def test_predict_writes_through_a_link(photo_run, photos):
    words = ["predict", f"checkpoint={photo_run}"]
    cli(*words, f"input={photos}/red", "output=out/real.csv")
    Path("link.csv").symlink_to("out/real.csv")
    cli(*words, f"input={photos}/red/0.jpg", "output=link.csv")
    assert Path("link.csv").is_symlink() and len(rows("out/real.csv")) == 1


def test_predict_accounts_for_every_file(photo_run):
    photo_folder("inbox", {"red": 2})
    save(Image.new("RGB", (20, 20)), "inbox/black.png")
    Path("inbox/broken.jpg").write_text("x")
    Path("inbox/clip.mov").write_text("x")
    printed = cli(
        "predict", f"checkpoint={photo_run}", "input=inbox", "output=out.csv", "min_confidence=1"
    )
    assert "3 unsure, 1 unreadable" in printed and "no picture: clip.mov" in printed
    assert "the picture is blank" in rows("out.csv")[0]["note"]


def test_confidence_that_is_not_calibrated_says_so(photo_run, photos):
    last, photo = photo_run / "checkpoints/last.ckpt", f"input={photos}/red/0.jpg"
    cli("train", "data.val_fraction=0", "epochs=1", "report=false", "run_dir=unchecked")
    assert "calibrated" not in cli("predict", f"checkpoint={photo_run}", photo)
    assert cnnlab.load(photo_run).calibrated
    for checkpoint in (last, "unchecked"):
        assert "not calibrated" in cli("predict", f"checkpoint={checkpoint}", photo)
        with pytest.warns(UserWarning, match="not calibrated"):
            assert not cnnlab.load(checkpoint).calibrated


def test_onnxruntimes_telemetry_is_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    code = "import os, cnnlab.inference.onnx_engine; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert shell(command=[sys.executable, "-c", code]) == "1\n"


def test_export_keeps_a_changed_file(digits_run):
    cli("export", f"checkpoint={digits_run}")
    Path("model.onnx").write_bytes(Path("model.onnx").read_bytes() + b"more")
    assert "overwrite=true" in cli("export", f"checkpoint={digits_run}", status=1)


def test_a_transform_that_a_stored_run_named_and_never_used_stays_unused():
    shutil.copytree(ROOT / "tests/stored/format1", "old")
    shutil.copytree("old", "named")
    config = yaml.safe_load(Path("named/config.yaml").read_text())
    config["augment"]["_target_"] = "no.such.Class"
    Path("named/config.yaml").write_text(yaml.safe_dump(config))
    for run in ("old", "named"):
        cli("train", f"resume={run}", "epochs=5")
    assert metrics("named")["test"] == metrics("old")["test"]
