"""A leaderboard in the terminal, as CSV and as a page."""

from pathlib import Path

from cnnlab.analysis.leaderboard import Board, Entry
from cnnlab.console import console, print_table
from cnnlab.report.charts import COLOURS, draw_comparison
from cnnlab.report.page import render
from cnnlab.report.tables import Table
from cnnlab.spreadsheet import write_csv

_FIGURES = {
    "val_accuracy": ("val", "accuracy"),
    "test_accuracy": ("test", "accuracy"),
    "seconds": ("seconds", "total"),
}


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
    figures = [f"{name}{suffix}" for name in _FIGURES for suffix in ("", "_std")]
    lines = [
        [
            *(board.title, place, *(entry.settings.get(key) for key in keys), len(entry.runs)),
            *(
                value
                for figure in _FIGURES.values()
                for value in entry.figure(*figure) or (None, None)
            ),
            "; ".join(run.name for run in entry.runs),
        ]
        for board in boards
        for place, entry in _places(board)
    ]
    write_csv(
        folder / "leaderboard.csv", ["split", "rank", *keys, "seeds", *figures, "runs"], lines
    )
    charts = [draw_comparison(board.entries) for board in boards]
    sections = list(zip(boards, tables, charts, strict=True))
    render(
        "comparison.html",
        folder / "leaderboard.html",
        sections=sections,
        unfinished=unfinished,
        colours=COLOURS,
    )
    console.print(f"Leaderboard: {folder / 'leaderboard.html'} (and .csv)")


def _places(board: Board) -> list[tuple[str, Entry]]:
    return [
        (str(n) if entry.figure("val", "accuracy") else "", entry)
        for n, entry in enumerate(board.entries, 1)
    ]


def _table(board: Board) -> Table:
    keys = list(board.entries[0].settings)

    def accuracy(entry: Entry, side: str) -> str:
        mean, spread = entry.figure(side, "accuracy") or (None, None)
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
            f"{entry.figure('seconds', 'total')[0]:.1f}",  # type: ignore[index]
        ]
        for place, entry in _places(board)
    ]
    return ["rank", *(keys or ["run"]), "seeds", "validation", "test", "seconds"], rows
