"""Carrying fits from earlier groups into a new one. A chunk is linked if it stays whole, else cut anew."""

import itertools
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.plan.axes import GROWING
from megdask.plan.stages import Region
from megdask.results.arrays import Position, StoredArray, blank_chunk, chunk_path, encode_chunk
from megdask.results.files import checksum, read_json
from megdask.runtime.changes import Labels
from megdask.runtime.earlier import Earlier
from megdask.runtime.grid import Grid, Index, Marker

_NOWHERE = -1
_CACHED_CHUNKS = 4


class _Chunk(NamedTuple):
    """What a marker says of a chunk."""

    filled: int | None
    seconds: float


class Donor:
    """An earlier group's variables, found by their labels. Along `padded` dimensions it may lack some."""

    def __init__(self, earlier: Earlier, labels: Labels, padded: Sequence[str]) -> None:
        self.earlier, self._padded = earlier, padded
        self._old_positions = {
            dim: _old_positions(earlier.labels[dim], labels[dim]) for dim in earlier.labels if dim in labels
        }
        self._vouched = _vouched_chunks(earlier.folder)
        self._checked: dict[tuple[str, Position], _Chunk | None] = {}
        self._read = lru_cache(_CACHED_CHUNKS)(lambda name, at: earlier.arrays[name].read_chunk(at))

    def offer(self, grid: Grid, index: Index) -> Marker | None:
        """The marker that a block would get from here, or None if some of its cells are missing."""
        region = grid.region(index)
        chunks = [chunk for name in grid.arrays for chunk in self._chunks_under(name, region)]
        if None in chunks or not chunks:
            return None
        marker = {"filled": None, "seconds": self._seconds(min(grid.arrays), region)}
        if GROWING in region:
            marker["filled"] = self._filled(grid, region)
        return None if GROWING in region and marker["filled"] == region[GROWING].start else marker

    def _filled(self, grid: Grid, region: Region) -> int:
        """Where the permutations end that all variables have without a gap."""
        end = min(region[GROWING].stop, len(self.earlier.labels[GROWING]))
        for name in grid.arrays:
            array = self.earlier.arrays[name]
            for position in self._positions(array, region):
                chunk, extent = self._chunk(name, position), array.extent(position)[array.dims.index(GROWING)]
                if chunk and chunk.filled is not None and chunk.filled < extent.stop:
                    end = min(end, chunk.filled)
        return max(end, region[GROWING].start)

    def _seconds(self, name: str, region: Region) -> float:
        """The region's share of the time that its chunks took."""
        array, seconds = self.earlier.arrays[name], 0.0
        for position, targets, _ in self._overlaps(array, region):
            size = math.prod(part.stop - part.start for part in array.extent(position))
            chunk = self._chunk(name, position)
            seconds += chunk.seconds * math.prod(map(len, targets)) / size if chunk else 0.0
        return seconds

    def _chunks_under(self, name: str, region: Region) -> Iterator[_Chunk | None]:
        array = self.earlier.arrays[name]
        for dim, positions in zip(array.dims, self._wanted(array, region), strict=True):
            if dim not in (GROWING, *self._padded) and _NOWHERE in positions:
                yield None
                return
        yield from (self._chunk(name, position) for position in self._positions(array, region))

    def _chunk(self, name: str, position: Position) -> _Chunk | None:
        if (name, position) not in self._checked:
            found = checksum(chunk_path(self.earlier.folder / name, position))
            self._checked[name, position] = self._vouched.get(tuple(found or ()))
        return self._checked[name, position]

    def _wanted(self, array: StoredArray, region: Region) -> list[np.ndarray]:
        """Along each dimension, where the region's cells lie in the earlier array."""
        return [self._old_positions[dim][region.get(dim, slice(None))] for dim in array.dims]

    def _positions(self, array: StoredArray, region: Region) -> Iterator[Position]:
        wanted = zip(self._wanted(array, region), array.chunks, strict=True)
        return itertools.product(*(np.unique(at[at != _NOWHERE] // step).tolist() for at, step in wanted))

    def _overlaps(self, array: StoredArray, region: Region) -> Iterator[tuple[Position, list, list]]:
        """Each earlier chunk under a region, with their common cells as indices into region and chunk."""
        wanted = self._wanted(array, region)
        for position in self._positions(array, region):
            extent = array.extent(position)
            targets = [
                np.flatnonzero((at >= part.start) & (at < part.stop))
                for at, part in zip(wanted, extent, strict=True)
            ]
            sources = [
                at[taken] - part.start for at, taken, part in zip(wanted, targets, extent, strict=True)
            ]
            yield position, targets, sources

    def carry(self, name: str, region: Region, shape: tuple[int, ...], path: Path) -> None:
        """Write one chunk of the new group."""
        array = self.earlier.arrays[name]
        overlaps = list(self._overlaps(array, region))
        if len(overlaps) == 1 and array.chunks == shape and _is_whole(array, *overlaps[0]):
            return _link(chunk_path(array.folder, overlaps[0][0]), path)
        chunk = blank_chunk(shape, array.dtype)
        for position, targets, sources in overlaps:
            chunk[np.ix_(*targets)] = self._read(name, position)[np.ix_(*sources)]
        path.write_bytes(encode_chunk(chunk))


@dataclass(frozen=True)
class Offer:
    """A block that need not be computed, or only from `marker["filled"]` on."""

    donor: Donor
    marker: Marker

    def accept(self, grid: Grid, index: Index) -> Marker:
        """Write the block's chunks into the grid's folder, and return their marker."""
        paths = grid.chunk_paths(index)
        for (name, array), path in zip(grid.arrays.items(), paths, strict=True):
            self.donor.carry(name, grid.region(index), array.chunk, path)
        return {"stamp": grid.stamp, **self.marker, "chunks": [checksum(path) for path in paths]}


def best_offers(grid: Grid, donors: Sequence[Donor]) -> dict[Index, Offer]:
    """For each block that some donor has, the one with the most permutations."""
    best = {}
    for index in grid if donors else ():
        offers = [Offer(donor, marker) for donor in donors if (marker := donor.offer(grid, index))]
        if offers:
            best[index] = max(offers, key=lambda offer: offer.marker["filled"] or 0)
    return best


def _old_positions(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Where each new label was. Floats are never free to change, but may differ in their last digits."""
    if len(old) == len(new) and (old.dtype.kind == "f" or np.array_equal(old, new)):
        return np.arange(len(new))
    return pd.Index(old).get_indexer(pd.Index(new))


def _vouched_chunks(group: Path) -> Mapping[tuple[int, ...], _Chunk]:
    """Checksum -> what its marker says. Chunks of equal content are alike in that too."""
    markers = [read_json(path) for path in group.glob("*/done*")]
    return {
        tuple(found): _Chunk(marker["filled"], marker["seconds"])
        for marker in markers
        if marker.keys() >= {"filled", "seconds", "chunks"}
        for found in marker["chunks"]
        if found
    }


def _is_whole(array: StoredArray, position: Position, targets: list, sources: list) -> bool:
    """Whether all of an earlier chunk's cells stay where they are."""
    lengths = [part.stop - part.start for part in array.extent(position)]
    return all(
        np.array_equal(target, np.arange(length)) and np.array_equal(source, target)
        for target, source, length in zip(targets, sources, lengths, strict=True)
    )


def _link(old: Path, new: Path) -> None:
    """A chunk is only ever replaced, never written to, so two groups can share its file."""
    try:
        new.hardlink_to(old)
    except OSError:  # not every file system has links
        shutil.copyfile(old, new)
