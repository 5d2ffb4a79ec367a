"""The lists of photos to go through, and the two that come straight from a run's sheets."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cnnlab.data.photos.sheets.review_sheet import EARLIER
from cnnlab.errors import UserError, plural
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import Metrics
from cnnlab.web.review.catalogue import Catalogue, as_listed, read_columns


class Entry(NamedTuple):
    photo: int
    suggested: str = ""
    score: float | None = None
    is_runner_up: bool = False  # The model prefers the label to the suggestion.
    copies: tuple[int, ...] = ()  # Its whole family, with itself.


@dataclass
class Queue:
    title: str
    about: str
    measure: str = ""  # What an entry's score is.
    entries: list[Entry] = field(default_factory=list)  # It is replaced, and never changed.
    enough: int | None = None  # How many are worth going through, where that is known.
    is_busy: bool = False
    status: str = ""  # Of the work that fills it.
    _shown: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def show(self, start: int, count: int) -> list[Entry]:
        with self._lock:
            self._shown = max(self._shown, min(start + count, len(self.entries)))
            return self.entries[start : start + count]

    def reorder(self, entries: list[Entry]) -> None:
        """What a page has shown keeps its place."""
        with self._lock:
            self.entries = list(dict.fromkeys([*self.entries[: self._shown], *entries]))


def doubtful_labels(run: RunFolder, metrics: Metrics, catalogue: Catalogue) -> Queue:
    about, suspects = "The labels that a model disputes most come first.", metrics.suspects
    if not suspects["whole_set"]:
        about += " Photos that it learnt from are not listed: a run with folds=5 judges them too."
    sheets = [run.path / "suspect_labels.csv"]
    judged = _entries(sheets, "suggested", "score", catalogue)
    entries = _ranked((e._replace(is_runner_up=(e.score or 0) < 0.5) for e in judged), catalogue)
    queue = Queue("Doubtful labels", about, "doubt", entries)
    if suspects.get("estimated"):
        queue.about += (
            f" An estimated {suspects['estimated']:,} of the {suspects['estimated_among']:,}"
            " labels for training and validation are wrong."
        )
    if least := suspects.get("review_score"):
        is_due = ((e.score or 0) >= least and not _is_checked(e, catalogue) for e in entries)
        if enough := sum(is_due):
            queue.enough = enough
            queue.about += f" Review down to a doubt of {least:.0%}: {plural(enough, 'photo')}."
    return queue


def mistakes(run: RunFolder, catalogue: Catalogue) -> Queue:
    sheets = [run.path / f"{prefix}predictions.csv" for prefix in ("cv_", "val_", "")]
    wrong = (
        entry
        for entry in _entries(sheets, "predicted", "confidence", catalogue)
        if entry.suggested != catalogue.rows[entry.photo].label
    )
    about = "Photos that the model had not learnt and got wrong, its surest answers first."
    return Queue("Mistakes", about, "confidence", _ranked(wrong, catalogue))


def _entries(sheets: list[Path], answer: str, score: str, catalogue: Catalogue) -> Iterator[Entry]:
    """Rows for a rehearsed photo of a source, or for a label that has changed, are passed over."""
    classes = {as_listed(label): label for label in set(catalogue.manifest.labels.values())}
    for sheet in filter(Path.exists, sheets):
        for row in read_columns(sheet, "image", "label", answer, score):
            photo = catalogue.listed.get(row["image"])
            if photo is None or classes.get(row["label"]) != catalogue.rows[photo].label:
                continue
            try:
                yield Entry(photo, classes.get(row[answer], row[answer]), float(row[score]))
            except ValueError as error:
                raise UserError(f"In {sheet}, '{row[score]}' is no {score}.") from error


def _ranked(entries: Iterator[Entry], catalogue: Catalogue) -> list[Entry]:
    """Each photo once, by its highest score. What an earlier review has settled comes last."""
    first: dict[int, Entry] = {}
    for entry in sorted(entries, key=lambda e: (_is_checked(e, catalogue), -(e.score or 0))):
        first.setdefault(entry.photo, entry)
    return list(first.values())


def _is_checked(entry: Entry, catalogue: Catalogue) -> bool:
    return catalogue.rows[entry.photo].decision.endswith(EARLIER)
