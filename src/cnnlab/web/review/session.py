"""One review of one run: what there is to look at, and what a decision means."""

import threading
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from cnnlab.config.schema import TrainConfig
from cnnlab.data.build import build_data
from cnnlab.data.images import natural_order
from cnnlab.data.photos.module import Photos
from cnnlab.data.photos.reviewed import is_place_of
from cnnlab.data.photos.sheets.review_sheet import CHANGED, KEPT, REPLACED, Row
from cnnlab.errors import UserError
from cnnlab.inference.opening import open_predictor
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.tasks.naming import TAGS
from cnnlab.web.review.catalogue import Catalogue
from cnnlab.web.review.copies import find_conflicts
from cnnlab.web.review.ledger import Ledger
from cnnlab.web.review.queues import Entry, Queue, doubtful_labels, mistakes
from cnnlab.web.review.retraining import Commands, Retraining
from cnnlab.web.review.suggestions import suggest

Action = Literal["keep", "label", "add", "remove", "exclude", "reopen"]
_LONGEST_LABEL = 200


class Session:
    def __init__(self, commands: Commands, config: TrainConfig, inbox: Path | None) -> None:
        """`config` is the run's, with the places where its photos now are."""
        self.commands, self.run = commands, commands.run
        self.metrics = self.run.read_metrics()
        data = build_data(config, [Checkpoint.open(self.run.best)])
        if not isinstance(data, Photos):
            raise UserError("A review needs a run of cnnlab train data=photos.")
        data.group = "none"  # split.csv has the subjects, and seeking them takes seconds.
        self.rendering = data.rendering
        self.catalogue = Catalogue(data.manifest)
        self.catalogue.add_run(self.run.path / "split.csv", config.final)
        if not self.catalogue.listed:
            raise UserError(f"None of the run's photos is in {data.location}. Check data.path.")
        replaced = [Row(file, "", decision=REPLACED) for file in data.manifest.correction_sheets]
        sheet = self.run.path / "review" / "corrections.csv"
        self.ledger = Ledger(sheet, [*self.catalogue.rows, *replaced])
        self.retraining: Retraining | None = None
        self._classes = data.manifest.classes()
        self.task = data.manifest.task
        self._lock = threading.Lock()
        self._decided_queue = Queue("Decided", "What this review has decided, the latest first.")
        self._listed: dict[str, Row] = {}  # The decisions that this queue was made from.

        about = "These photos match closely, as copies do, but their labels differ."
        copies = Queue("Conflicting copies", about, "doubt")
        doubtful = doubtful_labels(self.run, self.metrics, self.catalogue)
        self._queues = {
            "doubtful": doubtful,
            "mistakes": mistakes(self.run, self.catalogue),
            "copies": copies,
        }
        _fill(copies, partial(find_conflicts, copies, self.catalogue, data, doubtful.entries))
        if inbox:
            self._add_inbox(inbox, config.trust)

    @property
    def is_busy(self) -> bool:
        return any(queue.is_busy for queue in self._queues.values())

    def queues(self) -> dict[str, Queue]:
        """As of now: another review or an editor may have changed the sheet."""
        self.ledger.refresh()
        with self._lock:
            if self._listed is not (decided := self.ledger.decided):
                entries = [Entry(self._number_of(row)) for row in reversed(decided.values())]
                self._listed, self._decided_queue.entries = decided, entries
        return self._queues | {"decided": self._decided_queue}

    def row_of(self, photo: int) -> Row:
        row = self.catalogue.rows[photo]
        return self.ledger.decided.get(row.image, row)

    def outcome_of(self, photo: int) -> str:
        """What this review has done with a photo, if anything."""
        before = self.catalogue.rows[photo]
        if (row := self.ledger.decided.get(before.image)) is None:
            return ""
        if not row.label:
            return "excluded"
        return "kept" if row.label == before.label else "relabelled" if before.label else "labelled"

    def tally(self) -> Counter[str]:
        return Counter(self.outcome_of(entry.photo) for entry in self.queues()["decided"].entries)

    def classes(self) -> list[str]:
        labels = {row.label for row in self.ledger.decided.values()} - {""}
        typed = {name for label in labels for name in self.task.names_in(label)}
        return sorted(sorted(self._classes | typed), key=natural_order)

    def decide(self, decisions: list[tuple[int, Action, str]]) -> None:
        """They are written, and undone, together."""
        rows = {self.catalogue.rows[each[0]].image: self._decided(*each) for each in decisions}
        self.ledger.record(rows)

    def train_again(self) -> None:
        has_changes = bool(self.tally().keys() - {"kept"})
        with self._lock:
            if self.retraining and self.retraining.is_running:
                raise UserError("A run is being trained already.")
            if not has_changes:
                raise UserError("No label has changed yet, so the run would be the same.")
            retraining = Retraining(self.commands, self.commands.free_folder())
            retraining.start(self.ledger.file)
            self.retraining = retraining

    def _decided(self, photo: int, action: Action, label: str) -> Row | None:
        before = self.catalogue.rows[photo]
        if action == "reopen":
            return None
        if action == "keep" and not before.label:
            raise UserError(f"{before.image} has no label to keep. Label it, or exclude it.")
        names = self._names_after(photo, action, label)
        label = before.label * (action == "keep") if names is None else self.task.label_of(names)
        if before.label:
            row = self.row_of(photo)  # Its side may have been edited by hand.
        else:
            # Chosen for being hard, it would be an unfair test. But a new class needs some.
            row = before._replace(
                split="train" if label and self._classes.issuperset(names or []) else ""
            )
        return row._replace(label=label, decision=KEPT if label == before.label else CHANGED)

    def _names_after(self, photo: int, action: Action, label: str) -> list[str] | None:
        """The classes that an action gives a photo, if it names any."""
        if action == "label":
            return list(map(self._checked, self.task.names_in(label)))
        if action not in ("add", "remove"):
            return None
        if self.task is not TAGS:
            raise UserError("A photo of this run has one class, and no tags to add or remove.")
        others = [name for name in self.task.names_in(self.row_of(photo).label) if name != label]
        return [*others, self._checked(label)] if action == "add" else others

    def _checked(self, label: str) -> str:
        if label in self._classes:
            return label
        label = unicodedata.normalize("NFC", label.strip())
        if not (0 < len(label) <= _LONGEST_LABEL and label.splitlines() == [label]):
            raise UserError(f"A class is named by one line of 1 to {_LONGEST_LABEL} characters.")
        return label

    def _number_of(self, row: Row) -> int:
        """The sheet may hold photos of a folder that was not named this time."""
        if (known := self.catalogue.numbers.get(row.image)) is not None:
            return known
        return self.catalogue.add(Row(row.image, row.was, row.was, folder=row.folder))

    def _add_inbox(self, inbox: Path, trust: list[str]) -> None:
        decided = list(self.ledger.decided.values())
        gone = {row.folder for row in decided if row.folder and not Path(row.folder).exists()}
        if moved := [r for r in decided if r.folder in gone and is_place_of(r.folder, inbox)]:
            self.ledger.amend({row.image: row._replace(folder=str(inbox)) for row in moved})
        photos = self.catalogue.add_unlabelled(inbox, decided)
        photos = [photo for photo in photos if not self.outcome_of(photo)]
        about = "First come those that the model is least sure of and that are unlike each other."
        queue = self._queues["new"] = Queue("New photos", about, "confidence")
        open_model = partial(open_predictor, self.run.best, trust=trust)
        _fill(queue, partial(suggest, queue, self.catalogue, photos, open_model))


def _fill(queue: Queue, work: Callable[[], None]) -> None:
    """On a thread, so that the page opens at once."""

    def run() -> None:
        try:
            work()
        except (UserError, OSError) as error:
            queue.status = f"This list is not complete: {error}"
        finally:
            queue.is_busy = False

    queue.is_busy = True
    threading.Thread(target=run, daemon=True).start()
