"""What every source of photos becomes: for each photo, its class, side and subject."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from cnnlab.data.photos.sheets.review_sheet import Row
from cnnlab.errors import UserError, listing
from cnnlab.tasks.naming import CLASSES, TAGS
from cnnlab.tasks.task import Task

REVIEWED = (
    "Labels behind this score were reviewed with a model's help. Such a review mends the wrong"
    " labels that the model disputes and leaves those that it shares, so the score may be too high."
)
# What cameras, phones and browsers call a picture. These are never classes or subjects.
DEVICE_WORDS = re.compile(
    r"(img|image|images|dsc[a-z]?|dcim|pxl|p|pic|picture|photo|mvimg|dji|gopr|sam|imgp|cimg|frame"
    r"|scan|download|untitled|unnamed|file|fb_img|win|screen([ _]?shot)?|whatsapp([ _]image)?)"
)
_SIDE = re.compile(
    r"(?:[a-z]+[_ -])?(?:(?P<train>train(?:ing)?)|(?P<val>val|valid|validation|validate|dev)"
    r"|(?P<test>test(?:ing)?))(?:[_ -]?(?:set|data|dataset|images?|imgs?|\d+))?"
)
# A letter or two on their own, whose case has a meaning: `a`, `letter_A`, the genotype `Aa`.
_LETTERS = re.compile(r"(?<![^\W\d_])(?!ok|no|ng|of|in|on)([^\W\d_]{1,2})(?![^\W\d_])", re.I)


class NoClasses(UserError):
    """Nothing in a folder tells its photos' classes."""


@dataclass
class Manifest:
    """The tables are keyed by a photo's id, which is its path inside the source."""

    layout: str
    labels: dict[str, str] = field(default_factory=dict)
    task: Task = CLASSES  # It spells the labels.
    separator: str = ""  # Of the tags in the source's cells.
    sides: dict[str, str] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)  # Sides of single photos in a cut split.
    subjects: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # file: reason
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # A sheet's other columns.
    subject_source: str = ""  # Where the subjects were found, in words.
    subject_readings: list[list[Any]] = field(default_factory=list)  # The same, for a checkpoint.
    of_learnt_subjects: set[str] = field(default_factory=set)  # Photos, by a checkpoint's record.
    sides_from_sheet: bool = False
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # Sheets and lists that are accounted for.
    root: Path = Path()
    elsewhere: dict[str, str] = field(default_factory=dict)  # Files that are not at `root / id`.
    corrected: dict[str, Row] = field(default_factory=dict)  # What `data.corrections` decided.
    correction_sheets: list[str] = field(default_factory=list)  # Those that lie among the photos.

    def file_of(self, photo: str) -> str:
        """The photo's path, which is relative to `root` or absolute."""
        return self.elsewhere.get(photo, photo)

    def review_caveats(self, scored: Iterable[str] | None = None) -> list[str]:
        """For a score on these test photos; or without them, for one on every photo."""
        helped = {photo: row for photo, row in self.corrected.items() if row.is_helped}
        is_thinned = any(not row.label and row.split in ("test", "") for row in helped.values())
        is_touched = not helped.keys().isdisjoint(helped if scored is None else scored)
        return [REVIEWED] if is_touched or is_thinned else []

    def classes(self, photos: Iterable[str] | None = None) -> set[str]:
        """Of these photos, or of all."""
        labels = self.labels.values() if photos is None else map(self.labels.__getitem__, photos)
        return {name for label in set(labels) for name in self.task.names_in(label)}

    def rename(self, names: Mapping[str, str]) -> None:
        task, labels = self.task, set(self.labels.values())
        new = {old: task.label_of(names[n] for n in task.names_in(old)) for old in labels}
        self.labels = {photo: new[label] for photo, label in self.labels.items()}

    def as_tags(self) -> None:
        """Each photo's class becomes its only tag."""
        if self.task is not TAGS:
            self.labels = {photo: TAGS.label_of([name]) for photo, name in self.labels.items()}
            self.task = TAGS

    def share_task_with(self, other: Manifest) -> None:
        """Beside a source of tags, a class is a tag."""
        if TAGS in (self.task, other.task):
            self.as_tags()
            other.as_tags()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add_columns(self, columns: dict[str, dict[str, str]]) -> None:
        for header, cells in columns.items():
            self.columns.setdefault(header, {}).update(cells)

    def unify_spellings(self) -> None:
        """Make `Cat` and `cat ` one class, under the commoner spelling. `A` and `a` stay two."""
        tidy = {raw: unicodedata.normalize("NFC", raw.strip()) for raw in self.classes()}
        names_in = cache(self.task.names_in)
        uses = [
            (tidy[n], self.sides.get(p)) for p, raw in self.labels.items() for n in names_in(raw)
        ]
        placed = set(uses)
        together = Counter((_folded(name), side) for name, side in placed)
        # Where no side has both, as with train/A and test/a, they are two spellings of one class.
        case_matters = any(n > 1 and _LETTERS.search(name) for (name, _), n in together.items())
        key = _letters_kept if case_matters else _folded
        spellings: dict[str, list[str]] = {}
        for name, _ in Counter(name for name, _ in uses).most_common():
            spellings.setdefault(key(name), []).append(name)
        self.rename({raw: spellings[key(name)][0] for raw, name in tidy.items()})
        for names in spellings.values():
            if len(names) > 1:
                self.note(
                    f"The names {', '.join(names)} differ only in case, and were read as one class."
                )

    def drop_unlabelled_test_set(self) -> None:
        """Photos in test/unknown or test/images lack labels; they are not of a new class."""
        test = {
            photo for photo, side in self.sides.items() if side == "test" and photo in self.labels
        }
        learnt, tested = self.classes(self.labels.keys() - test), self.classes(test)
        if learnt and learnt.isdisjoint(tested):
            if len(tested) > 1:
                raise UserError(
                    f"The test photos' classes ({listing(sorted(tested), 5)}) are none of the"
                    f" training photos' ({listing(sorted(learnt), 5)}). Name them alike, or point"
                    " data.path at the training photos alone."
                )
            for photo in test:
                self.skipped[photo] = f"no label: {self.labels.pop(photo)} is no class in training"


def column_key(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _letters_kept(name: str) -> str:
    parts = _LETTERS.split(name)
    return "".join(part if n % 2 else _folded(part) for n, part in enumerate(parts))


@lru_cache(maxsize=4096)
def side_named(name: str) -> str | None:
    """The side meant by names such as `Training`, `valid`, `test_set` and `seg_train`."""
    match = _SIDE.fullmatch(name.strip().lower())
    return match.lastgroup if match else None
