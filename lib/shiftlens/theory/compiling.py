"""Compiling the solvers with Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

_njit = partial(njit, nogil=True, error_model="numpy")


def compiled(function: Callable[..., Any]) -> Any:
    """Kept on disk where that is possible; otherwise each process compiles it anew."""
    try:
        return _njit(function, cache=True)
    except RuntimeError:  # neither the installation nor the home folder is writable
        return _njit(function)
