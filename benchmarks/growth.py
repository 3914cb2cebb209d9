"""Time and memory at ten times the windows, permutations, subjects, ROIs and trials."""

import tempfile
from pathlib import Path

import numpy as np

import megdask as md
from benchmarks.harness import Row, peak_gib, timed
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
    md.decode(path, **keys, workers=1, output=path.with_name("results.zarr"), overwrite=True)


def measure(path, size):
    keys = prepare(path, size)
    return peak_gib(decode, path, keys), timed(lambda: decode(path, keys))[0]


def rows():
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "study.zarr")
        decode(path, prepare(path, USUAL))  # compiles
        memory, seconds = measure(path, USUAL)
        for key, usual in USUAL.items():
            more_memory, more_seconds = measure(path, USUAL | {key: 10 * usual})
            detail = f"{seconds:.1f} s to {more_seconds:.1f} s; {memory:.2f} GiB to {more_memory:.2f} GiB"
            label = f"time at ten times the {key} ({10 * usual:,})"
            yield Row(label, more_seconds / seconds, must=11, at_most=True, detail=detail)
