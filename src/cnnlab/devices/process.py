"""Settings of the whole process: for good in the command line, and for a while from Python."""

import atexit
import ctypes
import gc
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@contextmanager
def starting_up() -> Iterator[None]:
    """For a command's slow imports, which the collector would otherwise keep scanning."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    is_first = not gc.get_freeze_count()
    if is_first:
        atexit.register(_hush_triton)  # Before the imports, so that it runs after their handlers.
    gc.disable()
    try:
        yield
        if is_first:
            gc.freeze()
    finally:
        gc.enable()
    keep_freed_memory()


def _hush_triton() -> None:
    """At exit it lists the frozen objects as leaks. Thawing them for it would take 1.5 s."""
    if "triton" in sys.modules:
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the kernel, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Hide remarks on large pictures and odd metadata. All warning filters are put back after."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin)$|pydicom")
        yield
