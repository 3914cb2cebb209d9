"""How kernels are compiled: on first use, cached on disk, and without the GIL."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher

from megdask.numerics.kernel_cache import SharedCache

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function of arrays and numbers."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    if isinstance(compiled, Dispatcher):  # not under NUMBA_DISABLE_JIT
        compiled._cache = SharedCache(function)  # type: ignore[attr-defined]
    return compiled


def part(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, which is quicker. Called from Python, it would crash."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small function into the kernels that call it, so that their loops still vectorise."""
    return numba.njit(inline="always", **_OPTIONS)(function)
