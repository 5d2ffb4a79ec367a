"""What was understood of a folder: each photo's class and, where the user gave one, its side."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

_SIDE = re.compile(
    r"(?:[a-z]+[_ -])?(?:(?P<train>train(?:ing)?)|(?P<val>val|valid|validation|validate|dev)"
    r"|(?P<test>test(?:ing)?))(?:[_ -]?(?:set|data|dataset|images?|imgs?|\d+))?"
)


@dataclass
class Labelling:
    layout: str
    labels: dict[str, str] = field(default_factory=dict)
    sides: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # file: reason

    def unify_spellings(self) -> list[str]:
        """Make `Cat` and `cat ` one class, under the commoner spelling. Returns notes on it."""
        tidy = {raw: unicodedata.normalize("NFC", raw.strip()) for raw in set(self.labels.values())}
        spellings: dict[str, list[str]] = {}
        for name, _ in Counter(map(tidy.__getitem__, self.labels.values())).most_common():
            spellings.setdefault(_folded(name), []).append(name)
        self.labels = {file: spellings[_folded(tidy[raw])][0] for file, raw in self.labels.items()}
        return [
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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def side_named(name: str) -> str | None:
    """The side meant by names such as `Training`, `valid`, `test_set` and `seg_train`."""
    match = _SIDE.fullmatch(name.strip().lower())
    return match.lastgroup if match else None
