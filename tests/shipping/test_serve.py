import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import timm
import torch
from making import cli
from PIL import Image
from playwright.sync_api import expect
from serving import serving

import cnnlab


@pytest.fixture(scope="module")
def address(exported):
    with serving(exported, "max_mb=1") as found:
        yield found


def post(address, file, **options):
    with file.open("rb") as content:
        return requests.post(f"{address}/predict", files={"file": content}, params=options).json()


def test_requests_that_arrive_together_share_a_pass_and_keep_their_own_answers(
    address, exported, inbox
):
    files = sorted(inbox.glob("*/*")) * 4
    before = requests.get(f"{address}/health").json()
    with ThreadPoolExecutor(16) as clients:
        answers = list(
            clients.map(lambda n: post(address, files[n], unknown=n % 3 == 0), range(112))
        )
    model, after = cnnlab.load(exported), requests.get(f"{address}/health").json()
    for number, (file, answer) in enumerate(zip(files, answers, strict=True)):
        expected = model.predict(file, unknown=number % 3 == 0)[0]
        assert (answer["image"], answer["predicted"]) == (file.name, expected.predicted)
        assert answer["probabilities"] == pytest.approx(expected.probabilities, abs=1e-4)
    assert after["batches"] - before["batches"] < after["answers"] - before["answers"] == 112


def test_a_bad_upload_is_refused_and_the_server_goes_on(address, inbox):
    good, vast = (inbox / "red/0.jpg").read_bytes(), io.BytesIO()
    Image.new("1", (9000, 9000)).save(vast, "PNG")
    for request, status, message in [
        ({"data": b""}, 400, "empty file"),
        ({"json": {"image": "a.jpg"}}, 400, "not an image"),
        ({"data": good[:700]}, 400, "damaged"),
        ({"data": vast.getvalue()}, 400, "64 megapixels"),
        ({"data": bytes(2_000_000)}, 413, "over 1 MB"),
        ({"data": iter([bytes(600_000)] * 2)}, 413, "over 1 MB"),
        ({"files": {"a": good, "b": good}}, 400, "Too many files"),
        ({"files": {"file": good}, "data": {"unknown": "true"}}, 400, "in the address"),
        ({"data": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}, 400, ""),
        ({"data": good, "params": {"min_confidence": 2}}, 422, "less than or equal to 1"),
    ]:
        response = requests.post(f"{address}/predict", **request)
        assert response.status_code == status and message in response.text
    assert (
        requests.post(f"{address}/predict?min_confidence=1", good).json()["predicted"] == "unsure"
    )
    assert set(requests.get(f"{address}/openapi.json").json()["paths"]) == {
        "/predict",
        "/health",
        "/model",
    }


@pytest.mark.parametrize("width", [1200, 360])
def test_photos_that_are_chosen_or_dropped_get_their_answers(address, inbox, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(address)
    page.get_by_label("Answer “unknown”").check()
    page.set_input_files("#files", [inbox / "red/0.jpg", inbox / "strangers/4.png"])
    drop = """() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["x"], "<b>bold.jpg"));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(drop)
    expect(page.locator(".answer")).to_have_text(["No answer", "red", "unknown"])
    expect(page.locator(".file").first).to_have_text("<b>bold.jpg")
    expect(page.locator(".answered img")).to_have_js_property("naturalWidth", 48)
    expect(page.locator(".answered img")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("kind", ["committee with a partner", "from scratch"])
def test_checkpoint_file_and_endpoint_agree(kind, photos, inbox):
    """One backbone, the third kind that a budget returns, is `exported`."""
    settings = {"model": "speednet", "data.size": 20, "epochs": 2}
    if kind != "from scratch":
        names = ["test_resnet", "test_resnet", "test_vit"]
        for name in names[1:]:
            torch.save(timm.create_model(name).state_dict(), f"{name}.pt")
        model = {"name": names, "weights": [f"{name}.pt" for name in names], "size": [32, 32, 64]}
        settings = {
            "model": model | {"views": [1, 2, 1]},
            "+partner": {"weights": [0.5, 0.5], "settings": {"epochs": 1}},
            "data.size": 64,
        }
    cnnlab.train({"data.path": photos}, settings, data="photos", report=False, run_dir="run")
    cli("export", "checkpoint=run")
    files = sorted(inbox.glob("*/*"))
    expected = cnnlab.load("run", precision=32).predict(files, unknown=True)
    answers = list(map(vars, cnnlab.load("model.onnx", unknown=True).predict(files)))
    with serving("run", "trainer.precision=32", "unknown=true") as address:
        answers += [post(address, file) for file in files]
    for answer, wanted in zip(answers, expected * 2, strict=True):
        assert answer["predicted"] == wanted.predicted
        assert answer["probabilities"] == pytest.approx(wanted.probabilities, abs=1e-4)
        assert answer["strangeness"] == pytest.approx(wanted.strangeness, abs=1e-3)
