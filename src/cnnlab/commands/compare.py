"""`cnnlab compare`: a leaderboard of the runs in some folders."""

import os
from pathlib import Path

import numpy as np

from cnnlab.analysis.leaderboard import Run, rank, repeats
from cnnlab.commands.config import with_new_keys
from cnnlab.commands.usage import Request
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.spreadsheet import read_csv


def run(request: Request) -> None:
    outputs = [word.removeprefix("output=") for word in request.words if word.startswith("output=")]
    roots = [
        Path(word).expanduser() for word in request.words if not word.startswith("output=")
    ] or [Path("logs")]
    for root in roots:
        if not root.is_dir():
            raise UserError(
                f"{root} is not a folder. Give run folders, or a folder that holds them."
            )
    found = dict.fromkeys(
        mark.parent.resolve() for root in roots for mark in sorted(root.rglob("status.json"))
    )
    folders = [RunFolder(path) for path in found if (path / "config.yaml").exists()]
    folders = [folder for folder in folders if "checkpoint" not in folder.read_config()]
    if not folders:
        raise UserError(f"There are no training runs in {', '.join(map(str, roots))}.")
    home = roots[0] if len(roots) == 1 and roots[0].resolve() not in found else Path()
    compare(folders, Path(outputs[-1]).expanduser() if outputs else home)


def compare(folders: list[RunFolder], output: Path) -> None:
    from cnnlab.report.comparison import write_comparison

    common = Path(os.path.commonpath([folder.path.parent for folder in folders]))
    runs, unfinished = [], {}
    for folder in folders:
        name, status = folder.path.relative_to(common).as_posix(), folder.read_json("status.json")
        if folder.state != "finished":
            unfinished[name] = ". ".join(filter(None, [folder.state, status.get("reason")]))
            continue
        try:
            runs.append(_read_run(name, folder))
        except (OSError, UserError, KeyError, ValueError):
            unfinished[name] = "its metrics.json or val_predictions.csv is missing or was changed"
    repeated = repeats(runs)
    unfinished |= {
        name: f"it has the settings and seed of {twin}" for name, twin in repeated.items()
    }
    ranked = rank([run for run in runs if run.name not in repeated])
    write_comparison(ranked, unfinished, output.absolute())


def _read_run(name: str, folder: RunFolder) -> Run:
    metrics = folder.read_json("metrics.json")
    answers = read_csv(folder.path / "val_predictions.csv") if metrics["val"] else []
    if len(answers) != metrics["counts"]["val"]:
        raise ValueError(name)
    answers.sort(key=lambda row: row["image"])
    hits = np.array([row["label"] == row["predicted"] for row in answers])
    return Run(name, with_new_keys(folder.read_config()), metrics, hits, _groups(answers))


def _groups(answers: list[dict[str, str]]) -> np.ndarray | None:
    """Each answered image's group, if the run has groups."""
    if not answers or "group" not in answers[0]:
        return None
    return np.array([row["group"] for row in answers])
