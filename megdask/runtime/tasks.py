"""What a worker does. It reads and writes the stores itself, and sends back only a receipt."""

import errno
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from megdask.plan.stages import Region, Workspace
from megdask.results.files import checksum, read_json, refresh
from megdask.runtime.blas import one_thread
from megdask.runtime.grid import Grid, Index, Marker
from megdask.runtime.scratch import Scratch
from megdask.runtime.visibility import check_blocks, check_group


class Files:
    """The `Workspace` of one task. `grids` are those of the variables that it may read."""

    def __init__(self, scratch: Scratch, grids: Mapping[str, Grid]) -> None:
        self.path, self._grids = scratch.path, grids
        self._arrays: dict[str, Any] = {}

    def _array(self, variable: str) -> Any:
        if variable not in self._arrays:
            folder = self._grids[variable].folder / variable
            refresh(folder)
            self._arrays[variable] = zarr.open_array(folder, mode="r", zarr_format=3)
        return self._arrays[variable]

    def read(self, variable: str, region: Region) -> np.ndarray:
        array = self._array(variable)
        check_blocks(self._grids[variable], region, [variable])
        dims = array.metadata.dimension_names or ()
        return np.asarray(array[tuple(region.get(dim, slice(None)) for dim in dims)])

    def chunks(self, variable: str) -> Mapping[str, int]:
        array = self._array(variable)
        lengths = map(min, array.chunks, array.shape)
        return dict(zip(array.metadata.dimension_names or (), lengths, strict=True))


@dataclass(frozen=True)
class Prepare:
    """Makes one preparation."""

    scratch: Scratch
    key: str
    write: Callable[[Workspace, Path], None]

    def __call__(self) -> None:
        self.scratch.check()
        path = self.scratch.path(self.key)
        with self.scratch.staged() as staged:
            with one_thread():
                self.write(Files(self.scratch, {}), staged)
            if path.exists():  # another worker was first, and others may have its file open
                return
            marker = {"file": checksum(staged)} if self.scratch.durable else None
            staged.replace(path)
        if marker:
            self.scratch.publish({self.scratch.marker(self.key): json.dumps(marker).encode()})


@dataclass(frozen=True)
class Fill:
    """Computes a block of one stage, or what a marker says is missing of it."""

    scratch: Scratch
    grid: Grid
    compute: Callable[[Workspace, Region], Mapping[str, np.ndarray]]
    sources: Mapping[str, Grid]

    def __call__(self, index: Index, marker: Marker | None) -> None:
        self.scratch.check()
        if self.scratch.durable:
            check_group(self.grid.folder, self.grid.stamp)
        started, region = time.perf_counter(), self.grid.region(index, marker)
        with one_thread():
            parts = self.compute(Files(self.scratch, self.sources), region)
        chunks, marker_path = self.grid.encode(index, region, parts), self.grid.marker_path(index)
        seconds = time.perf_counter() - started + (marker["seconds"] if marker else 0)
        new_marker = self.grid.marker(index, chunks, seconds) | {"run": self.scratch.token}

        def overtaken() -> bool:
            return read_json(marker_path).get("run") == self.scratch.token

        self.scratch.publish(chunks | {marker_path: json.dumps(new_marker).encode()}, unless=overtaken)


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
