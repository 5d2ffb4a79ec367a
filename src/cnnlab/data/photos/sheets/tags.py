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


def refuse_tags(labels: set[str], sheet: str, header: str) -> None:
    """`great dane` is one class. `haze water` is two, if the other cells show it."""
    for mark in ("|", ";", ",", " ", "+", "/", "&", ":", "\n"):
        words = {
            label: frozenset(word.strip() for word in label.split(mark) if word.strip())
            for label in sorted(labels)
        }
        joined = {label: each for label, each in words.items() if len(each) > 1}
        if not joined or len(words) > 20_000:
            continue
        orders = Counter(joined.values())
        spellings = {label.replace(" ", "") for label in joined}
        sets = set(words.values())
        extended = [k for k, each in joined.items() if any(each - {w} in sets for w in each)]
        certain = [k for k, each in joined.items() if len(each & labels) > 1]
        if len(spellings) > len(orders):  # The same words in another order.
            certain += [label for label, each in joined.items() if orders[each] > 1]
        is_plural = header.casefold() in ("tags", "labels")
        # Tags combine freely, so there are more combinations than words.
        combine = len(sets) > len(frozenset().union(*sets)) and len(extended) > 2
        if certain or (extended and (mark in "|;" or combine or (is_plural and mark == ","))):
            raise several_labels(sheet, repr((certain or extended)[0]))
        if is_plural and len(extended) > 1 and header.casefold() == "tags":
            raise several_labels(sheet, repr(extended[0]))
