"""Lengths of time, as people type them and as we print them."""

import re

from cnnlab.errors import UserError

_UNITS = {"s": 1, "m": 60, "h": 3600}
_PART = r"\s*(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?)\s*"
_LONGEST = 30 * 24 * 3600


def seconds_in(budget: object) -> float:
    """Of `30s`, `5 min` or `1h30m`. A bare number could mean any of them, and is refused."""
    text = str(budget).lower()
    if re.fullmatch(f"(?:{_PART})+", text):
        seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, text))
        if 0 < seconds <= _LONGEST:
            return seconds
    raise UserError(
        f"budget must be a time with its unit, as in 30s, 5m or 2h, and at most 720h; not {budget}."
    )
