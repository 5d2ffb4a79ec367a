"""What a new run fixed and broke, in the terminal, as CSV and JSON, and as a page."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cnnlab.atomic import write_atomically
from cnnlab.console import console, print_table
from cnnlab.data.images import ImageSet
from cnnlab.data.rendering import Rendering
from cnnlab.report.gallery import Tile
from cnnlab.report.page import render
from cnnlab.report.pictures import from_input
from cnnlab.spreadsheet import write_csv

_NAME = "old_vs_new"
_COLUMNS = ["change", "image", "label", "old", "new"]
_MOST_PRINTED, _MOST_PICTURED = 10, 200  # Of each kind.


@dataclass(frozen=True)
class Changes:
    old_name: str
    new_name: str
    images: ImageSet
    labels: np.ndarray  # These three are names of classes.
    old: np.ndarray
    new: np.ndarray
    rendering: Rendering
    verdicts: list[str] = field(default_factory=list)

    def picture(self, position: int) -> str:
        """The photo in its own shape, as a URL."""
        images = self.images
        file = None if images.files is None else images.files[position]
        tile = Tile(images.pixels[images.rows[position]], "", file=file)
        return from_input(tile, self.rendering).url

    @property
    def fixed(self) -> np.ndarray:
        return (self.old != self.labels) & (self.new == self.labels)

    @property
    def broken(self) -> np.ndarray:
        return (self.old == self.labels) & (self.new != self.labels)

    @property
    def old_accuracy(self) -> float:
        return float((self.old == self.labels).mean())

    @property
    def new_accuracy(self) -> float:
        return float((self.new == self.labels).mean())


def write_changes(changes: Changes, folder: Path) -> None:
    kinds = {"broken": np.flatnonzero(changes.broken), "fixed": np.flatnonzero(changes.fixed)}

    def rows(most: int | None = None) -> list[list[str]]:
        columns = changes.images.ids, changes.labels, changes.old, changes.new
        return [[kind, *(c[n] for c in columns)] for kind, own in kinds.items() for n in own[:most]]

    console.print("\nOld against new", style="bold")
    if shown := rows(_MOST_PRINTED):
        print_table(_COLUMNS, shown, text_columns=len(_COLUMNS))
    for sentence in changes.verdicts:
        console.print(sentence)
    write_csv(folder / f"{_NAME}.csv", _COLUMNS, rows())
    summary = {
        name: getattr(changes, name) for name in ("verdicts", "old_accuracy", "new_accuracy")
    }
    summary |= {"images": len(changes.images)} | {kind: len(own) for kind, own in kinds.items()}
    write_atomically(folder / f"{_NAME}.json", json.dumps(summary, indent=1) + "\n")
    render("changes.html", folder / f"{_NAME}.html", c=changes, kinds=kinds, most=_MOST_PICTURED)
    console.print(f"Every change: {folder / _NAME}.html (and .csv)")


def remove_changes(folder: Path) -> None:
    """Those of an earlier pair would pass for this one's."""
    for suffix in ("html", "json", "csv"):
        (folder / f"{_NAME}.{suffix}").unlink(missing_ok=True)
