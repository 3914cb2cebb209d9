"""A stage's blocks on disk. A block is done when its marker vouches for its chunks."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from megdask.runtime.blocks import GROWING
from megdask.runtime.files import checksum, read_json, write_json

Index = tuple[int, ...]
Marker = dict[str, Any]


@dataclass(frozen=True)
class Grid:
    """`sizes` and `block` cover the split dimensions. `stamp` digests all that the numbers depend on."""

    folder: Path
    dims: Mapping[str, tuple[str, ...]]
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
        return self.folder / min(self.dims) / ".".join(["done", *map(str, index)])

    def chunk_paths(self, index: Index) -> list[Path]:
        at = dict(zip(self.sizes, index, strict=True))
        return [
            self.folder / name / ".".join(["c", *(str(at.get(dim, 0)) for dim in dims)])
            for name, dims in sorted(self.dims.items())
        ]

    def mark(self, index: Index, seconds: float) -> None:
        chunks = [checksum(path) for path in self.chunk_paths(index)]
        marker = {"stamp": self.stamp, "filled": self.filled(index), "seconds": seconds, "chunks": chunks}
        write_json(self.marker_path(index), marker)

    def markers(self) -> dict[Index, Marker]:
        """The markers of this very stage whose chunks are still as they were written."""
        if not (self.folder / min(self.dims)).is_dir():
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
        for name in self.dims:
            for path in (self.folder / name).glob("*"):
                if path not in kept and path.name != "zarr.json":
                    path.unlink(missing_ok=True)
