"""Compiled kernels on disk, for many workers on different processors at once.

This extends classes that numba does not make public, so pyproject.toml bounds its version.
"""

import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs


class _Locator(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
    """Unlike numba's own, it does not refuse a folder that cannot be written to."""

    def __init__(self, function: Any, source: str) -> None:
        self._py_file, self._lineno = source, function.__code__.co_firstlineno
        subfolder = self.get_suitable_cache_subpath(source)
        chosen = config.CACHE_DIR  # type: ignore[attr-defined]
        first = Path(chosen, subfolder) if chosen else Path(source).with_name("__pycache__")
        self.folders = [first, Path(AppDirs(appname="numba", appauthor=False).user_cache_dir, subfolder)]

    def get_cache_path(self) -> str:
        return str(self.folders[0])

    def ensure_cache_path(self) -> None:
        pass


class _Results(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]


class _Variants:
    """One file per variant of a kernel, named after its types, processor and source.

    numba numbers them in an index, so workers that compile two variants at once can both take number 1, and
    later load the wrong machine code.
    """

    def __init__(self, folders: list[Path], name: str, sources: list[str]) -> None:
        self._folders, self._name, self._sources = folders, name, sources

    def _paths(self, key: object) -> list[Path]:
        digest = hashlib.sha256(repr((key, self._sources, numba.__version__)).encode()).hexdigest()
        return [folder / f"{self._name}.{digest[:16]}.nbc" for folder in self._folders]

    def load(self, key: object) -> object:
        """None, which makes numba compile, unless a whole file is found."""
        for path in self._paths(key):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return pickle.loads(path.read_bytes())
        return None

    def save(self, key: object, compiled: object) -> None:
        """To the first folder that takes it. If none does, each process compiles for itself."""
        for path in self._paths(key):
            with suppress(OSError):
                return _write(path, dumps(compiled))
        return None


class SharedCache(caching.FunctionCache):
    """Reads a cache that is read-only, and writes to the user's own in that case."""

    _impl_class = _Results

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = sorted(_source_digests(function, set()))
        self._cache_file: Any = _Variants(self._impl.locator.folders, self._impl.filename_base, sources)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # a node that goes down must not leave half of a kernel to the others
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _source_digests(function: Any, seen: set[str]) -> set[str]:
    """Of a function's file, and of those that it imports compiled ones from. numba watches only the first."""
    if (digest := _file_digest(function.__code__.co_filename)) not in seen:
        seen.add(digest)
        for value in function.__globals__.values():
            if isinstance(value, Dispatcher):
                _source_digests(value.py_func, seen)
    return seen


@cache
def _file_digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
