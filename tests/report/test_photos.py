"""The report as a reader uses it, in a real browser."""

import json
import re
import shlex
import shutil
import urllib.request
from collections import Counter

import numpy as np
import pytest
from browsing import WIDTHS, column, visit
from making import ROOT, cli, metrics, photo_folder, picture, save
from PIL import ExifTags, Image
from playwright.sync_api import expect

from cnnlab.data.decode import fit
from cnnlab.data.rendering import Rendering
from cnnlab.report import pictures
from cnnlab.report.gallery import Gallery, Tile
from cnnlab.spreadsheet import read_csv, write_csv

CLASSES = ["</script><script>alert(1)</script>", 'it\'s "b" <!--<script>', "a long name " * 5 + "c"]
FOLDER = "<img src=x onerror=alert(1)> '\"#%3F<"  # With its files, it spells `</script>`.


@pytest.fixture(scope="module")
def run(tmp_path_factory, backbone):
    """On wide photos with hostile names. A third are mislabelled, and one is there twice."""
    home = tmp_path_factory.mktemp("my home's")
    labels = {}
    for number in range(150):
        name, tint = f"{FOLDER}/script>{number}.jpg", number % 3
        save(picture(number, tint, size=(600, 300)), home / "set" / name)
        labels[name] = CLASSES[(tint + (number % 10 > 6)) % 3]
    shutil.copy(home / "set" / FOLDER / "script>0.jpg", home / "set/twin.jpg")
    labels["twin.jpg"] = CLASSES[1]
    sheet = home / "labels.csv"
    write_csv(sheet, ["image", "label"], labels.items())
    data = ["data=photos", f"data.path={home / 'set'}", f"data.labels={sheet}", "folds=3"]
    cli("train", *data, *backbone, "min_precision=0.6", f"run_dir={home / 'run'}")
    return home / "run"


def names_in(holder):
    while (more := holder.locator(".more:visible")).count():
        more.first.click()
    return holder.locator(".tile small").all_inner_texts()


@pytest.mark.parametrize("width", WIDTHS)
def test_every_mistake_and_disputed_label_is_reached(page, run, width):
    requests = visit(page, run / "report.html", width)
    answers, classes = read_csv(run / "cv_predictions.csv"), metrics(run)["classes"]
    wrong = [row for row in answers if row["label"] != row["predicted"]]
    assert len(wrong) > 30 and sorted(classes) == sorted(CLASSES)
    assert sorted(names_in(page.locator("#mistakes"))) == sorted(row["image"] for row in wrong)
    for label, answer in Counter((row["label"], row["predicted"]) for row in answers):
        row = page.locator(".matrix tbody tr").nth(classes.index(label))
        row.locator("td").nth(classes.index(answer)).click()
        cell = [r["image"] for r in answers if (r["label"], r["predicted"]) == (label, answer)]
        assert sorted(names_in(page.locator("#set"))) == sorted(cell)
        assert page.locator("#set img").count() == len(cell)
        page.keyboard.press("Escape")
    page.locator("#results").get_by_role("button", name=CLASSES[0], exact=True).click()
    missed = names_in(page.locator("#set section").first)
    assert sorted(missed) == sorted(row["image"] for row in wrong if row["label"] == CLASSES[0])
    page.keyboard.press("Escape")

    ranked, holder = read_csv(run / "suspect_labels.csv"), page.locator("[data-list=suspects]")
    shown = names_in(holder)
    assert shown == [row["image"] for row in ranked[: len(shown)]]
    assert len(shown) >= sum(float(row["score"]) > 0.5 for row in ranked) > 30
    assert not any("%" in text for text in holder.locator(".tile b").all_inner_texts())
    first, second = (tile.bounding_box() for tile in page.locator("#conflicts .tile").all())
    assert first["y"] == second["y"] and "The same photo" in page.inner_text("#conflicts")
    assert "twin.jpg" in names_in(page.locator("#conflicts")) and not requests


@pytest.mark.parametrize("width", WIDTHS)
def test_the_keyboard_alone_leads_from_the_contents_to_a_large_photo_and_back(page, run, width):
    requests, press = visit(page, run / "report.html", width), page.keyboard.press
    focused, viewer = page.locator(":focus"), page.locator("#viewer")

    def tab_to(attribute, start):
        for _ in range(40):
            press("Tab")
            if (focused.get_attribute(attribute) or "").startswith(start):
                return
        raise AssertionError(f"Tab never reaches {start}")

    tab_to("href", "#matrix")
    press("Enter")
    tab_to("data-cell", "0 0")
    for key in ("ArrowRight", "ArrowDown", "ArrowUp", "Enter"):
        press(key)
    tab_to("class", "tile")
    press("Enter")
    names = page.locator("#set .tile small").all_inner_texts()
    for name, key in ((names[0], "ArrowRight"), (names[1], "ArrowLeft"), (names[0], "Tab")):
        expect(viewer.locator("h2")).to_have_text(name)
        press(key)
    row = next(row for row in read_csv(run / "cv_predictions.csv") if row["image"] == names[0])
    answer = viewer.locator(".answer").first
    assert viewer.locator(".answer").count() == 3 and row["label"] in viewer.inner_text()
    assert answer.locator("span").inner_text() == row["predicted"] != row["label"]
    shown = float(answer.locator("b").inner_text()[:-1])
    assert shown == pytest.approx(100 * float(row["confidence"]), abs=0.51)
    photo, heat = viewer.locator("#photo img"), viewer.locator("canvas")
    assert photo.evaluate("photo => [photo.naturalWidth, photo.naturalHeight]") == [512, 256]
    box = photo.bounding_box()
    assert box["width"] > 320 and box["width"] == pytest.approx(2 * box["height"], abs=2)
    assert heat.bounding_box()["width"] == pytest.approx(box["width"], abs=1)
    assert viewer.evaluate("dialog => dialog.scrollWidth == dialog.clientWidth")
    page.screenshot(path="viewer.png")
    original = viewer.get_by_text("Open the original").get_attribute("href")
    assert original == (run.parent / "set" / names[0]).as_uri()
    press("Escape")
    assert focused.get_attribute("title") == names[0]
    press("Escape")
    assert focused.get_attribute("data-cell").startswith("0 1") and not requests


@pytest.mark.parametrize("width", WIDTHS)
def test_it_opens_with_the_score_and_advice_and_its_tables_sort(page, run, width):
    visit(page, run / "report.html", width)
    page.screenshot(path="report.png", full_page=True)
    found = metrics(run)
    assert f"{found['seconds']['total']:.1f} s" in page.inner_text(".cards")
    assert found["advice"][0]["finding"] in page.inner_text("#next")
    commands = [each["command"] for each in found["advice"] if each["command"]]
    assert page.locator("#next code").all_text_contents() == commands != []
    for link in page.locator("nav a").all():
        link.click()
        expect(page.locator(f"{link.get_attribute('href')} > h2")).to_be_in_viewport()
    table = page.locator("#results table")
    areas = sorted(f"{each['auroc']:.3f}" for each in found["cv"]["per_class"].values())
    for expected in (areas, areas[::-1]):
        table.get_by_role("button", name="AUROC").press("Enter")
        assert column(table, 6) == expected
    layers = page.locator("#model table")
    layers.get_by_role("button", name="parameters").click()
    assert column(layers, 4) == [f"{n:,}" for n in sorted(x["parameters"] for x in found["layers"])]


def test_its_commands_can_be_copied_and_run(page, digits_run, run, monkeypatch):
    monkeypatch.chdir(photo_folder("new", {"inbox": 3}))
    for folder, expected in ((digits_run, "min_confidence={value}"), (run, "input=.")):
        visit(page, folder / "report.html", 1200)
        threshold = metrics(folder)["thresholds"][0]
        card = page.locator(".thresholds .card").first
        assert (
            f"{threshold['test']['passed']} of {threshold['test']['images']}" in card.inner_text()
        )
        card.get_by_role("button", name="Copy").click()
        page.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
        page.keyboard.press("Control+V")
        program, *words = shlex.split(page.input_value("textarea"))
        assert program == "cnnlab" and words[-1] == expected.format(**threshold)
        assert "inbox/2.jpg" in cli(*words)
    assert shlex.split(page.inner_text("#labels code")) == ["cnnlab", "review", str(run)]


def test_a_full_page_shares_its_room_and_says_what_is_missing(page, run, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_BYTES", 250_000)
    cli("report", shutil.copytree(run, "run"))
    visit(page, "run/report.html", 1200)
    album = json.loads(page.text_content("#album"))
    mistakes = [album["photos"][number] for number in album["lists"]["mistakes"]]
    pictured = [photo for photo in mistakes if "url" in photo]
    cells = [{(each["label"], each["answer"]) for each in some} for some in (mistakes, pictured)]
    assert cells[0] == cells[1] and all("heat" in photo for photo in pictured)
    missing = re.search(r"so (\d+) of the mistakes are not pictured", page.inner_text("#mistakes"))
    assert int(missing[1]) == len(mistakes) - len(pictured) > 0
    names_in(page.locator("#mistakes"))
    page.locator("#mistakes .absent").first.click()
    expect(page.locator("#photo img")).to_have_js_property("naturalWidth", 600)


@pytest.mark.parametrize("how", ["squash", "pad"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_photo_that_there_was_no_time_to_read_keeps_its_shape(how, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = save(Image.new("RGB", (200, 100), "white"), "turned", format=kind, exif=exif)
    pixels = fit(Image.new("RGB", (100, 200), "white"), (64, 64, 3), how)
    tiles = [Tile(pixels, "a", file=str(file)) for _ in range(20)]
    pictures.add_pictures(Gallery(batch=tiles), Rendering(how), seconds=0)
    assert (tiles[0].picture.size, tiles[-1].picture.size) == ((100, 200), (32, 64))
    with urllib.request.urlopen(tiles[-1].picture.url) as stream:
        assert np.asarray(Image.open(stream)).min() > 240


@pytest.mark.parametrize("name", ["format1", "format1_photos", "format2_photos"])
def test_a_run_of_an_earlier_release_is_drawn(page, name):
    data = [f"data.path={ROOT / 'tests/stored/photos'}"] if "photos" in name else []
    cli("report", shutil.copytree(ROOT / "tests/stored" / name, "old"), *data)
    visit(page, "old/report.html", 360)
    page.locator(".matrix td button").first.click()
    page.locator("#set .tile").first.click()
    expect(page.locator("#viewer .answer").first).to_be_visible()
