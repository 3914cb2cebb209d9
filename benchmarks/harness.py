"""What every benchmark shares. Both sides run on one core: pass `workers=1`."""

import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Row:
    """One measured figure. `value` should be at least `must`, or with `at_most` no more than it."""

    name: str
    value: float
    unit: str = "x"
    must: float | None = None
    goal: float | None = None
    at_most: bool = False
    detail: str = ""
    error: float | None = None
    tolerance: float = 1e-3

    @property
    def holds(self):
        reached = self.must is None or (self.value <= self.must if self.at_most else self.value >= self.must)
        return reached and (self.error is None or self.error <= self.tolerance)


def ratio(name, peer, ours, **rest):
    """A row from both sides' seconds. `error` is the disagreement with the reference in this run."""
    return Row(name, peer / ours, detail=f"peer {peer:,.2f} s, megdask {ours:,.2f} s", **rest)


def timed(function, repeats=1):
    """The best time of some calls, and the last result."""
    os.sync()  # neither side pays for writing the simulated data to disk
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def _measured(function, args):
    function(*args)
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def peak_gib(function, *args):
    """The peak resident memory of a fresh process that calls a module-level function (Linux only)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, args).result()
