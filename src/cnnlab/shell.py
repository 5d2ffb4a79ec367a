"""Quoting for the commands that cnnlab prints, so that the user's shell reads them back whole."""

import re
import shlex
import sys
from collections.abc import Iterable


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def quote(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # cmd.exe knows only double quotes. Backslashes before one are doubled.
    escaped = re.sub(r'(\\*)"', r'\1\1\\"', word)
    return '"' + re.sub(r"(\\+)$", r"\1\1", escaped) + '"'
