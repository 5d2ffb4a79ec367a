"""Telling a column of classes from a column of tags, and cutting a cell into its tags."""

import json
import re
from collections import Counter

from cnnlab.errors import UserError
from cnnlab.tasks.tags import BETWEEN, NO_TAGS

_QUOTED = r"""\s*(?:"[^"]*"|'[^']*'|-?\d+)\s*"""
_LIST = re.compile(rf"\[(?:{_QUOTED},?)*\]")
_MARKS, _IN_NO_NAME = "|;, +/&:\n", "|;\n"
WORDS = {"space": " ", "comma": ","}
_Words = dict[str, frozenset[str]]  # By cell.


class TagsInDoubt(UserError):
    """`data.tags` must settle it."""


def listed_in(cell: str) -> list[str] | None:
    """The names in a cell such as `["cat", "dog"]`."""
    if not _LIST.fullmatch(cell):
        return None
    try:
        return [str(label) for label in json.loads(cell)]
    except ValueError:  # As Python prints a list.
        return [label.strip().strip("'\"") for label in re.findall(_QUOTED, cell)]


def tags_in(cell: str, marks: str) -> list[str]:
    """`marks` are the characters that part them."""
    if (listed := listed_in(cell)) is not None:
        return listed
    parts = re.split(f"[{re.escape(marks)}]", cell) if marks else [cell]
    return [name for name in map(str.strip, parts) if name not in ("", NO_TAGS)]


def as_lists(cells: set[str]) -> dict[str, str]:
    """In JSON, a whole column of `[sea, sun]`, or of flags by position such as `0 1 1`."""
    inner = {cell: cell.removeprefix("[").removesuffix("]") for cell in cells}
    digits = {cell: re.split(r"[\s,;]+", text.strip()) for cell, text in inner.items()}
    lengths, signs = set(map(len, digits.values())), {d for own in digits.values() for d in own}
    if (
        len(lengths) == 1
        and min(lengths) > 2
        and signs in ({"0", "1"}, {"0.", "1."}, {"0.0", "1.0"})
    ):
        places = {cell: [n for n, d in enumerate(own) if float(d)] for cell, own in digits.items()}
        return {cell: json.dumps(own) for cell, own in places.items()}
    if all(cell == f"[{text}]" for cell, text in inner.items()):
        bare = (cell for cell in cells if listed_in(cell) is None)
        return {cell: json.dumps(tags_in(inner[cell], ",")) for cell in bare}
    return {}


def find_separator(
    cells: set[str], setting: str, sheet: str, header: str, is_typed: bool
) -> str | None:
    """What parts the tags in these cells, which may be nothing; None if they hold classes.

    `great dane` is one class. `haze water` is two tags, if the other cells show it. `setting` is
    `data.tags`.
    """
    plain = {cell for cell in cells if listed_in(cell) is None}
    has_lists = any(len(tags_in(cell, "")) > 1 for cell in cells - plain)
    if setting == "false":
        return "" if has_lists else None
    if setting not in ("auto", "true"):
        return WORDS.get(setting, setting)
    is_known = setting == "true" or has_lists or NO_TAGS in cells
    for mark in _MARKS:
        parts = {cell: tags_in(cell, mark) for cell in sorted(plain)}
        if not is_known and any(len(set(own)) < len(own) for own in parts.values()):
            continue  # Such as the grade 3+3.
        words = {cell: frozenset(own) for cell, own in parts.items()}
        likely = _likely_tags(words, mark, header)
        is_plain_to_see = any(mark in cell for cell in plain) and mark in f"{_IN_NO_NAME},"
        if _surely_tags(words, mark, header) or (is_known and (likely or is_plain_to_see)):
            return mark
        if likely and header.casefold() == "tags":
            return mark
        if likely and not is_typed:
            name = next((word for word, own in WORDS.items() if own == mark), repr(mark))
            raise TagsInDoubt(
                f"Cannot tell whether {likely[0]!r} in {sheet} is one class or several tags. Say"
                f" data.tags={name} for tags, or data.tags=false if each cell is one class."
            )
    return "" if is_known else None


def own_separator(cells: set[str], setting: str) -> str | None:
    """The same for a sheet that cnnlab wrote, in which a class may have any name."""
    words = {cell: frozenset(tags_in(cell, BETWEEN)) for cell in cells}
    is_shown = NO_TAGS in cells or _surely_tags(words, BETWEEN, "")
    return BETWEEN if setting != "false" and (setting != "auto" or is_shown) else None


def _surely_tags(words: _Words, mark: str, header: str) -> bool:
    joined = {cell: each for cell, each in words.items() if len(each) > 1}
    combinations, is_plural = set(joined.values()), header.casefold() in ("tags", "labels")
    counts = Counter(word for each in set(words.values()) for word in each)
    if mark in "|;\n" or (mark == " " and all(map(str.isdigit, counts))):  # No class is so named,
        is_path = len(joined) == len(words) and not is_plural  # unless all are, as in Men|Shoes.
        return not is_path and any(counts[word] > 1 for each in combinations for word in each)
    # `blue green` beside `blue` and `green` could be a colour of its own.
    if not (is_plural or mark == "," or any(len(each) > 2 for each in combinations)):
        return mark == " " and _has_two_orders(joined)
    of_known = [each for each in combinations if all(word in words for word in each)]
    return len(of_known) >= max(2, len(combinations) / 2) or _has_two_orders(joined)


def _has_two_orders(joined: _Words) -> bool:
    return len({cell.replace(" ", "").casefold() for cell in joined}) > len(set(joined.values()))


def _likely_tags(words: _Words, mark: str, header: str) -> list[str]:
    """Cells that are another cell and one more word. `apple` and `rotten apple` are not enough."""
    sets = set(words.values())
    joined = {cell: each for cell, each in words.items() if len(each) > 1}
    extended = [cell for cell, each in joined.items() if any(each - {w} in sets for w in each)]
    is_plural = header.casefold() in ("tags", "labels") and len(extended) > (mark != ",")
    # Tags combine freely, so there are more combinations than words.
    are_many = len(sets) > len(frozenset().union(*sets)) and len(extended) > 2
    vary = mark != " " or len(set(map(len, sets))) > 2
    if is_plural or (are_many and vary):
        return extended
    if _has_two_orders(joined) or (
        mark in "|;" and len(frozenset().union(*sets)) < sum(map(len, sets))
    ):
        return list(joined)
    return [cell for cell, each in joined.items() if all(word in words for word in each)]
