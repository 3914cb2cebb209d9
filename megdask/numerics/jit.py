"""How kernels are compiled: on first use, cached on disk, and without the GIL."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.dispatcher import Dispatcher

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _FilesByKey(IndexDataCacheFile):
    """Name each compiled variant after its types, processor and source.

    numba numbers them in an index, so workers that compile two variants at once can both take number 1, and
    later load the wrong machine code.
    """

    def _name(self, key: object) -> str:
        digest = hashlib.sha256(repr((key, self._source_stamp, self._version)).encode()).hexdigest()
        return self._data_name(int(digest[:15], 16))

    def save(self, key: object, data: object) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: object) -> object:
        try:
            return self._load_data(self._name(key))
        except OSError:
            return None


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function of arrays and numbers."""
    compiled: Any = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    if hasattr(compiled, "_cache"):  # not under NUMBA_DISABLE_JIT
        files = compiled._cache._cache_file
        files.__class__, files._source_stamp = _FilesByKey, sorted(_sources(function, set()))
    return compiled


def _sources(function: Any, seen: set[str]) -> set[str]:
    """Digests of a function's file, and of those that it imports compiled ones from. numba watches one."""
    if (own := _digest(function.__code__.co_filename)) not in seen:
        seen.add(own)
        for value in function.__globals__.values():
            if isinstance(value, Dispatcher):
                _sources(value.py_func, seen)
    return seen


@cache
def _digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def part(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, which is quicker. Called from Python, it would crash."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small function into the kernels that call it, so that their loops still vectorise."""
    return numba.njit(inline="always", **_OPTIONS)(function)
