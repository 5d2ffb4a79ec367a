"""Put runs in known states, follow the first command of each, and see what the test set says.

    python scripts/bench_advice.py WORK --weather DIR --nails DIR --signs DIR --rice DIR

A `cnnlab train` command is run as printed. For `cnnlab review`, the true labels stand in for the
user, down to the advised score. Advice to add images gets those that the trial held back.
"""

import argparse
import contextlib
import io
import json
import random
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from scipy.stats import binomtest

from cnnlab import cli
from cnnlab.spreadsheet import read_csv, write_csv

SCRATCH = "model=cnn3block data.size=32"


class Trial(NamedTuple):
    state: str
    words: str
    photos: str = ""
    keep: dict[str, int] | None = (
        None  # Photos of each class for "train" and "val", or of one class.
    )
    flip: float = 0
    leak: bool = False


SMALL, MID = {"train": 15, "val": 15}, {"train": 45, "val": 15}
TRIALS = {
    "A1": Trial("healthy", "data=digits"),
    "A2": Trial("rate too high", "data=digits model=mnist_cnn lr=1"),
    "A3": Trial("diverges", "data=digits recipe=sgd lr=3"),
    "A4": Trial("rate too high", "data=digits lr=3"),
    "A5": Trial("rate too low", "data=digits lr=0.00001"),
    "A6": Trial("too few epochs", "data=digits epochs=1"),
    "A7": Trial("healthy", "", "weather"),
    "A8": Trial("overfitting", f"{SCRATCH} augment=none epochs=60", "weather", SMALL),
    "A9": Trial("few photos", "", "weather", SMALL),
    "A10": Trial("25% wrong labels", "", "weather", flip=0.25),
    "A11": Trial("25% wrong labels", "", "weather", MID, flip=0.25),
    "A12": Trial("rare class", "", "weather", {"shine": 8}),
    "A13": Trial("rare class", "", "weather", {"shine": 5}),
    "A14": Trial("few images", "data=digits data.val_fraction=0.9 epochs=60 augment=digits"),
    "P8": Trial("rate too high", "data=digits model=mnist_cnn lr=3 epochs=4"),
    "B1": Trial("healthy", "data=digits model=resnet20"),
    "B2": Trial("healthy", "data=digits model=mnist_cnn recipe=adamw"),
    "B3": Trial("healthy", "", "signs"),
    "B4": Trial("leak", "", "nails"),
    "B5": Trial("two epochs", "experiment=cifar10_85"),
    "B6": Trial("rate too low", "data=digits model=speednet lr=0.0003"),
    "B7": Trial("huge batches", "data=digits model=mnist_cnn batch_size=1024"),
    "B8": Trial("mirrored digits", "data=digits augment=strong"),
    "B9": Trial("undertrained", "data=digits model=mnist_cnn recipe=adam lr=0.0004 epochs=8"),
    "B10": Trial("own optimiser", "data=digits model=mnist_cnn recipe.optimizer=adam lr=0.5"),
    "B11": Trial("rate too high", "experiment=cifar10_85 lr=3"),
    "B12": Trial("healthy", "experiment=cifar10_85 augment=none epochs=6 data.val_fraction=0.1"),
    "B13": Trial("rate too high", "recipe=unfreeze lr=0.03 data.size=112", "weather", MID),
    "B14": Trial("rate too high", "model.head=linear lr=3", "nails"),
    "B15": Trial("tiny pictures", "data.size=32", "nails"),
    "B16": Trial("from scratch", SCRATCH, "nails"),
    "B17": Trial("from scratch", "model=speednet data.size=32", "rice"),
    "B18": Trial("10% wrong labels", "", "nails", flip=0.1),
    "B19": Trial("25% wrong labels", "", "signs", flip=0.25),
    "B20": Trial("few photos", "", "signs", {"train": 12, "val": 2}),
    "B21": Trial("leak", "", "rice", leak=True),
    "B22": Trial("healthy", "", "rice"),
    "B23": Trial("overfitting", "data=cifar10 model=speednet augment=none epochs=7"),
}


class Run(NamedTuple):
    folder: Path
    metrics: dict
    advice: list[dict]

    @property
    def hits(self) -> dict[str, bool]:
        rows = read_csv(self.folder / "predictions.csv") if self.metrics else []
        return {row["image"]: row["label"] == row["predicted"] for row in rows}

    @property
    def accuracy(self) -> float:
        return self.metrics["test"]["accuracy"] if self.metrics else 0


def train(folder: Path, words: list[str]) -> Run:
    shutil.rmtree(folder, ignore_errors=True)
    printed = io.StringIO()
    with (
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        contextlib.suppress(SystemExit),
    ):
        cli.main(["train", *words, "report=false", f"run_dir={folder}"])
    if (folder / "metrics.json").exists():
        metrics = json.loads((folder / "metrics.json").read_text())
        return Run(folder, metrics, metrics["advice"])
    finding, found, rest = printed.getvalue().splitlines()[-1].partition("cnnlab train ")
    assert found, printed.getvalue()
    return Run(folder, {}, [{"finding": finding, "command": found + rest}])


def spoil(trial: Trial, rows: list[dict[str, str]], more: int = 1) -> list[list[str]]:
    """The rows of a label sheet. The test photos stay, with their true labels."""
    draws, seen, kept = random.Random(0), Counter[tuple[str, str]](), []
    classes, keep = sorted({row["label"] for row in rows}), trial.keep or {}
    for row in draws.sample(rows, len(rows)):
        label, side = row["label"], row["split"]
        if side != "test":
            side = "train" if label in keep else side
            seen[label, side] += 1
            if seen[label, side] > more * keep.get(label, keep.get(side, len(rows))):
                continue
            if trial.leak:
                side = "val" if draws.random() < 0.2 else "train"
        kept.append([row["image"], label, side])
    learnt = [row for row in kept if row[2] != "test"]
    for row in draws.sample(learnt, round(trial.flip * len(learnt))):
        row[1] = draws.choice([name for name in classes if name != row[1]])
    return kept


def follow(name: str, trial: Trial, work: Path, photos: Path | None) -> tuple[Run, Run | None]:
    words, truth, sheet = trial.words.split(), [], work / f"{name}.csv"
    if photos:
        words += ["data=photos", f"data.path={photos}"]
    if trial.keep or trial.flip or trial.leak:
        if not (split := work / trial.photos / "split.csv").exists():
            train(split.parent, words[-2:])
        truth = read_csv(split)
        write_csv(sheet, ["image", "label", "split"], spoil(trial, truth))
        words.append(f"data.labels={sheet}")
    before = train(work / name, words)
    command = next((each["command"] for each in before.advice if each["command"]), "")
    wants_more = trial.keep and re.search("Add images|[Mm]ore data", before.advice[0]["finding"])
    command = "" if wants_more else command
    if command.startswith("cnnlab train"):
        words = shlex.split(command)[2:]
    elif command.startswith("cnnlab review"):
        least, true = before.metrics["suspects"]["review_score"], {r["image"]: r for r in truth}
        doubted = read_csv(before.folder / "suspect_labels.csv")
        checked = (true[r["image"]] for r in doubted if float(r["score"]) >= least)
        fixes = work / f"{name}_fixes.csv"
        write_csv(fixes, ["image", "label"], ([r["image"], r["label"]] for r in checked))
        words.append(f"data.corrections={fixes}")
    elif wants_more:
        sheet = work / f"{name}_more.csv"
        write_csv(sheet, ["image", "label", "split"], spoil(trial, truth, more=2))
        words[-1] = f"data.labels={sheet}"
    else:
        return before, None
    return before, train(work / f"{name}_followed", words)


def outcome(trial: Trial, before: Run, after: Run | None) -> str:
    if not after:
        return f"{before.accuracy:.1%}, nothing to follow"
    if trial.state == "leak":  # The gain is an estimate that is nearer to the test score.
        val, cv = before.metrics["val"]["accuracy"], after.metrics["cv"]["accuracy"]
        return f"validation {val:.1%}, cross-validation {cv:.1%}, test {before.accuracy:.1%}"
    old, new = before.hits, after.hits
    changes = Counter(hit - old.get(image, False) for image, hit in new.items())
    p = binomtest(changes[1], changes[1] + changes[-1]).pvalue if changes[1] + changes[-1] else 1
    return f"{before.accuracy:.1%} to {after.accuracy:.1%} (p = {p:.2g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", default=list(TRIALS))
    for name in sorted({trial.photos for trial in TRIALS.values()} - {""}):
        parser.add_argument(f"--{name}", type=Path, required=True)
    options = parser.parse_args()
    for name in options.only:
        trial = TRIALS[name]
        before, after = follow(
            name, trial, options.work.absolute(), vars(options).get(trial.photos)
        )
        print(f"{name} | {trial.state} | {outcome(trial, before, after)}", flush=True)
        for each in before.advice:
            print(f"    {each['finding']} {each['command'] or ''}", flush=True)
        if after:
            print(f"    Then: {after.advice[0]['finding']}", flush=True)


if __name__ == "__main__":
    main()
