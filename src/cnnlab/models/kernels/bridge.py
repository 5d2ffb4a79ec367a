"""Running Numba's kernels on PyTorch's tensors and threads."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from cnnlab.models.kernels.threads import START, on_threads
from cnnlab.models.kernels.vectors import LANES

_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_CHECKS = "_checked" if numba.config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
_EDITION = f"{hashlib.sha256(_SOURCES).hexdigest()[:16]}_{LANES}{_CHECKS}"

# Without NRT a function cannot allocate, and it counts no references to its arrays.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
_INNER: Any = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
step: Any = numba.njit(inline="always", **_INNER)  # A part of a kernel.
_body: Any = None  # Each kernel's copy of `_launch` has its own.


def _launch(start: int, shares: int, *arguments: Any) -> None:
    on_threads(start, _body, shares, arguments)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Of `function(share, shares, ...)`, make `run(shares, ...)`, which does each on a thread.

    It is compiled on first use, and kept on disk until any file of this package changes.
    """
    # Numba would not cache a closure. It names the cache after the function, and watches one file.
    launch = FunctionType(_launch.__code__, globals() | {"_body": numba.njit(**_INNER)(function)})
    launch.__qualname__ = f"{function.__name__}_{_EDITION}"
    compiled: Any = numba.njit(**_OPTIONS)(launch)
    with suppress(RuntimeError):  # Nowhere to write.
        compiled.enable_caching()

    @wraps(function)
    def run(*arguments: Any) -> None:
        nonlocal compiled
        try:
            compiled(START, *arguments)
        except OSError, EOFError, UnpicklingError:  # A full or damaged cache must not end a run.
            try:
                compiled.recompile()  # Empties the cache's index, so that it is written anew.
                compiled(START, *arguments)
            except OSError:
                compiled = numba.njit(**_OPTIONS)(launch)
                compiled(START, *arguments)

    return run


@step
def part(count: int, share: int, shares: int) -> range:
    return range(count * share // shares, count * (share + 1) // shares)


def require(tensor: Tensor, shape: Sequence[int], dtype: torch.dtype) -> None:
    """The kernels check no bounds, so their entries check what they are given."""
    if (tensor.shape, tensor.dtype) != (tuple(shape), dtype):
        raise ValueError(
            f"A kernel needs {dtype} of {list(shape)}, not {tensor.dtype} of {list(tensor.shape)}."
        )


def by_pixel(maps: Tensor) -> np.ndarray:
    """(N, C, H, W) maps to read, as (N, H, W, C). A copy, unless their channels are last."""
    return to_fill(maps.detach().contiguous(memory_format=torch.channels_last))


def to_fill(maps: Tensor) -> np.ndarray:
    """A view of (N, C, H, W) maps as (N, H, W, C), with bfloat16 as uint16."""
    pixels = maps.permute(0, 2, 3, 1)
    if maps.dtype not in (torch.float32, torch.bfloat16) or not pixels.is_contiguous():
        raise ValueError(
            "A kernel needs float32 or bfloat16 with the channels last, not"
            f" {maps.dtype} with strides of {maps.stride()}."
        )
    return (pixels.view(torch.uint16) if maps.dtype == torch.bfloat16 else pixels).numpy()


def empty_maps(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(tuple(shape), dtype=dtype, memory_format=torch.channels_last)


def scratch(*shape: int) -> np.ndarray:
    """Uninitialised float32. PyTorch aligns its memory for vectors, and NumPy does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()
