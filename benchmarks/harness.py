"""What every benchmark shares. Both sides run on one core: pass `workers=1`."""

import multiprocessing
import os
import re
import secrets
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.checkout import time_there

SLOWEST = 1.2  # of the other checkout's time


@dataclass
class Settings:
    runs: int = 3
    against: Path | None = None
    seed: int = secrets.randbelow(10**6)


SETTINGS = Settings()


class Seconds(float):
    """megdask's time, with the other checkout's if that was taken."""

    there: float | None = None
    beside = ""

    @property
    def slower(self):
        return self.there is not None and self > SLOWEST * self.there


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
    slower: bool = False

    @property
    def holds(self):
        reached = self.must is None or (self.value <= self.must if self.at_most else self.value >= self.must)
        return reached and not self.slower and (self.error is None or self.error <= self.tolerance)


def ratio(name, peer, ours, **rest):
    """A row from both sides' seconds. `error` is the disagreement with the reference in this run."""
    ours = ours if isinstance(ours, Seconds) else Seconds(ours)
    detail = f"peer {peer:,.2f} s, megdask {ours:,.2f} s{ours.beside}"
    return Row(name, peer / ours, detail=detail, slower=ours.slower, **rest)


def measured(function, warm_up=None):
    """megdask's side of a row: the median `Seconds` of the runs, and the last result.

    `warm_up`, by default the function itself, first compiles the kernels. Both may use only public names.
    """
    warm_up = warm_up or function
    warm_up()
    times = []
    for _ in range(SETTINGS.runs):
        seconds, result = timed(function)
        times.append(seconds)
    ours = Seconds(statistics.median(times))
    if SETTINGS.against:
        ours.there, words = time_there(SETTINGS.against, function, warm_up, SETTINGS.runs, float(ours))
        ours.beside = f"; other checkout {words}"
    return ours, result


def timed(function, repeats=1, clock=time.perf_counter):
    """A peer's side: the best time of some calls, and the last result."""
    os.sync()  # neither side pays for writing the simulated data to disk
    best = float("inf")
    for _ in range(repeats):
        start = clock()
        result = function()
        best = min(best, clock() - start)
    return best, result


def busy(function, repeats=1):
    """The best processor time of a sample of MNE's fits.

    Each of its calls also sleeps up to 33 ms for its progress bar, which must not be multiplied up.
    """
    return timed(function, repeats, time.process_time)[0]


def _measured(function, args):
    function(*args)
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def peak_gib(function, *args):
    """The peak resident memory of a fresh process that calls a module-level function (Linux only)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, args).result()
