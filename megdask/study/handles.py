"""Small handles on a subject's samples and source operator, which workers are sent and read from."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import google_crc32c
import numpy as np

from megdask.errors import InputError, unknown
from megdask.study.zarr_io import damaged_study, read_array

SAMPLE = np.dtype("<f4")


def chunk_file(group: Path, index: int) -> Path:
    """Where zarr keeps a chunk of `data`. It is uncompressed, so its file is the bare samples."""
    return group / "data" / "c" / str(index) / "0" / "0"


def check_unchanged(group: Path, fingerprint: str) -> None:
    metadata = group / "zarr.json"  # searched and not parsed, as this runs for every chunk
    if not metadata.is_file() or fingerprint.encode() not in metadata.read_bytes():
        raise InputError(f"{group} was replaced or removed after the study was opened. Open the study again.")


@dataclass(frozen=True)
class Recording:
    """A handle on one subject's (trial, channel, time) samples. A chunk holds whole trials."""

    group: Path
    fingerprint: str
    shape: tuple[int, int, int]
    chunks: tuple[int, int, int]
    checksums: tuple[int, ...] = ()
    """Each chunk's CRC-32C. The first release stored none."""

    def read(self, trials: slice = slice(None), times: slice = slice(None)) -> np.ndarray:
        """All channels of a range of trials and samples, in float32.

        Trials within one chunk are a view that keeps its file open. Changing it leaves the file alone.
        """
        check_unchanged(self.group, self.fingerprint)
        rows = range(self.shape[0])[trials]
        index, offset = divmod(rows.start, self.chunks[0])
        if rows.step == 1 and 0 < len(rows) <= self.chunks[0] - offset:
            return self._map(index)[offset : offset + len(rows), :, times]
        out = np.empty((len(rows), self.shape[1], len(range(self.shape[2])[times])), np.float32)
        mapped = -1
        for place, row in enumerate(rows):
            index, offset = divmod(row, self.chunks[0])
            if index != mapped:
                mapped, chunk = index, self._map(index)
            out[place] = chunk[offset, :, times]
        return out

    def _map(self, index: int) -> np.ndarray:
        # zarr would copy the chunk twice, and would read a lost chunk as NaN.
        file = chunk_file(self.group, index)
        if not file.is_file() or file.stat().st_size != np.prod(self.chunks) * SAMPLE.itemsize:
            raise damaged_study(file)
        if self.checksums and _stored_checksum(file, file.stat().st_ctime_ns) != self.checksums[index]:
            raise damaged_study(file)
        # NumPy would resolve a `Path`, which asks the file system about each of its folders.
        return np.asarray(np.memmap(str(file), SAMPLE, "c", shape=self.chunks))


def chunk_checksum(chunk: np.ndarray) -> int:
    return google_crc32c.value(chunk)


@lru_cache(maxsize=2**14)
def _stored_checksum(file: Path, _changed: int) -> int:
    return chunk_checksum(np.memmap(file, np.uint8, "r"))


@dataclass(frozen=True)
class Sources:
    """A handle on one subject's linear map from sensors to the sources of an atlas's regions."""

    group: Path
    fingerprint: str
    atlas: str
    channels: tuple[str, ...]
    regions: tuple[str, ...]
    sizes: tuple[int, ...]

    def operator(self, region: str) -> np.ndarray:
        """The (source, channel) matrix that gives a region's sources from `channels`, in SI units."""
        if region not in self.regions:
            raise unknown("region", region, self.regions)
        index = self.regions.index(region)
        start = sum(self.sizes[:index])
        return _operator_rows(self.group, self.fingerprint, start, start + self.sizes[index])


@lru_cache(maxsize=64)
def _operator_rows(group: Path, fingerprint: str, start: int, stop: int) -> np.ndarray:
    check_unchanged(group, fingerprint)
    rows = read_array(group / "operator", slice(start, stop))
    rows.flags.writeable = False
    return rows
