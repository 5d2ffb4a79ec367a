"""What every source of photos becomes: for each photo, its class, side and subject."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

# What cameras, phones and browsers call a picture. These are never classes or subjects.
DEVICE_WORDS = re.compile(
    r"(img|image|images|dsc[a-z]?|dcim|pxl|p|pic|picture|photo|mvimg|dji|gopr|sam|imgp|cimg|frame"
    r"|scan|download|untitled|unnamed|file|fb_img|win|screen([ _]?shot)?|whatsapp([ _]image)?)"
)
_SIDE = re.compile(
    r"(?:[a-z]+[_ -])?(?:(?P<train>train(?:ing)?)|(?P<val>val|valid|validation|validate|dev)"
    r"|(?P<test>test(?:ing)?))(?:[_ -]?(?:set|data|dataset|images?|imgs?|\d+))?"
)


@dataclass
class Manifest:
    """The tables are keyed by a photo's id, which is its path inside the source."""

    layout: str
    labels: dict[str, str] = field(default_factory=dict)
    sides: dict[str, str] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # file: reason
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # A sheet's other columns.
    subject_source: str = ""  # Where the subjects were found, in words.
    sides_from_sheet: bool = False
    notes: list[str] = field(default_factory=list)
    root: Path = Path()
    elsewhere: dict[str, str] = field(default_factory=dict)  # Files that are not at `root / id`.

    def file_of(self, photo: str) -> str:
        """The photo's path, which is relative to `root` or absolute."""
        return self.elsewhere.get(photo, photo)

    def unify_spellings(self) -> None:
        """Make `Cat` and `cat ` one class, under the commoner spelling."""
        tidy = {raw: unicodedata.normalize("NFC", raw.strip()) for raw in set(self.labels.values())}
        spellings: dict[str, list[str]] = {}
        for name, _ in Counter(map(tidy.__getitem__, self.labels.values())).most_common():
            spellings.setdefault(_folded(name), []).append(name)
        self.labels = {file: spellings[_folded(tidy[raw])][0] for file, raw in self.labels.items()}
        self.notes += [
            f"The names {', '.join(names)} differ only in case, and were read as one class."
            for names in spellings.values()
            if len(names) > 1
        ]

    def drop_unlabelled_test_set(self) -> None:
        """Photos in test/unknown or test/images lack labels; they are not of a new class."""
        test = {
            photo for photo, side in self.sides.items() if side == "test" and photo in self.labels
        }
        learnt = {label for photo, label in self.labels.items() if photo not in test}
        if learnt and learnt.isdisjoint(self.labels[photo] for photo in test):
            for photo in test:
                self.skipped[photo] = f"no label: {self.labels.pop(photo)} is no class in training"


def column_key(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def side_named(name: str) -> str | None:
    """The side meant by names such as `Training`, `valid`, `test_set` and `seg_train`."""
    match = _SIDE.fullmatch(name.strip().lower())
    return match.lastgroup if match else None
