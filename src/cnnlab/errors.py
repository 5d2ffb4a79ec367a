"""The error that users can act on, and the checks that raise it."""

import difflib
import math
from collections.abc import Iterable
from typing import Any


class UserError(Exception):
    """A fault in the input. The command line prints its message without a traceback."""


def listing(names: Iterable[object], most: int = 30, separator: str = ", ") -> str:
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return separator.join(words[:most]) + rest


def plural(count: int, one: str, many: str = "") -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def unknown(what: str, typed: object, choices: Iterable[object]) -> UserError:
    words = [str(choice) for choice in choices]
    close = difflib.get_close_matches(str(typed).lower(), words, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return UserError(f"Unknown {what} '{typed}'.{hint} Choices: {listing(words, 40)}")


def untrusted(source: object, name: str) -> UserError:
    return UserError(
        f"{source} asks to run {name}, which is not part of cnnlab. If that is your own code, add"
        f" trust=[{name}]."
    )


def check_choice(key: str, value: object, choices: Iterable[object]) -> None:
    if value not in (choices := list(choices)):
        raise unknown(key, value, choices)


def check_flag(key: str, value: object) -> None:
    if not isinstance(value, bool):
        raise UserError(f"{key} must be true or false, not {value!r}.")


def check_number(
    key: str, value: Any, least: float = 0, most: float = math.inf, whole: bool = False
) -> None:
    right_type = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (right_type and least <= value <= most and math.isfinite(value)):
        kind = "a whole number" if whole else "a number"
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise UserError(f"{key} must be {kind} {span}, not {value!r}.")
