"""A whole command about a run, to be pasted into a shell."""

import platform
import re
import shlex
from collections.abc import Iterable

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import Config
from cnnlab.config.trust import foreign_code


def command_line(config: Config, *words: object) -> str:
    """With the trust that the run's own code needs."""
    trust = foreign_code(to_plain(config))
    return join_words(["cnnlab", *words, *([f"trust=[{','.join(trust)}]"] if trust else [])])


def join_words(words: Iterable[object]) -> str:
    return " ".join(map(quoted, words))


def quoted(word: object) -> str:
    """For this system's shell. To cmd.exe, single quotes are part of the word."""
    text = str(word)
    if platform.system() != "Windows":
        return shlex.quote(text)
    if re.fullmatch(r"[\w+=:./\\-]+", text):
        return text
    # A backslash is special only before a double quote, and so also before the closing one.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + 2 * found[2], text) + '"'
