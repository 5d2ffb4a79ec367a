"""Why a file gives no picture."""

import importlib
from types import ModuleType

from cnnlab.errors import UserError

MAX_PIXELS = 300_000_000


class Unreadable(Exception):
    """The message says why a file gave no picture."""


def too_large(most: int) -> Unreadable:
    return Unreadable(f"larger than {most // 10**6} megapixels")


def too_many(count: int, parts: str) -> Unreadable:
    return Unreadable(f"it has {count} {parts}, and cnnlab reads one grey or RGB picture to a file")


def import_scans_extra(library: str, files: str) -> ModuleType:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise UserError(f"Reading {files} needs the scans extra: pip install {library}") from error
