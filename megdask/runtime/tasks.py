"""What a worker does. It reads and writes the stores itself, and returns nothing."""

import hashlib
import itertools
import pickle
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from megdask.errors import InputError
from megdask.plan.stages import Region, Workspace
from megdask.results.files import checksum, digest, partial_path, read_json, write_json
from megdask.runtime.blas import one_thread
from megdask.runtime.grid import Grid, Index, Marker, chunk_path


@dataclass(frozen=True)
class Scratch:
    """A run's scratch folder. `token` is the driver's; `durable` files can be used by a later run."""

    folder: Path
    token: str
    durable: bool = True

    def open(self) -> None:
        self.folder.mkdir(exist_ok=True)
        write_json(self.folder / "driver", {"token": self.token})

    def check(self) -> None:
        """A worker that has outlived its driver must not write into the next driver's results."""
        if read_json(self.folder / "driver").get("token") != self.token:
            raise InputError(
                f"A worker does not find this run at {self.folder}. Give an output on a file system that "
                "all workers share, and that no other run uses."
            )

    def path(self, key: str) -> Path:
        return self.folder / digest(key)

    def marker(self, key: str) -> Path:
        return self.path(key).with_suffix(".done")

    def holds(self, key: str) -> bool:
        marker = read_json(self.marker(key))
        return bool(marker) and marker.get("file") == checksum(self.path(key))

    def remove(self, key: str) -> None:
        self.marker(key).unlink(missing_ok=True)
        self.path(key).unlink(missing_ok=True)


class Files:
    """The `Workspace` of one task."""

    def __init__(self, scratch: Scratch, folder: Path) -> None:
        self.path, self._folder = scratch.path, folder
        self._arrays: dict[str, Any] = {}

    def _array(self, variable: str) -> Any:
        if variable not in self._arrays:
            array = zarr.open_array(self._folder / variable, mode="r", zarr_format=3)
            self._arrays[variable] = array
        return self._arrays[variable]

    def read(self, variable: str, region: Region) -> np.ndarray:
        array = self._array(variable)
        index = tuple(region.get(dim, slice(None)) for dim in array.metadata.dimension_names or ())
        # zarr would take a chunk that is lost, or not yet visible on this host, for NaN.
        for position in itertools.product(*map(_chunks_under, index, array.shape, array.chunks)):
            chunk_path(self._folder / variable, position).stat()
        return np.asarray(array[index])

    def chunks(self, variable: str) -> Mapping[str, int]:
        array = self._array(variable)
        lengths = map(min, array.chunks, array.shape)
        return dict(zip(array.metadata.dimension_names or (), lengths, strict=True))


def _chunks_under(part: slice, size: int, chunk: int) -> range:
    start, stop, _ = part.indices(size)
    return range(start // chunk, -(-stop // chunk))


@dataclass(frozen=True)
class Prepare:
    """Makes one preparation."""

    scratch: Scratch
    folder: Path
    key: str
    write: Callable[[Workspace, Path], None]

    def __call__(self) -> None:
        self.scratch.check()
        path = self.scratch.path(self.key)
        partial = partial_path(path)
        try:
            with one_thread():
                self.write(Files(self.scratch, self.folder), partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if self.scratch.durable:
            write_json(self.scratch.marker(self.key), {"file": checksum(path)})


@dataclass(frozen=True)
class Fill:
    """Computes a block of one stage, or what a marker says is missing of it."""

    scratch: Scratch
    grid: Grid
    compute: Callable[[Workspace, Region], Mapping[str, np.ndarray]]

    def __call__(self, index: Index, marker: Marker | None) -> None:
        self.scratch.check()
        started, region = time.perf_counter(), self.grid.region(index, marker)
        with one_thread():
            parts = self.compute(Files(self.scratch, self.grid.folder), region)
        self.scratch.check()
        self.grid.write(index, region, parts)
        self.grid.mark(index, time.perf_counter() - started + (marker["seconds"] if marker else 0))


@dataclass(frozen=True, repr=False)
class Call:
    """A Dask task. Its work is pickled once for all calls, to a file that is named after its digest."""

    path: str
    args: tuple[Any, ...]


class WorkerError(Exception):
    """Stands for an error that may not survive pickling."""


class TaskFailed(Exception):
    """Carries an error to the driver. Its text could name a participant, and must stay off the dashboard."""

    def __repr__(self) -> str:
        return "TaskFailed: see the run's log"

    __str__ = __repr__


def run_call(call: Call) -> None:
    try:
        _load(call.path)(*call.args)
    except (InputError, OSError) as error:
        raise TaskFailed(error, traceback.format_exc()) from None
    except Exception as error:
        raise TaskFailed(WorkerError(f"{type(error).__name__}: {error}"), traceback.format_exc()) from None


@lru_cache(16)
def _load(path: str) -> Callable[..., None]:
    if not Path(path).exists():
        Scratch(Path(path).parent, "").check()
    content = Path(path).read_bytes()
    if hashlib.sha256(content).hexdigest() != Path(path).stem:
        raise OSError(f"{path} is not what the driver wrote.")
    return pickle.loads(content)
