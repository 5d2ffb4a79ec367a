"""Ranking runs by validation accuracy, and telling a real lead from noise."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from statistics import mean, stdev
from typing import Any

import numpy as np

from cnnlab.config.plain import flat_settings, from_plain
from cnnlab.config.schema import EvaluateConfig, TrainConfig
from cnnlab.config.setting import Affects
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import Metrics
from cnnlab.runs.sign_test import sign_test
from cnnlab.runs.titles import data_title
from cnnlab.spreadsheet import read_csv


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    config: TrainConfig
    metrics: Metrics
    val_hits: np.ndarray  # For each validation image, whether the run got it right.
    val_groups: np.ndarray | None = None  # Images that are not independent share a name.

    @property
    def settings(self) -> dict[str, Any]:
        """All that affects the result, but the seed."""
        flat = flat_settings(self.config, Affects.RESULT)
        return {key: value for key, value in flat.items() if key != "seed"}

    @property
    def figures(self) -> dict[str, float | None]:
        val, test = self.metrics.val or {}, self.metrics.test
        has_test, headline = self.metrics.counts["test"] > 0, test.headline
        return {
            f"val_{headline.key}": val.get(headline.key),
            f"test_{headline.key}": headline.value if has_test else None,
            "val_accuracy": val.get("accuracy"),
            "val_loss": val.get("loss"),
            "test_accuracy": test.accuracy if has_test else None,
            "seconds": self.metrics.seconds["total"],
        }


@dataclass(frozen=True)
class Entry:
    """Runs that differ only in their seed."""

    settings: dict[str, Any]
    runs: list[Run]

    def figure(self, name: str) -> tuple[float, float | None] | None:
        """The mean and standard deviation over seeds of one of a run's `figures`."""
        values = [value for run in self.runs if (value := run.figures.get(name)) is not None]
        return (mean(values), stdev(values) if len(values) > 1 else None) if values else None


@dataclass(frozen=True)
class Board:
    """Entries that share their data and split, best first."""

    title: str
    entries: list[Entry]
    verdict: str

    @property
    def measure(self) -> str:
        """The key of the score that it ranks by."""
        metrics = self.entries[0].runs[0].metrics
        return key if (key := metrics.test.headline.key) in (metrics.val or {}) else "accuracy"


def repeats(runs: list[Run]) -> dict[str, str]:
    """For each run with the settings, data and seed of an earlier one, that one's name."""
    first: dict[str, str] = {}
    repeated = {}
    for run in runs:
        identity = [run.settings, run.config.seed, run.metrics.split_fingerprint]
        if (name := first.setdefault(json.dumps(identity, sort_keys=True), run.name)) != run.name:
            repeated[run.name] = name
    return repeated


def rank(runs: list[Run]) -> list[Board]:
    by_split = defaultdict(list)
    for run in runs:
        by_split[run.metrics.split_fingerprint or "", len(run.val_hits)].append(run)
    return [_board(fingerprint, together) for (fingerprint, _), together in by_split.items()]


def _board(fingerprint: str, runs: list[Run]) -> Board:
    settings = [run.settings for run in runs]
    shown = [
        key for key in dict.fromkeys(k for s in settings for k in s) if _differs(key, settings)
    ]
    by_settings = defaultdict(list)
    for run, own in zip(runs, settings, strict=True):
        by_settings[json.dumps({key: own.get(key) for key in shown})].append(run)
    entries = [Entry(json.loads(key), seeds) for key, seeds in by_settings.items()]
    counts = runs[0].metrics.counts
    data = " or ".join(dict.fromkeys(data_title(run.config) for run in runs))
    title = f"{data}, split {fingerprint[:6]}, {counts['val']:,} validation images"
    if not counts["val"]:
        return Board(title, entries, "These runs have no validation set, so they are not ranked.")
    measure = Board(title, entries, "").measure
    title += "" if measure == "accuracy" else f", by {measure.replace('_', ' ')}"
    entries.sort(key=lambda e: (-e.figure(f"val_{measure}")[0], e.figure("val_loss")[0]))  # type: ignore[index]
    return Board(title, entries, _verdict(*entries[:2]) if len(entries) > 1 else "")


def _differs(key: str, settings: list[dict[str, Any]]) -> bool:
    """A group's own keys count only where the choice of group does not already explain them."""
    group = key.partition(".")[0] if "." in key else None
    values = defaultdict(set)
    for own in settings:
        values[own.get(group) if group else None].add(json.dumps(own.get(key)))
    return any(len(seen) > 1 for seen in values.values())


def _verdict(first: Entry, second: Entry) -> str:
    lead = np.mean([r.val_hits for r in first.runs], 0) - np.mean(
        [r.val_hits for r in second.runs], 0
    )
    groups = next(
        (r.val_groups for r in first.runs + second.runs if r.val_groups is not None), None
    )
    wins, losses, p, is_grouped = sign_test(lead, groups)
    counted = "groups of validation images" if is_grouped else "validation images"
    # The sign test takes the models as given. With several seeds, their spread is noise too.
    variance = sum(
        np.var([r.val_hits.mean() for r in e.runs], ddof=1) / len(e.runs)
        for e in (first, second)
        if len(e.runs) > 1
    )
    within_seeds = lead.mean() < 2 * variance**0.5
    judgement = (
        "is more than noise"
        if wins > losses and p < 0.05 and not within_seeds
        else "could be noise"
    )
    return (
        f"The lead of first place over second {judgement}: it does better on {wins} {counted}"
        f" and worse on {losses} (paired sign test, p = {p:.2g})"
        + (", and seeds differ by as much." if within_seeds else ".")
    )


def is_training_run(folder: RunFolder) -> bool:
    """A trial that failed on its settings has stored no config, but only its status."""
    if (folder.path / "config.yaml").exists():
        return folder.read_config()["command"] != EvaluateConfig.command
    with suppress(UserError, AttributeError):  # The status.json of some other program.
        return folder.state == "failed" and "reason" in folder.read_json("status.json")
    return False


def read_run(name: str, folder: RunFolder) -> Run:
    metrics = folder.read_metrics()
    answers = read_csv(folder.path / "val_predictions.csv") if metrics.val else []
    if len(answers) != metrics.counts["val"]:
        raise UserError(f"{folder.path / 'val_predictions.csv'} was changed.")
    answers.sort(key=lambda row: row["image"])
    hits = np.array([row["label"] == row["predicted"] for row in answers])
    has_groups = answers and "group" in answers[0]
    groups = np.array([row["group"] for row in answers]) if has_groups else None
    return Run(name, folder, from_plain(TrainConfig, folder.read_config()), metrics, hits, groups)


def short_names(paths: Sequence[PurePath]) -> list[str]:
    """Without the parents that all share, which on two drives of Windows are none."""
    shared = (up for up in paths[0].parents if all(up in path.parents for path in paths))
    common = next(shared, None)
    return [(path.relative_to(common) if common else path).as_posix() for path in paths]


def rank_folders(folders: list[RunFolder]) -> tuple[list[Board], dict[str, str]]:
    """The leaderboards, and for each run that is on none, the reason."""
    runs, unranked = [], {}
    for folder, name in zip(folders, short_names([each.path for each in folders]), strict=True):
        status = folder.read_json("status.json")
        if folder.state != "finished":
            unranked[name] = ". ".join(filter(None, [folder.state, status.get("reason")]))
            continue
        try:
            runs.append(read_run(name, folder))
        except OSError, UserError, KeyError, ValueError:
            unranked[name] = "its metrics.json or val_predictions.csv is missing or was changed"
    repeated = repeats(runs)
    unranked |= {name: f"it has the settings and seed of {twin}" for name, twin in repeated.items()}
    return rank([run for run in runs if run.name not in repeated]), unranked
