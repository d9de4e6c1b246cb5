"""Numba compilation that also works on a read-only filesystem."""

from collections.abc import Callable
from typing import Any

import numba


def compile_with_numba(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return ``numba.njit(**options)`` with an on-disk cache, or without one if no cache directory is writable."""
    njit: Any = numba.njit

    def decorate_function(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # Numba has tried NUMBA_CACHE_DIR, the function's directory and the home directory
            return njit(**options)(function)

    return decorate_function
