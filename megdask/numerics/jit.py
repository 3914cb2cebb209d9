"""How kernels are compiled: on first use, cached on disk, and without the GIL."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FAST = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function of arrays and numbers."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small function into the kernels that call it, so that their loops still vectorise."""
    return numba.njit(inline="always", fastmath=_FAST, error_model="numpy")(function)
