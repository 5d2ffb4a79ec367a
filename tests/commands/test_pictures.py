"""Deep, long and blank pictures, from training to prediction."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from making import ROOT, cli, metrics, photo_folder, picture, rows, save
from PIL import Image
from scans import save_dicom, scan_folder, shades

import cnnlab
from cnnlab.data.photos.module import Photos
from cnnlab.errors import UserError

QUICK = ["data=photos", "model=cnn2block", "epochs=6", "batch_size=8", "trainer.precision=32"]


def blueprint(run):
    return torch.load(Path(run, "checkpoints/best.ckpt"))["cnnlab"]["blueprint"]


def assert_repeated(run, folder):
    """Evaluate and predict give the answers that training gave."""
    words = [f"checkpoint={run}", "trainer.precision=32"]
    cli("evaluate", *words, "report=false", "run_dir=again")
    cli("predict", *words, f"input={folder}", "output=new.csv")
    for file in ("again/predictions.csv", "new.csv"):
        found = {row["image"]: float(row["confidence"]) for row in rows(file)}
        for row in rows(Path(run, "predictions.csv")):
            assert found[row["image"]] == pytest.approx(float(row["confidence"]), abs=1e-4)


def exported(run):
    cli("export", f"checkpoint={run}")
    session = onnxruntime.InferenceSession("model.onnx")
    return session, session.get_modelmeta().custom_metadata_map


def test_one_scene_gives_the_same_pixels_in_any_unit():
    units = {"u2": (1023, 0), "i2": (1000, -1000), "f4": (1.45, 0), "f8": (1e-4, 0)}
    pixels = []
    for kind, unit in units.items():
        for seed, side in enumerate(["train", "val", "test"]):
            scan_folder(f"{kind}/{side}", *unit, kind, seed, count=5)
        pixels.append(Photos(path=kind, size=16).splits.test.load().astype(int))
    assert pixels[0][5:].min() > 128 > pixels[0][:5].max()
    assert np.ptp(pixels, axis=0).max() <= 1


def test_the_range_comes_from_training_images_alone():
    scan_folder("set/train")
    scan_folder("set/val", offset=-9000, seed=1, count=3)
    scan_folder("set/test", offset=5000, seed=2, count=3)
    data = Photos(path="set", size=16)
    low, high = data.model_arguments()["intensity_range"]
    assert -1000 <= low < -900 and -200 < high <= 0
    assert any("12 of 52 pictures decode to a blank" in note for note in data.splits.notes)
    given = Photos(path="set", size=16, intensity_range=[-9000, 6000]).model_arguments()
    assert given["intensity_range"] == [-9000, 6000]


def test_every_command_uses_the_stored_range():
    scan_folder("scans")
    cli("train", *QUICK, "data.path=scans", "data.size=16", "report=false", "run_dir=run")
    low, high = span = blueprint("run")["intensity_range"]
    assert metrics("run")["test"]["accuracy"] == 1
    assert_repeated("run", "scans")

    values = tifffile.imread("scans/dark/0.tif")
    pictures = ["scans/dark/0.tif", Image.open("scans/dark/0.tif"), values, values.astype(float)]
    answers = [a.probabilities["dark"] for a in cnnlab.load("run", precision=32).predict(pictures)]
    session, about = exported("run")
    grey = ((values - low) * 255 / (high - low)).clip(0, 255).round().astype(np.uint8)
    images = np.asarray(Image.fromarray(grey).convert("RGB").resize((16, 16), Image.BILINEAR))
    assert json.loads(about["intensity_range"]) == span
    expected = session.run(None, {"images": images[None]})[0][0, 0]
    assert answers == pytest.approx([expected] * 4, abs=1e-4)

    scan_folder("more", scale=1100, seed=1)
    cli("train", "finetune=run", "data.path=more", "epochs=1", "report=false", "run_dir=tuned")
    cli("train", "resume=run", "epochs=7")
    assert blueprint("tuned")["intensity_range"] == blueprint("run")["intensity_range"] == span
    changed = cli("train", "finetune=run", "data.intensity_range=[0,1]", status=1)
    assert "cannot change" in changed
    scan_folder("far", offset=4000, seed=2)
    assert "outside the intensity range" in cli(
        "evaluate", "checkpoint=run", "data.path=far", status=1
    )


def test_each_member_of_an_ensemble_keeps_its_own_range():
    words = [*QUICK, f"data.path={scan_folder('scans')}", "data.size=16", "report=false"]
    cli("train", "-m", *words, "seed=0,1", "run_dir=sweep")
    cli("train", *words, "data.intensity_range=[-1500,500]", "run_dir=wide")
    first, second = (file.parent for file in Path("sweep").glob("*/metrics.json"))
    assert blueprint(first)["intensity_range"] == blueprint(second)["intensity_range"] is not None
    *alone, together = (
        np.array([one.probabilities["dark"] for one in cnnlab.load(runs).predict("scans")])
        for runs in (first, "wide", [first, "wide"])
    )
    assert together == pytest.approx(np.mean(alone, 0), abs=0.02)


def test_a_run_of_format_1_still_scales_by_the_files_type():
    grey = np.asarray(picture(0).convert("L")) // 16
    deep = save(Image.fromarray(grey.astype(np.uint16) * 257), "deep.png")
    clear, white = Image.new("RGBA", (32, 32)), Image.new("RGB", (32, 32), "white")
    clear.paste("white", (8, 8, 20, 20))
    found = cnnlab.load(ROOT / "tests/stored/format1_photos").predict([deep, grey, clear, white])
    assert found[0].probabilities == pytest.approx(found[1].probabilities)
    assert found[2].probabilities == pytest.approx(found[3].probabilities)


def test_the_scans_of_one_patient_stay_together():
    for number in range(48):
        stored, name = shades(number, number % 2) * 4095, f"scans/{'ab'[number % 2]}/{number}.dcm"
        save_dicom(name, stored, PatientID=f"X{number // 4}")
    assert "PatientID" in cli("inspect", *QUICK[:2], "data.path=scans", "run_dir=out")
    found = rows("out/split.csv")
    assert all(row["group"] == f"X{int(Path(row['image']).stem) // 4}" for row in found)
    assert len({(row["group"], row["split"]) for row in found}) == 12


@pytest.mark.parametrize("is_pretrained", [False, True])
def test_a_padded_oblong_serves_every_command(photos, backbone, is_pretrained):
    model = backbone[:2] if is_pretrained else ["model=speednet", "epochs=2"]
    words = ["data=photos", f"data.path={photos}", "trainer.precision=32", "run_dir=run"]
    cli("train", *words, *model, "data.size=[32,96]", "data.fit=pad")
    assert (blueprint("run")["image_shape"], blueprint("run")["fit"]) == ([32, 96, 3], "pad")
    assert_repeated("run", photos)
    session, about = exported("run")
    assert about["fit"] == "pad" and session.get_inputs()[0].shape[1:] == [32, 96, 3]
    cli("train", "finetune=run", "epochs=1", "report=false", "run_dir=tuned")
    assert blueprint("tuned")["fit"] == "pad"
    assert "cannot change" in cli("train", "finetune=run", "data.fit=squash", status=1)


def test_thumbnails_depend_on_no_size_or_fit():
    for number in range(4):
        save(picture(number, size=(1300, 1100)), f"large/{'ab'[number % 2]}/{number}.jpg")
    first, *others = (
        Photos(path="large", **keys).photos.store.thumbnails
        for keys in ({"size": 32}, {"size": 600}, {"size": [16, 64], "fit": "pad"})
    )
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    "key", ["size=[32]", "size=[32,4]", "fit=crop", "intensity_range=[5,1]", "intensity_range=7"]
)
def test_nonsense_is_refused_by_its_key(photos, key):
    printed = cli("inspect", *QUICK[:2], f"data.path={photos}", f"data.{key}", status=1)
    assert f"data.{key.partition('=')[0]}" in printed


def test_a_blank_is_named_and_a_set_of_them_is_refused():
    photo_folder("some", {"a": 5, "b": 5})
    save(Image.new("RGB", (30, 30)), "some/a/lens_cap.png")
    notes = Photos(path="some", size=16, fit="pad").splits.notes
    assert "1 of 11 pictures decode to a blank of one colour (a/lens_cap.png)." in notes
    for number in range(10):
        save(Image.new("RGBA", (30 + number, 30)), f"clear/{'ab'[number % 2]}/{number}.png")
        colour = ["red", "blue"][number % 2]
        save(Image.new("RGB", (30 + number, 30), colour), f"paint/{colour}/{number}.png")
    with pytest.raises(UserError, match="10 of 10 pictures decode to a blank"):
        Photos(path="clear", size=16, fit="pad").read()
    assert Photos(path="paint", size=16).splits.classes == ["blue", "red"]


def test_a_set_of_many_bands_gets_one_line():
    for name in ("a/1", "a/2", "b/1", "b/2"):
        Path("bands", name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(f"bands/{name}.tif", np.ones((13, 20, 20), "u2"))
    printed = cli("train", *QUICK, "data.path=bands", status=1)
    assert printed.count("13 bands") == 1


def test_a_zeroed_cache_is_decoded_again(monkeypatch, photos):
    monkeypatch.setenv("CNNLAB_CACHE", "cache")
    shutil.copytree(photos, "twice")
    shutil.copy("twice/red/0.jpg", "twice/red/again.jpg")
    save(Image.open("twice/red/1.jpg").resize((90, 75)), "twice/red/larger.jpg")
    first = Photos(path="twice", size=16).splits
    pixels, groups = first.train.load(), first.train.groups
    for file in [*Path("cache").glob("photos/*/*.bin"), *Path("cache").glob("copies/*/links.npy")]:
        whole, header = file.read_bytes(), 128 * (file.suffix == ".npy")
        file.write_bytes(whole[:header].ljust(len(whole), b"\0"))
        again = Photos(path="twice", size=16).splits
        assert np.array_equal(again.train.load(), pixels), file
        assert np.array_equal(again.train.groups, groups) and file.read_bytes() == whole


def test_a_file_beside_each_photo_does_not_hide_a_broken_one():
    birds = photo_folder("birds", {"owl": 15, "wren": 15})
    for photo in list(birds.rglob("*.jpg")):
        photo.with_suffix(".xml").write_text("<annotation/>")
    (birds / "wren/9.jpg").write_text("<html>")
    printed = cli("inspect", "data=photos", "data.path=birds", "data.size=16", "run_dir=seen")
    assert [line for line in printed.splitlines() if line.startswith("Skipped")] == [
        "Skipped 30 .xml files, such as owl/0.xml: not images",
        "Skipped wren/9.jpg: not an image",
    ]
