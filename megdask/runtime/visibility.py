"""Whether this host sees a result's files as they are.

For up to a minute, a host may miss a new file, or open the file or folder that used to have a name. zarr
would read NaN or old numbers without a word, so these checks raise an OSError, after which the work is tried
again.
"""

import errno
import itertools
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from megdask.plan.stages import Region
from megdask.results.files import read_json, refresh
from megdask.runtime.grid import Grid, Index

FILE_PAUSES = (1, 2, 4, 8, 16, 32, 64)
"""Seconds before each new try."""


@lru_cache(1024)
def check_group(folder: Path, stamp: str) -> None:
    """A changed analysis gets a new group under the old name. A host that has seen it keeps seeing it."""
    refresh(folder.parent)
    if read_json(folder / "zarr.json").get("attributes", {}).get("layout") != stamp:
        raise _out_of_date(folder)


def check_blocks(grid: Grid, region: Region, variables: Collection[str]) -> None:
    """The chunks under a region must be those that their finished blocks' markers describe."""
    for index in _blocks_under(grid, region):
        marker = read_json(grid.marker_path(index))
        if (marker.get("stamp"), marker.get("filled")) != (grid.stamp, grid.filled(index)):
            raise _out_of_date(grid.marker_path(index))
        for name, path, checksum in zip(grid.arrays, grid.chunk_paths(index), marker["chunks"], strict=True):
            if name in variables and checksum and path.stat().st_size != checksum[0]:
                raise _out_of_date(path)


def await_blocks(grids: Iterable[Grid]) -> None:
    """Wait until all that other hosts have written shows on this one."""
    for grid in grids:
        for pause in FILE_PAUSES:
            with suppress(OSError):
                _check_grid(grid)
                break
            time.sleep(pause)
        else:
            _check_grid(grid)


def _check_grid(grid: Grid) -> None:
    for name in grid.arrays:
        refresh(grid.folder / name)
    check_blocks(grid, {}, grid.arrays)


def _blocks_under(grid: Grid, region: Region) -> Iterable[Index]:
    ranges = []
    for dim, size in grid.sizes.items():
        start, stop, _ = region.get(dim, slice(None)).indices(size)
        ranges.append(range(start // grid.block[dim], -(-stop // grid.block[dim])))
    return itertools.product(*ranges)


def _out_of_date(path: Path) -> OSError:
    return OSError(errno.ESTALE, "This host does not see the file as it was last written", str(path))
