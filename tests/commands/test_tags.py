"""Several labels to a photo, through each command."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import requests
from browsing import WIDTHS, visit
from making import cli, metrics, photo_folder, picture, rows, same_weights, save, shell, weights
from PIL import Image
from playwright.sync_api import expect
from reviewing import open_review, serving, split_of, train_again
from serving import serving as serving_model
from sklearn.metrics import average_precision_score

import cnnlab

TAGS = ["<b>lue", "green leaf", "red"]
SCRATCH = ["model=cnn2block", "data.size=16", "epochs=8", "report=false"]
WRONG = "7.jpg"


def tags_of(number):
    return [name for bit, name in enumerate(TAGS) if number >> bit & 1]


def tagged(root, numbers):
    for number in numbers:
        bright = [150 * (name in tags_of(number)) for name in TAGS[::-1]]
        pixels = np.asarray(picture(number)) * 0.4 + bright
        save(Image.fromarray(pixels.astype(np.uint8)), Path(root, f"{number}.jpg"))
    cells = {f"{n}.jpg": "|".join(tags_of(n)) for n in numbers}
    cells |= {WRONG: "red|green leaf"} if WRONG in cells else {}
    Path(root, "labels.csv").write_text(
        "image,tags\n" + "".join(f"{p},{c}\n" for p, c in cells.items())
    )
    return Path(root)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return ["data=photos", f"data.path={tagged(tmp_path_factory.mktemp('tagged'), range(200))}"]


@pytest.fixture(scope="module")
def tag_run(tmp_path_factory, data, backbone):
    run = tmp_path_factory.mktemp("tags") / "run"
    assert "3 tags" in cli("train", *data, *backbone, f"run_dir={run}")
    return run


def average_precision(run, side="test"):
    return metrics(run)[side]["mean_average_precision"]


def test_the_default_learns_tags_and_its_sheets_bear_out_its_score(tag_run):
    answers = rows(tag_run / "cv_predictions.csv")
    has = [[name in row["label"].split(";") for name in TAGS] for row in answers]
    shares = [[float(row[f"p_{name}"]) for name in TAGS] for row in answers]
    assert metrics(tag_run)["classes"] == TAGS and average_precision(tag_run) > 0.95
    assert average_precision(tag_run, "cv") == pytest.approx(
        average_precision_score(has, shares), abs=0.01
    )
    first = rows(tag_run / "suspect_labels.csv")[0]
    assert (first["image"], first["suggested"]) == (WRONG, ";".join(TAGS))
    assert "healthy" in metrics(tag_run)["advice"][0]["finding"]


def test_its_split_reads_back_and_it_evaluates_resumes_and_redraws(tag_run, data, backbone):
    cli("inspect", *data, *backbone, f"data.labels={tag_run / 'split.csv'}", "run_dir=again")
    assert split_of("again") == split_of(tag_run)
    again = cnnlab.evaluate(tag_run, report=False).metrics["test"]
    assert (
        again["per_class"]["red"]["matrix"]
        == metrics(tag_run)["test"]["per_class"]["red"]["matrix"]
    )
    shutil.copytree(tag_run, "run")
    cli("report", "run")
    printed = cli("train", "resume=run", "positive=red", "min_recall=0.9")
    asked = metrics("run")["thresholds"][0]
    assert metrics("run")["test"]["per_class"]["red"]["threshold"] == asked["value"]
    assert "90% recall of red" in printed


def test_a_few_photos_of_one_tag_each_are_scored_as_tags(tag_run, photo_run, data):
    tagged("few", [401, 402, 404, 409])
    assert cnnlab.evaluate(tag_run, "data.path=few", report=False).metrics["test"]["accuracy"] == 1
    refusal = cli("evaluate", f"checkpoint={photo_run}", *data, status=1)
    assert "answers with classes, but the data has tags" in refusal
    assert "cannot mix" in cli(
        "predict", f"checkpoint=[{tag_run},{photo_run}]", "input=few", status=1
    )


@pytest.mark.parametrize(
    "words",
    [
        "augment=mix ema=0.9 tta=true robustness=true",
        "loss=focal lr=auto recipe.keep=f1",
        "loss._target_=torch.nn.BCEWithLogitsLoss folds=2 final=true",
    ],
)
def test_it_trains_from_scratch(data, words):
    cli("train", *data, *SCRATCH, *words.split(), "run_dir=run")
    assert average_precision("run") > 0.9 and metrics("run")["test"]["macro"]["f1"] > 0.85


def test_two_ranks_train_and_a_resumed_run_ends_the_same(data):
    words = ["train", *data, *SCRATCH, "recipe.schedule=constant", "recipe.warmup=0"]
    shell(*words, "trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2", "run_dir=two")
    assert average_precision("two") > 0.9
    cli(*words, "epochs=2", "run_dir=whole")
    cli(*words, "epochs=1", "run_dir=parts")
    cli("train", "resume=parts", "epochs=2")
    assert same_weights(weights("whole"), weights("parts"))
    printed = cli("compare", "parts", "two")
    assert "by mean average precision" in printed and "Old against new" in printed


@pytest.mark.parametrize("recipe", ["probe", "unfreeze"])
def test_it_is_fine_tuned_from_classes_and_from_tags(photo_run, tag_run, data, recipe):
    words = [f"recipe={recipe}", "epochs=1", "report=false"]
    cli("train", f"finetune={photo_run}", *data, *words, "run_dir=first")
    assert metrics("first")["classes"] == TAGS and average_precision("first") > 0.9
    tagged("without_red", [n for n in range(400, 480) if n % 8 < 4])
    cli("train", f"finetune={tag_run}", "data.path=without_red", *words, "run_dir=second")
    assert (
        metrics("second")["classes"] == TAGS and metrics("second")["source_test"]["accuracy"] > 0.8
    )


def test_classes_are_learnt_from_a_model_of_tags(tag_run):
    photo_folder("pets", {"cat": 15, "dog": 15})
    cli("train", f"finetune={tag_run}", "data.path=pets", "recipe=probe", "run_dir=run")
    assert metrics("run")["task"] == "classes" and metrics("run")["test"]["accuracy"] == 1


def test_a_budget_and_a_search(data, backbone):
    cli("train", *data, *backbone, "budget=12s", "folds=false", "report=false", "run_dir=run")
    assert metrics("run")["budget"]["tried"] and average_precision("run") > 0.95
    cli("tune", *data, *backbone, "model.head=linear", "trials=2", "report=false", "run_dir=search")
    assert average_precision("search/winner") > 0.9


def test_a_checkpoint_an_onnx_file_and_the_endpoint_give_the_same_tags(tag_run):
    inbox = tagged("inbox", range(800, 808))
    truth = {f"{n}.jpg": ";".join(tags_of(n)) or "(none)" for n in range(800, 808)}
    cli("export", f"checkpoint={tag_run}", "output=model.onnx")
    cli("export", f"checkpoint={tag_run}", "output=small.onnx", "int8=true")
    for model in (tag_run, "model.onnx", "small.onnx", f"[{tag_run},{tag_run}]"):
        cli("predict", f"checkpoint={model}", "input=inbox", "output=out.json")
        answers = json.loads(Path("out.json").read_text())
        assert {row["image"]: row["predicted"] for row in answers} == truth
    assert answers[4]["p_red"] > 0.5 > answers[3]["p_red"]
    assert "mean average precision" in cli("inspect", "checkpoint=model.onnx")
    for count in (8, 0):
        printed = cli("predict", "checkpoint=model.onnx", "input=inbox", "output=sorted/")
        assert f"Copied {count} photos" in printed
    copies = {each.name: len(list(each.iterdir())) for each in Path("sorted").glob("*/")}
    assert copies == {"_b_lue": 4, "green leaf": 4, "red": 4, "(none)": 1}
    with serving_model("model.onnx") as address:
        answer = requests.post(f"{address}/predict", (inbox / "806.jpg").read_bytes()).json()
    assert answer["classes"] == TAGS[1:] and answer["predicted"] == truth["806.jpg"]


@pytest.mark.parametrize("width", WIDTHS)
def test_the_report_leads_from_a_tag_to_its_false_alarms(page, tag_run, width):
    visit(page, tag_run / "report.html", width)
    expect(page.locator("#together tbody tr")).to_have_count(3)
    page.locator("#results table").get_by_role("button", name=TAGS[0], exact=True).click()
    alarms = page.locator("#set section", has_text="Others taken for it")
    alarms.locator(f".tile[title='{WRONG}']").click()
    expect(page.locator("#facts")).to_contain_text("Labelled green leaf;red")
    expect(page.locator("#heat")).to_contain_text(TAGS[0])


def test_a_review_adds_and_removes_tags_and_trains_again(page, tag_run):
    run = shutil.copytree(tag_run, Path("run").absolute())
    with serving(run) as (address, _):
        page.goto(address)
        expect(page.locator("#viewer")).to_contain_text(WRONG, timeout=100_000)
        for typed, label in (("lue", ";".join(TAGS)), ("red", ";".join(TAGS[:2]))):
            page.keyboard.press("r")
            page.keyboard.type(typed)
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder, "review-tags.png"))
            page.keyboard.press("Enter")
            expect(page.locator("#viewer .answers b").first).to_have_text(label)
    again = split_of(train_again(open_review(run)))
    assert again == split_of(run) | {WRONG: (";".join(TAGS[:2]), split_of(run)[WRONG][1])}
