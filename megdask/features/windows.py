"""Where in each trial an analysis's windows lie."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass

import numpy as np

from megdask.errors import InputError, counted
from megdask.spec.analysis import Window
from megdask.study.store import Study, Subject

_SLACK = 1e-3  # of a sample: times in seconds are rounded


@dataclass(frozen=True)
class Windows:
    """One subject's windows: in row i of its table, window w starts at sample `origins[i] + starts[w]`."""

    origins: np.ndarray
    starts: np.ndarray
    width: int
    average: bool


@dataclass(frozen=True)
class _Grid:
    """The samples that all of a subject's trials have: the k-th is at `first + k / sfreq` seconds."""

    origins: np.ndarray
    first: float
    count: int
    sfreq: float

    def samples(self, seconds: float | None, key: str) -> int:
        count = 1 if seconds is None else round(seconds * self.sfreq)
        if count < 1:
            raise InputError(
                f"window.{key} of {seconds} s is under one sample. Use at least {1 / self.sfreq:.4g} s."
            )
        return count

    @property
    def last(self) -> float:
        return self.first + (self.count - 1) / self.sfreq


def place_windows(
    study: Study,
    tables: Mapping[str, Sized],
    onsets: Mapping[str, np.ndarray | None],
    times: tuple[float | None, float | None] | None,
    window: Window,
) -> tuple[np.ndarray, dict[str, Windows]]:
    """The windows' centres in seconds, and each subject's windows.

    The subject with the lowest sampling rate sets the centres; the others take their nearest windows.
    """
    grids = {name: _grid(study.subjects[name], len(table), onsets[name]) for name, table in tables.items()}
    _check_stride(window, [study.subjects[name] for name in tables])
    start, stop = times or (None, None)
    start = max(grid.first for grid in grids.values()) if start is None else start
    stop = min(grid.last for grid in grids.values()) if stop is None else stop
    spans = {name: _span(grid, (start, stop), name) for name, grid in grids.items()}
    coarsest = min(grids, key=lambda name: grids[name].sfreq)
    centres = _centres(grids[coarsest], spans[coarsest], window)
    return centres, {name: _nearest(grid, centres, window) for name, grid in grids.items()}


def _check_stride(window: Window, subjects: list[Subject]) -> None:
    epoch = max(len(subject.times) / subject.sfreq for subject in subjects)
    if window.stride and window.stride > epoch:
        raise InputError(
            f"window.stride of {window.stride:g} s is longer than the whole epoch ({epoch:.4g} s). It is in "
            f"seconds: {window.stride:g} ms is {window.stride / 1000:g}."
        )


def _grid(subject: Subject, trials: int, onsets: np.ndarray | None) -> _Grid:
    if onsets is None:
        return _Grid(np.zeros(trials, int), float(subject.times[0]), len(subject.times), subject.sfreq)
    zeros = np.rint((onsets - subject.times[0]) * subject.sfreq).astype(int)
    count = len(subject.times) - int(np.ptp(zeros))
    if count < 1:
        raise InputError(
            f"Onsets from {onsets.min():g} to {onsets.max():g} s leave subject {subject.name!r} no time that "
            "all trials have. Onsets are in seconds on the epoch's own time axis."
        )
    return _Grid(zeros - zeros.min(), -zeros.min() / subject.sfreq, count, subject.sfreq)


def _span(grid: _Grid, times: tuple[float, float], subject: str) -> range:
    start = math.ceil((times[0] - grid.first) * grid.sfreq - _SLACK)
    stop = math.floor((times[1] - grid.first) * grid.sfreq + _SLACK) + 1
    if start < 0 or stop > grid.count or times[0] > times[1]:
        raise InputError(
            f"The times {times[0]:g} to {times[1]:g} s reach outside the epoch: the chosen trials of subject "
            f"{subject!r} all cover only {grid.first:g} to {grid.last:g} s. Choose times within that."
        )
    return range(start, stop)


def _centres(grid: _Grid, span: range, window: Window) -> np.ndarray:
    width, stride = grid.samples(window.width, "width"), grid.samples(window.stride, "stride")
    if width > len(span):
        raise InputError(
            f"A window of {width} samples does not fit in the {counted(len(span), 'chosen sample')} of the "
            "epoch. Shorten 'window.width' or widen 'times'."
        )
    starts = np.arange(span.start, span.stop - width + 1, stride)
    # Rounding makes `sel(time=0.38)` find its window; adding 0 turns -0 into 0.
    return np.round(grid.first + (starts + (width - 1) / 2) / grid.sfreq, 9) + 0.0


def _nearest(grid: _Grid, centres: np.ndarray, window: Window) -> Windows:
    width = min(grid.samples(window.width, "width"), grid.count)
    starts = np.rint((centres - grid.first) * grid.sfreq - (width - 1) / 2).astype(int)
    return Windows(grid.origins, starts.clip(0, grid.count - width), width, window.average)
