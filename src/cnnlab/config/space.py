"""The values that a search may give each key, read from Hydra's sweep syntax."""

import math
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import IntervalSweep

from cnnlab.config.overrides import parse_override, value_of
from cnnlab.errors import UserError, listing

_LOG_FROM = 10  # The ratio of its ends from which an interval is searched on a log scale.


@dataclass(frozen=True)
class Interval:
    """Numbers from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __str__(self) -> str:
        kind = "whole numbers " if self.whole else ""
        scale = ", on a log scale" if self.log else ""
        return f"{kind}from {self.low:g} to {self.high:g}{scale}"

    @property
    def syntax(self) -> str:
        ends, scale = f"interval({self.low},{self.high})", "log" if self.log else "linear"
        return f"tag({scale},int({ends}))" if self.whole else f"tag({scale},{ends})"

    @property
    def samples(self) -> list[str]:
        """The values that are checked before a search starts."""
        return [str(self.low), str(self.high)]

    @property
    def members(self) -> range | None:
        """Every value, if they can be counted."""
        return range(int(self.low), int(self.high) + 1) if self.whole else None

    def text_for(self, value: Any) -> str | None:
        """The value in Hydra's grammar, if it lies inside."""
        is_number = type(value) is int or (type(value) is float and not self.whole)
        return str(value) if is_number and self.low <= value <= self.high else None

    def rounded(self, value: float) -> float:
        """To about three digits, so that the winner's command is both readable and exact."""
        if self.whole:
            return int(value)
        scale = min(value if self.log else math.inf, self.high - self.low)
        return min(self.high, max(self.low, round(value, 2 - math.floor(math.log10(scale)))))


@dataclass(frozen=True)
class Choice:
    """One of some values, each in Hydra's grammar."""

    members: tuple[str, ...]
    is_ordered: bool = False  # Rising numbers: what holds for one tells about its neighbours.

    def __str__(self) -> str:
        if len(self.members) > 8 and self.is_ordered:
            return f"{self.members[0]}, {self.members[1]}, ... {self.members[-1]}"
        return listing(self.members)

    @property
    def syntax(self) -> str:
        return f"choice({','.join(self.members)})"

    @property
    def samples(self) -> list[str]:
        """The values that are checked before a search starts."""
        return [self.members[0], self.members[-1]] if self.is_ordered else list(self.members)

    def text_for(self, value: Any) -> str | None:
        """The value in Hydra's grammar, if it is one of these."""
        read = float if self.is_ordered else lambda text: value_of(f"key={text}")
        return next((text for text in self.members if read(text) == value), None)


Dimension = Interval | Choice
Space = dict[str, Dimension]  # By key, with its `+` if it was given one.
Point = dict[str, str]  # For each key of a space, a value in Hydra's grammar.


def dimension_of(override: str) -> Dimension | None:
    """None for an override that fixes its key."""
    parsed = parse_override(override)
    if not parsed.is_sweep_override():
        return None
    if isinstance(sweep := parsed.value(), IntervalSweep):
        return _interval(override, sweep)
    texts = list(dict.fromkeys(parsed.sweep_string_iterator()))
    if not texts:
        raise UserError(f"{override} holds no value.")
    try:
        return Choice(tuple(sorted(texts, key=float)), is_ordered=True)
    except ValueError:
        return Choice(tuple(texts))


def overrides_at(point: Point) -> list[str]:
    return [f"{key}={text}" for key, text in point.items()]


def _interval(override: str, sweep: IntervalSweep) -> Interval:
    low, high, tags = sweep.start, sweep.end, sweep.tags
    assert low is not None and high is not None
    if not -math.inf < low < high < math.inf:
        raise UserError(f"{override} needs two finite ends, the lower first.")
    if tags not in (set(), {"log"}, {"linear"}):
        raise UserError(f"{override}: an interval takes one tag, log or linear.")
    if "log" in tags and low <= 0:
        raise UserError(f"{override}: a log scale needs ends above 0.")
    is_wide = low > 0 and round(high / low, 9) >= _LOG_FROM
    return Interval(low, high, "log" in tags if tags else is_wide, isinstance(low, int))
