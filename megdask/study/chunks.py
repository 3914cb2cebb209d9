"""Write a subject's samples, in chunks of whole trials."""

import math
import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from megdask.study.epoched import Epoched
from megdask.study.handles import SAMPLE, chunk_checksum, chunk_file
from megdask.study.scan import Scan

CHUNK_BYTES = 4 * 2**20
CACHED_BYTES = 2**27
"""A larger recording goes straight to the disk, and so pushes nothing out of the system's page cache."""


def chunk_shape(shape: tuple[int, int, int]) -> tuple[int, int, int]:
    most = max(1, CHUNK_BYTES // (shape[1] * shape[2] * SAMPLE.itemsize))
    return math.ceil(shape[0] / math.ceil(shape[0] / most)), shape[1], shape[2]


def write_chunks(
    path: Path, scan: Scan, epoched: Epoched, chunks: tuple[int, int, int], keep_cached: bool
) -> list[int]:
    """Write the chunks, show each to the scan, and return their checksums."""
    size, count, checksums = math.prod(chunks) * SAMPLE.itemsize, len(epoched.trials), []
    pages = mmap.mmap(-1, size + -size % mmap.PAGESIZE)
    chunk = np.ndarray(chunks, SAMPLE, pages)
    direct = not keep_cached and count * chunk[0].nbytes > CACHED_BYTES
    for index, start in enumerate(range(0, count, chunks[0])):
        block, file = chunk[: min(chunks[0], count - start)], chunk_file(path, index)
        with np.errstate(over="ignore"):
            block[:] = epoched.read(slice(start, start + len(block)))
        scan.add(block)
        file.parent.mkdir(parents=True)
        direct = direct and _written_directly(file, pages, size)
        if not direct:
            file.write_bytes(chunk.data)
        checksums.append(chunk_checksum(chunk))
    return checksums


def _written_directly(file: Path, pages: mmap.mmap, size: int) -> bool:
    """Direct writes take whole pages. Not every system has them, and a plain write names any other fault."""
    if not hasattr(os, "O_DIRECT"):
        return False
    with suppress(OSError), open(file, "wb", buffering=0, opener=_open_directly) as opened:
        return opened.write(pages) == len(pages) and opened.truncate(size) == size
    return False


def _open_directly(file: str, flags: int) -> int:
    return os.open(file, flags | os.O_DIRECT, 0o666)
