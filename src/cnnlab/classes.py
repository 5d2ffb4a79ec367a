"""Matching one list of class names to another."""

from collections import Counter
from collections.abc import Sequence


def match_classes(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each name's position in `known`, or -1. Letter case counts only where it tells two apart."""
    exact = {name: position for position, name in enumerate(known)}
    spellings = Counter(name.casefold() for name in known) | Counter(map(str.casefold, names))
    folded = {n.casefold(): at for n, at in exact.items() if spellings[n.casefold()] == 1}
    return [exact.get(name, folded.get(name.casefold(), -1)) for name in names]
