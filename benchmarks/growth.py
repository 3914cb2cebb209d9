"""Time and memory at ten times the windows, permutations, subjects, ROIs and trials."""

import tempfile
from pathlib import Path

import numpy as np

import megdask as md
from benchmarks.harness import Row, measured, peak_gib
from benchmarks.peer import simulated

USUAL = {"windows": 40, "permutations": 500, "subjects": 1, "ROIs": 1, "trials": 300}


def prepare(path, size):
    """A study, and the keys of its decoding. Each ROI has 48 of the 64 channels."""
    data, y = simulated(size["trials"], 64, size["windows"])
    subject = md.from_array(data, {"y": y}, 100, channels=(names := [f"c{i}" for i in range(64)]))
    md.ingest(dict.fromkeys(map(str, range(size["subjects"])), subject), path, overwrite=True)
    rois = {f"r{i}": np.roll(names, i)[:48].tolist() for i in range(size["ROIs"])}
    return {"target": "y", "rois": rois, "permutations": size["permutations"], "correction": "cluster"}


def decode(path, keys):
    with tempfile.TemporaryDirectory() as folder:
        md.decode(path, **keys, workers=1, output=Path(folder, "results.zarr"))


def measure(path, size):
    keys = prepare(path, size)
    first_window = keys | {"times": [0, 0], "permutations": 2}
    seconds = measured(lambda: decode(path, keys), lambda: decode(path, first_window))[0]
    return peak_gib(decode, path, keys), seconds


def rows():
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "study.zarr")
        memory, seconds = measure(path, USUAL)
        for key, usual in USUAL.items():
            more_memory, more_seconds = measure(path, USUAL | {key: 10 * usual})
            detail = f"{seconds:.1f} s to {more_seconds:.1f} s; {memory:.2f} GiB to {more_memory:.2f} GiB"
            label = f"time at ten times the {key} ({10 * usual:,})"
            yield Row(
                label,
                more_seconds / seconds,
                must=11,
                at_most=True,
                detail=detail + more_seconds.beside,
                slower=more_seconds.slower,
            )
