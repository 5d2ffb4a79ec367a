"""Running Numba's kernels on PyTorch's tensors and threads."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from cnnlab.models.kernels.vectors import LANES

# Any other pool of threads would fight PyTorch's, which keep spinning between operators.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]

_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_CHECKS = "_checked" if numba.config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
_EDITION = f"{hashlib.sha256(_SOURCES).hexdigest()[:16]}_{LANES}{_CHECKS}"

# A part of a kernel. Without NRT it cannot allocate, and it counts no references to its arrays.
step: Any = numba.njit(
    _nrt=False,
    error_model="numpy",
    fastmath={"contract"},
    forceinline=True,
    no_cpython_wrapper=True,
)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use, and keep the result on disk until any file of this package changes."""
    # Numba names its cache after the function, and watches only the function's own file.
    function.__qualname__ += f"_{_EDITION}"
    compiled: Any = numba.njit(parallel=True)(function)
    with suppress(RuntimeError):  # Nowhere to write.
        compiled.enable_caching()

    @wraps(function)
    def run(*arguments: Any) -> None:
        nonlocal compiled
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # Numba's start overwrites OpenMP's setting.
            torch.set_num_threads(threads)
        try:
            compiled(*arguments)
        except (OSError, EOFError, UnpicklingError):  # A full or damaged cache must not end a run.
            try:
                compiled.recompile()  # Empties the cache's index, so that it is written anew.
                compiled(*arguments)
            except OSError:
                compiled = numba.njit(parallel=True)(function)
                compiled(*arguments)

    return run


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
