"""A leaderboard in the terminal, as CSV and as a page."""

import os
from functools import partial
from pathlib import Path
from urllib.parse import quote

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cnnlab.console import console, print_table
from cnnlab.report.canvas import COLOURS, STYLE, new_axes, to_png
from cnnlab.report.page import render
from cnnlab.report.tables import Table
from cnnlab.runs.command_line import command_line
from cnnlab.runs.leaderboard import Board, Entry, Run
from cnnlab.spreadsheet import write_csv

_FIGURES = ("val_accuracy", "test_accuracy", "seconds")


def write_comparison(boards: list[Board], unfinished: dict[str, str], folder: Path) -> None:
    tables = [_table(board) for board in boards]
    for board, (header, rows) in zip(boards, tables, strict=True):
        console.print(f"\n{board.title}", style="bold")
        print_table(header, rows, text_columns=len(header) - 4)
        console.print(board.verdict)
    if len(boards) > 1:
        console.print(
            "These tables differ in their data or split, so they are not ranked together."
        )
    for name, why in unfinished.items():
        console.print(f"Not ranked: {name}: {why}")

    keys = list(dict.fromkeys(key for board in boards for key in board.entries[0].settings))
    own = (f"{side}_{board.measure}" for board in boards for side in ("val", "test"))
    names = list(dict.fromkeys([*_FIGURES, *own]))
    figures = [f"{name}{suffix}" for name in names for suffix in ("", "_std")]
    lines = [
        [
            *(board.title, place, *(entry.settings.get(key) for key in keys), len(entry.runs)),
            *(value for figure in names for value in entry.figure(figure) or (None, None)),
            "; ".join(run.name for run in entry.runs),
        ]
        for board in boards
        for place, entry in _places(board)
    ]
    write_csv(
        folder / "leaderboard.csv", ["split", "rank", *keys, "seeds", *figures, "runs"], lines
    )
    charts = [_draw_curves(board.entries) for board in boards]
    sections = list(zip(boards, tables, charts, strict=True))
    render(
        "comparison.html",
        folder / "leaderboard.html",
        sections=sections,
        unfinished=unfinished,
        colours=COLOURS,
        link_to=partial(_link, folder),
        how_to_draw=_how_to_draw,
    )
    console.print(f"Leaderboard: {folder / 'leaderboard.html'} (and .csv)")


def _link(home: Path, run: Run) -> str:
    """To its report, or else its folder. Relative, so that a sweep can be moved whole."""
    target = run.folder.report if run.folder.report.exists() else run.folder.path
    target, home = target.resolve(), home.resolve()
    if target.anchor != home.anchor:  # Another drive.
        return target.as_uri()
    relative = Path(os.path.relpath(target, home))
    return "./" + quote(os.fsencode(relative.as_posix()))


def _how_to_draw(run: Run) -> str | None:
    if run.folder.report.exists():
        return None
    return command_line(run.config, "report", run.folder.path.absolute())


def _draw_curves(entries: list[Entry]) -> list[bytes]:
    """Validation accuracy by epoch and by time: a colour for each entry, a line for each seed."""
    charts = []
    with matplotlib.rc_context(STYLE):
        for against in ("epoch", "seconds"):
            axes = new_axes(
                "Validation accuracy", "epoch" if against == "epoch" else "seconds of training"
            )
            for colour, entry in zip(COLOURS, entries, strict=False):
                for run in entry.runs:
                    history = run.metrics.history
                    steps = np.cumsum([1 if against == "epoch" else e.seconds for e in history])
                    axes.plot(
                        steps,
                        [np.nan if e.val_accuracy is None else e.val_accuracy for e in history],
                        ".-",
                        color=colour,
                        lw=1.2,
                        ms=3,
                    )
            axes.xaxis.set_major_locator(MaxNLocator(integer=against == "epoch"))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            charts.append(to_png(axes))
    return charts


def _places(board: Board) -> list[tuple[str, Entry]]:
    return [
        (str(n) if entry.figure("val_accuracy") else "", entry)
        for n, entry in enumerate(board.entries, 1)
    ]


def _table(board: Board) -> Table:
    keys = list(board.entries[0].settings)

    def accuracy(entry: Entry, side: str) -> str:
        mean, spread = entry.figure(f"{side}_{board.measure}") or (None, None)
        return (
            "n/a"
            if mean is None
            else f"{mean:.2%}" + ("" if spread is None else f" ± {100 * spread:.2f}")
        )

    rows = [
        [
            place,
            *(
                ["" if entry.settings[key] is None else str(entry.settings[key]) for key in keys]
                or [entry.runs[0].name]
            ),
            *(str(len(entry.runs)), accuracy(entry, "val"), accuracy(entry, "test")),
            f"{entry.figure('seconds')[0]:.1f}",  # type: ignore[index]
        ]
        for place, entry in _places(board)
    ]
    return ["rank", *(keys or ["run"]), "seeds", "validation", "test", "seconds"], rows
