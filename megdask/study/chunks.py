"""Write a subject's samples, in chunks of whole trials."""

import math
from pathlib import Path

import numpy as np

from megdask.study.epoched import Epoched
from megdask.study.handles import SAMPLE, chunk_checksum, chunk_file
from megdask.study.scan import Scan

CHUNK_BYTES = 4 * 2**20


def chunk_shape(shape: tuple[int, int, int]) -> tuple[int, int, int]:
    most = max(1, CHUNK_BYTES // (shape[1] * shape[2] * SAMPLE.itemsize))
    return math.ceil(shape[0] / math.ceil(shape[0] / most)), shape[1], shape[2]


def write_chunks(path: Path, scan: Scan, epoched: Epoched, chunks: tuple[int, int, int]) -> list[int]:
    """Write the chunks, show each to the scan, and return their checksums."""
    count, chunk, checksums = len(epoched.trials), np.empty(chunks, SAMPLE), []
    for index, start in enumerate(range(0, count, chunks[0])):
        block, file = chunk[: min(chunks[0], count - start)], chunk_file(path, index)
        with np.errstate(over="ignore"):
            block[:] = epoched.read(slice(start, start + len(block)))
        scan.add(block)
        file.parent.mkdir(parents=True)
        file.write_bytes(chunk.data)
        checksums.append(chunk_checksum(chunk))
    return checksums
