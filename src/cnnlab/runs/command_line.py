"""A whole command about a run, to be pasted into a shell."""

import shlex

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import Config
from cnnlab.config.trust import foreign_code


def command_line(config: Config, *words: object) -> str:
    """With the trust that the run's own code needs."""
    trust = foreign_code(to_plain(config))
    return shlex.join(
        ["cnnlab", *map(str, words), *([f"trust=[{','.join(trust)}]"] if trust else [])]
    )
