"""The page in a real browser. $SCREENSHOTS names a folder for pictures of it."""

import os
import shutil
from pathlib import Path

import pytest
from making import metrics
from playwright.sync_api import expect
from reviewing import serving

from cnnlab.data.photos.manifest import REVIEWED
from cnnlab.spreadsheet import read_csv

SLOW = {"timeout": 200_000}


def look(page, name):
    page.wait_for_function(
        "() => [...document.querySelectorAll('figure img')].every(i => i.naturalWidth)"
    )
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"review-{name}-{width}.png"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def decided(page, run, count):
    """The sheet's decisions, the oldest first, once the page shows so many."""
    expect(page.locator("[name=decided] small")).to_have_text(str(count))
    rows = [row for row in read_csv(run / "review/corrections.csv") if row["decision"]]
    assert len(rows) == count
    return [(row["image"], row["label"]) for row in rows]


@pytest.mark.parametrize("width", [1280, 375])
def test_keys_and_clicks_decide_and_undo(page, run, inbox, width):
    page.set_viewport_size({"width": width, "height": 760})
    with serving(run, f"input={inbox}") as (address, process):
        page.goto(address)
        expect(page.locator(".tile")).to_have_count(12, **SLOW)
        look(page, "new")
        press(page, "a", "s")
        assert sorted(label for _, label in decided(page, run, 12)) == ["=1+1"] * 6 + ["red"] * 6
        press(page, "u", "1")
        assert decided(page, run, 0) == []
        expect(page.locator(".tile")).to_have_count(48)
        look(page, "doubtful")

        # Typed without waiting, each key must still meet the next photo.
        press(page, "s", "k", "x", "r", "i", "m", "g", "Enter", "r")
        page.keyboard.type("<script>sky")
        look(page, "picker")
        press(page, "Enter")
        suspects = read_csv(run / "suspect_labels.csv")
        labels = [suspects[0]["suggested"], suspects[1]["label"], "", "<img src=x>", "<script>sky"]
        names = [row["image"].replace("?", r"\udce9") for row in suspects]
        assert decided(page, run, 5) == list(zip(names, labels, strict=False))
        press(page, "Control+z", "u")
        decided(page, run, 3)
        press(page, "x")  # Undo has gone back to the fourth photo.
        assert decided(page, run, 4)[-1] == (names[3], "")

        press(page, "g", "Shift+ArrowRight")
        page.locator(".tile input").nth(8).click()
        expect(page.locator("#selection")).to_have_text("3 photos selected:")
        look(page, "bulk")
        page.click("#keep")
        assert [name for name, _ in decided(page, run, 7)[4:]] == [names[4], names[5], names[8]]
        press(page, "g", "PageDown")
        expect(page.locator("#range")).to_have_text("49–96 of 125")  # noqa: RUF001

        page.click("[name=decided]")
        press(page, "a", "b")
        assert decided(page, run, 0) == []
        press(page, "3", "ArrowRight")
        expect(page.locator("figure b").first).to_have_text("red")
        expect(page.locator("figure")).to_have_count(2)
        look(page, "copies")
        page.click("#spread")
        assert decided(page, run, 2) == [("red/0.jpg", "red"), ("=1+1/copy.jpg", "red")]
        assert page.locator("body script, img[src=x]").count() == 0

        process.terminate()
        process.wait()
        press(page, "x")
        expect(page.locator("#error")).to_contain_text("nothing more is saved")


def test_training_again_shows_failure_and_then_old_against_new(page, run, backbone):
    weights = Path(backbone[1].removeprefix("model.weights="))
    config = run / "config.yaml"
    config.write_text(config.read_text().replace(str(weights), str(Path("tiny.pt").absolute())))
    with serving(run) as (address, process):
        page.goto(address)
        page.click("#show-training")
        page.click("#start")
        expect(page.locator("#refusal")).to_contain_text("No label has changed")
        press(page, "Escape", "a", "x", "t")
        page.click("#start")
        expect(page.locator("#stage")).to_contain_text("It failed", **SLOW)
        expect(page.locator("#output")).to_contain_text("tiny.pt does not exist")
        look(page, "failed")

        shutil.copy(weights, "tiny.pt")
        page.click("#start")
        page.click("#stop")
        expect(page.locator("#stage")).to_contain_text("was stopped")
        page.click("#start")
        expect(page.locator("#stage")).to_contain_text("Training in")
        look(page, "training")
        expect(page.locator("#result")).to_contain_text("that neither learnt from", **SLOW)
        expect(page.locator("#result")).to_contain_text(REVIEWED)
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 760})
            look(page, "result")
        assert sum(metrics("run-4")["counts"].values()) == 125 - 48
        assert "run-4/corrections.csv" in Path("run-4/config.yaml").read_text()
        links = [link.get_attribute("href") for link in page.locator("#result a").all()]
        refused = []
        page.on("console", lambda message: refused.append(message.text))
        for link in links:
            page.goto(address + link)
            expect(page.locator("body")).to_contain_text(REVIEWED)
        assert len(links) == 2 and not refused
        process.terminate()
        printed = process.stdout.read()
        assert printed.endswith("run-4\n") and "another round" in printed
        assert "To train with them" not in printed
