"""What a review gains, and how quick its page is. See docs/review.md.

python scripts/bench_review.py flips PHOTOS [key=value ...]   # a tenth of the labels wrong
python scripts/bench_review.py order PHOTOS [key=value ...]   # which new photos to label
python scripts/bench_review.py speed [--new]                  # 100,000 photos
"""

import argparse
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median

import numpy as np
import requests
from PIL import Image
from playwright.sync_api import sync_playwright

from cnnlab.cli import main as cnnlab
from cnnlab.console import quietly
from cnnlab.spreadsheet import read_csv, write_csv

Rows = list[dict[str, str]]


@contextmanager
def reviewing(run: Path, *words: str) -> Iterator[str]:
    command = [sys.executable, "-m", "cnnlab", "review", str(run), *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
            process.communicate()


def train(run: Path, words: list[str], rows: Rows | None = None) -> Path:
    """On the photos, labels and sides of the `rows`, if there are any."""
    if rows:
        cells = ([row["image"], row["label"], row["split"]] for row in rows)
        write_csv(sheet := run.with_suffix(".csv"), ["image", "label", "split"], cells)
        words = [*words, f"data.labels={sheet}"]
    with quietly():
        cnnlab(["train", "data=photos", "report=false", "logger=none", *words, f"run_dir={run}"])
    return run


def review_and_train(address: str, queue: str, count: int, truth: dict[str, str]) -> Path:
    """Give the first photos of a queue their true labels, and run the page's command."""
    shown = requests.get(f"{address}/api/queues/{queue}", {"count": count}).json()
    known = {each["photo"]: truth[each["image"]] for each in shown if each["image"] in truth}
    body = [{"photo": photo, "action": "label", "label": label} for photo, label in known.items()]
    words = shlex.split(requests.post(f"{address}/api/decisions", json=body).json()["command"])
    with quietly():
        cnnlab(words[1:])
    return Path(words[-1].removeprefix("run_dir="))


def accuracy(run: Path, truth: dict[str, str]) -> float:
    answers = read_csv(run / "predictions.csv")
    return 100 * mean(row["predicted"] == truth[row["image"]] for row in answers)


def flips(home: Path, words: list[str], seeds: int) -> None:
    rows = read_csv(train(home / "split", words) / "split.csv")
    truth = {row["image"]: row["label"] for row in rows}
    classes, learnt = sorted(set(truth.values())), [r for r in rows if r["split"] != "test"]
    clean, scores = accuracy(train(home / "clean", words, rows), truth), []
    for seed in range(seeds):
        draw = random.Random(seed)
        wrong = {
            row["image"]: draw.choice([name for name in classes if name != row["label"]])
            for row in draw.sample(learnt, len(learnt) // 10)
        }
        spoiled = [row | {"label": wrong.get(row["image"], row["label"])} for row in rows]
        flipped = train(home / f"flipped{seed}", words, spoiled)
        with reviewing(flipped) as address:
            reviewed = review_and_train(address, "doubtful", len(rows) // 10, truth)
        left = sum(r["label"] != truth[r["image"]] for r in read_csv(reviewed / "split.csv"))
        scores.append((accuracy(flipped, truth), accuracy(reviewed, truth)))
        print(f"seed {seed}: mended {len(wrong) - left} of {len(wrong)};", np.round(scores[-1], 2))
    low, high = np.mean(scores, 0)
    print(f"{len(rows) - len(learnt)} test photos: clean {clean:.2f}, flipped {low:.2f},", end=" ")
    print(f"reviewed {high:.2f}")


def order(home: Path, words: list[str], seeds: int) -> None:
    """A tenth of the training photos have labels, and as many again are to be labelled."""
    rows = read_csv(train(home / "split", words) / "split.csv")
    truth, scores = {row["image"]: row["label"] for row in rows}, []
    held, pool = ([r for r in rows if (r["split"] == "train") == side] for side in (False, True))
    count, inbox = len(pool) // 10, words[0].replace("data.path=", "input=")
    for seed in range(seeds):
        random.Random(seed).shuffle(pool)
        left_out = [row | {"label": ""} for row in pool[count:]]
        few = train(home / f"few{seed}", words, held + pool[:count] + left_out)
        by_chance = train(home / f"chance{seed}", words, held + pool[: 2 * count])
        with reviewing(few, inbox) as address:
            while any(q["is_busy"] for q in requests.get(f"{address}/api/state").json()["queues"]):
                time.sleep(1)
            by_page = review_and_train(address, "new", count, truth)
        scores.append([accuracy(run, truth) for run in (few, by_chance, by_page)])
        print(f"seed {seed}:", np.round(scores[-1], 2))
    print(f"{count} labels, {count} more at random, or by the page:", np.mean(scores, 0).round(2))


def large_run(home: Path, count: int, classes: int) -> Path:
    """A run on a few tiny photos, with the folder and the sheets of one on `count`."""
    draw, photos = np.random.default_rng(0), home / "photos"
    names = [f"class{n % classes}/IMG_{n}.png" for n in range(count)]
    for number, name in enumerate(names):
        if number == 4 * classes:
            tiny = ["model=mnist_cnn", "data.size=16", "epochs=1", "data.twins=identical"]
            run = train(home / "run", [f"data.path={photos}", *tiny])
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw.integers(0, 256, (16, 16, 3), np.uint8)).save(photos / name)
    labelled = [(name, name.partition("/")[0]) for name in names]
    sides = ["train"] * 7 + ["val", "test", "test"]
    split = ((*row, sides[n // classes % 10], f"g{n:012x}") for n, row in enumerate(labelled))
    write_csv(run / "split.csv", ["image", "label", "split", "group"], split)
    doubts = ((*row, f"class{(n + 1) % classes}", 1 - n / count) for n, row in enumerate(labelled))
    write_csv(run / "suspect_labels.csv", ["image", "label", "suggested", "score"], doubts)
    return run


def speed(home: Path, count: int, with_new: bool) -> None:
    """From a key to the changed page, in a real browser."""
    run, words = large_run(home, count, classes=1000), []
    if with_new:  # The model then works in the background all the while.
        words = [f"input={shutil.copytree(home / 'photos', home / 'new', copy_function=os.link)}"]
    started = time.perf_counter()
    with reviewing(run, *words) as address, sync_playwright() as playwright:
        print(f"start-up: {time.perf_counter() - started:.1f} s")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def press(title: str, *keys: str, watched: str = "[name=decided]", times: int = 10) -> None:
            seconds, is_new = [], "([id, old]) => document.querySelector(id).textContent != old"
            for _ in range(times):
                before, started = page.text_content(watched), time.perf_counter()
                for key in keys:
                    page.keyboard.press(key)
                page.wait_for_function(is_new, arg=[watched, before])
                seconds.append(time.perf_counter() - started)
            print(f"{title}: {1000 * median(seconds):.0f} ms, at worst {1000 * max(seconds):.0f}")

        started = time.perf_counter()
        page.goto(address)
        page.wait_for_selector(".tile", timeout=200_000)
        print(f"the first photos: {time.perf_counter() - started:.1f} s")
        if with_new:
            press("another list", "1", watched="#about", times=1)
        press("next page", "PageDown", watched="#range")
        press("a decision", "s")
        press("undo", "u")
        press("typing a class", "r", "7", "7", "7", "Enter")
        press("deciding a page", "a", "x")
        press("undoing a page", "u")
        body = [{"photo": photo, "action": "keep"} for photo in range(count // 2, count)]
        started = time.perf_counter()
        requests.post(f"{address}/api/decisions", json=body).raise_for_status()
        print(f"{len(body):,} decisions in one request: {time.perf_counter() - started:.1f} s")
        press("a decision after those", "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trial", choices=["flips", "order", "speed"])
    parser.add_argument("photos", nargs="?")
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--new", action="store_true", help="as many photos again, as input=")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.trial == "speed":
            speed(Path(folder), options.count, options.new)
        else:
            trial = flips if options.trial == "flips" else order
            trial(Path(folder), [f"data.path={options.photos}", *options.words], options.seeds)
