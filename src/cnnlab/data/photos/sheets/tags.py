"""Telling a column of classes from a column of tags, which gives a photo several."""

import json
import re
from collections import Counter

from cnnlab.errors import UserError

_QUOTED = r"""\s*(?:"[^"]*"|'[^']*'|-?\d+)\s*"""
_LIST = re.compile(rf"\[(?:{_QUOTED},?)*\]")


def several_labels(sheet: str, example: str, advice: str = "") -> UserError:
    return UserError(
        f"{sheet} gives several labels to a photo ({example}), and cnnlab learns one class a"
        f" photo. {advice or 'Give each photo one label, such as one word for each combination.'}"
    )


def single(cell: str, sheet: str) -> str:
    """The label in a cell, which may be a list of one: `["cat"]`."""
    if not _LIST.fullmatch(cell):
        return cell
    try:
        labels = [str(label) for label in json.loads(cell)]
    except ValueError:  # As Python prints a list.
        labels = [label.strip().strip("'\"") for label in re.findall(_QUOTED, cell)]
    if len(labels) > 1:
        raise several_labels(sheet, cell)
    return "".join(labels)


def refuse_tags(labels: set[str], sheet: str, header: str, is_typed: bool) -> None:
    """`great dane` is one class. `haze water` is two, if the other cells show it."""
    for mark in "|;, +/&:\n":
        words = {
            label: frozenset(word.strip() for word in label.split(mark) if word.strip())
            for label in sorted(labels)
        }
        if certain := _surely_tags(words, mark):
            raise several_labels(sheet, repr(certain[0]))
        if not is_typed and (likely := _likely_tags(words, mark, header)):
            advice = f"If each cell is one class, say data.label_column='{header}'."
            raise several_labels(sheet, f"{likely[0]!r}, it seems", advice)


def _surely_tags(words: dict[str, frozenset[str]], mark: str) -> list[str]:
    joined = {label: each for label, each in words.items() if len(each) > 1}
    found = [label for label, each in joined.items() if all(word in words for word in each)]
    orders = Counter(joined.values())
    if len({label.replace(" ", "").casefold() for label in joined}) > len(orders):
        found += [label for label, each in joined.items() if orders[each] > 1]
    counts = Counter(word for each in set(words.values()) for word in each)
    if mark in "|;" or (mark == " " and all(map(str.isdigit, counts))):  # No class is so named.
        found += [label for label, each in joined.items() if any(counts[w] > 1 for w in each)]
    return found


def _likely_tags(words: dict[str, frozenset[str]], mark: str, header: str) -> list[str]:
    """Cells that are another cell and one more word. `apple` and `rotten apple` are not enough."""
    sets = set(words.values())
    extended = [
        k for k, each in words.items() if len(each) > 1 and any(each - {w} in sets for w in each)
    ]
    is_plural = header.casefold() in ("tags", "labels") and len(extended) > (mark != ",")
    # Tags combine freely, so there are more combinations than words.
    are_many = len(sets) > len(frozenset().union(*sets)) and len(extended) > 2
    vary = mark != " " or len(set(map(len, sets))) > 2
    return extended if is_plural or (are_many and vary) else []
