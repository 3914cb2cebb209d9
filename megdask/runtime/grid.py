"""A stage's blocks on disk. A block is done when its marker vouches for its chunks."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd

from megdask.plan.axes import GROWING
from megdask.plan.stages import Region
from megdask.results.arrays import blank_chunk, chunk_path, encode_chunk
from megdask.results.files import checksum, checksum_of, read_json, read_whole, refresh

Index = tuple[int, ...]
Marker = dict[str, Any]


class Array(NamedTuple):
    dims: tuple[str, ...]
    chunk: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Grid:
    """`sizes` and `block` cover the split dimensions. `stamp` is that of this very group."""

    folder: Path
    arrays: Mapping[str, Array]
    sizes: Mapping[str, int]
    block: Mapping[str, int]
    stamp: str

    def __len__(self) -> int:
        return math.prod(self._counts())

    def __iter__(self) -> Iterator[Index]:
        return itertools.product(*map(range, self._counts()))

    def _counts(self) -> list[int]:
        return [math.ceil(size / self.block[dim]) for dim, size in self.sizes.items()]

    def region(self, index: Index, marker: Marker | None = None) -> dict[str, slice]:
        """The block, or the permutations of it that come after those in the marker."""
        region = {
            dim: slice(i * self.block[dim], min((i + 1) * self.block[dim], size))
            for i, (dim, size) in zip(index, self.sizes.items(), strict=True)
        }
        if marker:
            region[GROWING] = slice(marker["filled"], region[GROWING].stop)
        return region

    def filled(self, index: Index) -> int | None:
        """How far along the growing dimension a finished block reaches."""
        return self.region(index)[GROWING].stop if GROWING in self.sizes else None

    def marker_path(self, index: Index) -> Path:
        # zarr never lists an array's folder, so the marker can lie beside the chunks.
        return self.folder / min(self.arrays) / ".".join(["done", *map(str, index)])

    def chunk_paths(self, index: Index) -> list[Path]:
        at = dict(zip(self.sizes, index, strict=True))
        return [
            chunk_path(self.folder / name, [at.get(dim, 0) for dim in array.dims])
            for name, array in self.arrays.items()
        ]

    def encode(self, index: Index, region: Region, parts: Mapping[str, np.ndarray]) -> dict[Path, bytes]:
        """The chunks' files, as `create_array` declares them. A write through zarr takes milliseconds."""
        origin = self.region(index)
        files = {}
        within = {
            dim: slice(p.start - origin[dim].start, p.stop - origin[dim].start) for dim, p in region.items()
        }
        for (name, array), path in zip(self.arrays.items(), self.chunk_paths(index), strict=True):
            chunk = blank_chunk(array.chunk, array.dtype)
            if region != origin:
                refresh(path.parent)
                Zstd().decode(read_whole(path), out=chunk)
            place: Any = (*(within.get(dim, slice(None)) for dim in array.dims), ...)
            part = chunk[place]
            if np.shape(parts[name]) != part.shape:
                raise ValueError(
                    f"{name} came with shape {np.shape(parts[name])}; its block has {part.shape}."
                )
            part[...] = parts[name]
            if chunk.size:
                files[path] = encode_chunk(chunk)
        return files

    def marker(self, index: Index, files: Mapping[Path, bytes], seconds: float) -> Marker:
        chunks = [checksum_of(files[path]) if path in files else None for path in self.chunk_paths(index)]
        return {"stamp": self.stamp, "filled": self.filled(index), "seconds": seconds, "chunks": chunks}

    def markers(self) -> dict[Index, Marker]:
        """The markers of this very stage whose chunks are still as they were written."""
        if not (self.folder / min(self.arrays)).is_dir():
            return {}
        found = {index: read_json(self.marker_path(index)) for index in self}
        return {index: marker for index, marker in found.items() if self._holds(index, marker)}

    def _holds(self, index: Index, marker: Marker) -> bool:
        return marker.get("stamp") == self.stamp and marker.get("chunks") == [
            checksum(path) for path in self.chunk_paths(index)
        ]

    def seconds(self) -> float:
        return sum(read_json(self.marker_path(index)).get("seconds", 0.0) for index in self)

    def blank(self, keep: Mapping[Index, Marker]) -> None:
        """Remove all other markers and chunks, so that they read as NaN."""
        kept = {path for index in keep for path in (self.marker_path(index), *self.chunk_paths(index))}
        for name in self.arrays:
            for path in (self.folder / name).glob("*"):
                if path not in kept and path.name != "zarr.json":
                    path.unlink(missing_ok=True)
