import json
import shutil
import sys
import urllib.error
import urllib.request
import warnings
from pathlib import Path

import pytest
from browsing import visit
from making import cli, metrics, mnist_c_folder, photo_folder, rows, start, wait_for
from playwright.sync_api import expect
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cnnlab.spreadsheet import read_csv

QUICK = ["model=mnist_cnn", "data.size=16", "epochs=1"]
ODD_NAMES = [
    "<img src=x onerror=alert(1)>",
    "$5_$10",
    "_hidden",
    "猫",
    "no",
    "010",
    "=1+1",
    "[red]",
    "<script>alert('a' + \"b\")<!--",
]


def test_names_stay_text_and_the_page_stands_alone_and_fits_a_phone(page):
    photo_folder("p", dict.fromkeys(ODD_NAMES, 8))
    Path("p/no/<b>.jpg").write_text("broken")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        printed = cli(
            "train",
            "data=photos",
            "data.path=p",
            "model=mnist_cnn",
            "data.size=16",
            "epochs=2",
            "run_dir=run",
        )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(Path("run/report.html").absolute().as_uri())
    text = page.inner_text("body")
    assert all(name in text and name in printed for name in [*ODD_NAMES, "no/<b>.jpg"])
    assert sorted(metrics("run")["classes"]) == sorted(ODD_NAMES) and len(requests) == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    cells = [int(cell) for cell in page.locator(".matrix td").all_inner_texts()]
    assert cells == [count for row in metrics("run")["test"]["confusion_matrix"] for count in row]
    assert not any(
        cell.startswith("=")
        for file in Path("run").glob("*.csv")
        for row in rows(file)
        for cell in row.values()
    )
    assert {row["label"] for row in read_csv(Path("run/split.csv"))} == set(ODD_NAMES)


def test_every_figure_is_a_file_and_is_in_tensorboard(digits_run):
    figures = {file.stem for file in (digits_run / "figures").iterdir()}
    assert figures >= {
        "samples",
        "augmented_batch",
        "loss_curve",
        "accuracy_curve",
        "confusion_matrix",
        "per_class",
        "predictions",
        "confused_pairs",
        "mistakes",
        "reliability",
        "coverage",
    }
    events = EventAccumulator(str(digits_run)).Reload()
    assert set(events.Tags()["images"]) == {
        "val/confusion_matrix",
        *(f"figures/{name}" for name in figures),
    }
    assert events.Scalars("test/accuracy")[0].value == pytest.approx(
        metrics(digits_run)["test"]["accuracy"]
    )


def test_tensorboards_hparams_tab_has_a_row_for_each_run(page, digits_run, port):
    def has_loaded():
        try:
            with urllib.request.urlopen(
                f"http://127.0.0.1:{port}/data/plugin/scalars/tags"
            ) as tags:
                loaded = json.load(tags)
            return all("test/accuracy" in loaded.get(name, {}) for name in runs)
        except urllib.error.URLError:
            return False

    runs = ["digits", "judged", "first/run", "second/run"]
    shutil.copytree(digits_run, "logs/digits")
    cli("evaluate", f"checkpoint={digits_run}", "report=false", "run_dir=logs/judged")
    for name, counts in (("first", {"a": 10, "b": 10}), ("second", dict.fromkeys("abcde", 10))):
        words = ["data=photos", f"data.path={photo_folder(name, counts)}", *QUICK]
        cli("train", *words, "report=false", f"run_dir=logs/{name}/run")
    words = ["--logdir=logs", "--host=127.0.0.1", f"--port={port}", "--load_fast=false"]
    board = start(*words, command=[sys.executable, "-m", "tensorboard.main"])
    try:
        wait_for(has_loaded, board)
        page.goto(f"http://127.0.0.1:{port}/#hparams")
        table = page.locator("tf-hparams-table-view")
        own = {name: metrics(f"logs/{name}")["test"]["accuracy"] for name in runs}
        for name, score in own.items():
            expect(table.get_by_text(f"{score:#.5g}").first).to_be_attached(timeout=30_000)
            expect(table.get_by_text(name, exact=True).first).to_be_attached()
        expect(page.get_by_text("hp_metric")).to_have_count(0)
        groups = table.evaluate("table => table.sessionGroups")
        assert pytest.approx(own) == {
            group["name"]: each["value"]
            for group in groups
            for each in group["metricValues"]
            if each["name"]["tag"] == "test/accuracy"
        }
        settings = {each["name"]: each["hparams"] for each in groups}
        assert settings["first/run"]["data.path"] == str(Path("first").absolute())
        assert settings["digits"]["model"] == "mnist_cnn"
        assert not {"epochs", "lr", "model", "recipe"} & set(settings["judged"])
        page.screenshot(path="hparams.png")
    finally:
        board.kill()


def test_a_report_on_1000_classes_stays_small_and_leads_to_each(page):
    photo_folder("p", {f"class {n}": 3 for n in range(1000)})
    cli(
        "train",
        "data=photos",
        "data.path=p",
        "model=mnist_cnn",
        "data.size=64",
        "epochs=1",
        "batch_size=256",
        "run_dir=run",
    )
    assert len(metrics("run")["classes"]) == 1000 and Path("run/report.html").stat().st_size < 5e6
    visit(page, "run/report.html", 360)
    assert page.evaluate("document.documentElement.scrollHeight") < 15_000
    assert page.locator(".matrix td").count() == 400 and page.locator(".tile").count() < 500
    page.locator("#results .find").fill("class 987")
    page.locator("#results tbody tr:visible button").click()
    expect(page.locator("#set .tile", has_text="class 987/").first.locator("img")).to_be_visible()


def test_inspect_draws_the_data_without_training():
    cli(
        "inspect",
        "data=mnist_c",
        f"data.path={mnist_c_folder('c')}",
        "augment=strong",
        "run_dir=out",
    )
    assert {file.stem for file in Path("out/figures").iterdir()} == {
        "samples",
        "corruptions",
        "class_counts",
        "augmented_batch",
    }
    assert not Path("out/checkpoints").exists()
