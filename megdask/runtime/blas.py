"""One BLAS thread per task, on this machine's threads and on anyone's Dask workers."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import threadpoolctl

_lock = threading.Lock()
_running = 0
_originals: dict[threadpoolctl.ThreadpoolController, Any] = {}


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the process's, so the last task to end lifts it."""
    global _running
    with _control():
        libraries = _libraries(len(sys.modules))
        _originals.setdefault(libraries, libraries.limit(limits=1))
        _running += 1
    try:
        yield
    finally:
        with _control():
            _running -= 1
            while _originals and not _running:
                _originals.popitem()[1].restore_original_limits()


@contextmanager
def _control() -> Iterator[None]:
    """Recent threadpoolctl silently ignores every thread but the first that sets an OpenBLAS limit."""
    release = getattr(threadpoolctl.OpenBLASController, "clear_controlling_thread", lambda force: None)
    with _lock:
        release(force=True)
        yield
        release(force=True)


@lru_cache(1)
def _libraries(_modules: int) -> threadpoolctl.ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return threadpoolctl.ThreadpoolController()
