"""Running Numba's kernels on PyTorch's tensors and threads."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pickle import UnpicklingError
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

# Any other pool of threads would fight PyTorch's, which keep spinning between operators.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use, and keep the result on disk until the function's own file changes."""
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


def by_pixel(maps: Tensor) -> np.ndarray:
    """(N, C, H, W) maps as (N, H, W, C), with bfloat16 as uint16. A view, if channels are last."""
    maps = maps.detach().permute(0, 2, 3, 1).contiguous()
    return (maps.view(torch.uint16) if maps.dtype == torch.bfloat16 else maps).numpy()


def empty_maps(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)
