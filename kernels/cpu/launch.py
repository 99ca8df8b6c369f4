"""Compiles Numba functions once, keeps them on disk, and calls them with tensors."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import torch
from torch import Tensor

# Kernels allocate nothing, so they do without reference counts, which are atomic and slow in inner loops.
helper: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(
    forceinline=True, error_model="numpy", _nrt=False
)

_threads = torch.get_num_threads()
numba.get_num_threads()  # starts Numba's pool, which resets the OpenMP thread count that PyTorch shares
torch.set_num_threads(_threads)


def _array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return (value.view(torch.int16) if value.dtype == torch.bfloat16 else value).detach().numpy()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Make a function of arrays callable with tensors. Its `prange` loops use as many threads as PyTorch does."""
    compiled = numba.njit(function, cache=True, parallel=True, error_model="numpy")

    @wraps(function)
    def launch(*args: Any) -> None:
        numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
        compiled(*map(_array, args))

    return launch
