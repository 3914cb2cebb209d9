"""The reduce stage: one subject's trials become windows x samples x channels, in bounded memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from megdask.features.windows import Windows
from megdask.numerics.pace import paced
from megdask.numerics.pooling import add_moments, add_samples, moment_variances, window_means
from megdask.plan.stages import Cost, Preparation, Workspace
from megdask.study.store import Subject

_SUM_BYTES = 400e6
Excerpts = Iterator[tuple[int, np.ndarray]]


@dataclass(frozen=True)
class Reduced:
    """Reads a reduced subject, from one file for each frequency. Their values lie side by side.

    A file is (point, row, channel), and a window is `points` of them from its start. Unaveraged windows are
    stored once per sample, and widened here. `types` has a code for each channel's, where they will be mixed.
    """

    keys: tuple[str, ...]
    rows: int
    channels: int
    starts: np.ndarray
    points: int
    types: np.ndarray | None = None

    @property
    def key(self) -> str:
        return " ".join(self.keys)

    @property
    def width(self) -> int:
        """The number of values that a channel has in a window."""
        return self.points * len(self.keys)

    def at(self, frequency: int | None) -> Self:
        """One frequency alone, by its position; with None, all joined."""
        return self if frequency is None else replace(self, keys=(self.keys[frequency],))

    def load(self, workspace: Workspace, windows: slice) -> np.ndarray:
        """float32 (window, row, sample, channel); a window's mean voltage or power is one sample."""
        parts = [self._load(workspace.path(key), self.starts[windows]) for key in self.keys]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def mapped(self, workspace: Workspace, window: int) -> np.ndarray:
        """One frequency's (row, sample, channel) values in one window, read only as they are used."""
        shape = self.points, self.rows, self.channels
        offset = 4 * int(self.starts[window]) * self.rows * self.channels
        return np.asarray(np.memmap(workspace.path(self.key), np.float32, "r", offset, shape)).swapaxes(0, 1)

    def _load(self, path: Path, starts: np.ndarray) -> np.ndarray:
        point = self.rows * self.channels
        count = (starts[-1] + self.points - starts[0]) * point
        stored = np.fromfile(path, np.float32, count, offset=4 * int(starts[0]) * point)
        stored = stored.reshape(-1, self.rows, self.channels)
        if self.points == 1 and len(stored) == len(starts) == len(set(starts)):
            return stored[:, :, None]
        return stored[(starts - starts[0])[:, None] + np.arange(self.points)].transpose(0, 2, 1, 3)

    def variances(self, workspace: Workspace) -> np.ndarray:
        """Each channel's variance over the raw trials and samples, where `measure_until` asked for it."""
        path = workspace.path(self.key)
        return np.fromfile(path, np.float64, offset=path.stat().st_size - 8 * self.channels)


def content_key(*parts: object) -> str:
    """A preparation's key, from everything that its content depends on."""
    plain = [part.tolist() if isinstance(part, np.ndarray) else part for part in parts]
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:24]


def stored_windows(windows: Windows) -> tuple[Windows, np.ndarray, int]:
    """The windows whose means are stored, where among those each window starts, and how many it takes."""
    if windows.average:
        return windows, np.arange(len(windows.starts)), 1
    samples = np.unique(windows.starts[:, None] + np.arange(windows.width))
    return replace(windows, starts=samples, width=1), samples.searchsorted(windows.starts), windows.width


def reduce_trials(
    subject: Subject,
    trials: np.ndarray,
    rows: np.ndarray,
    channels: np.ndarray,
    windows: Windows,
    measure_until: int | None = None,
) -> tuple[Preparation, Reduced]:
    """Average the trials that share a row number. `trials`, `rows` and `windows.origins` run in step.

    With `measure_until`, the same pass takes each channel's variance, from the first window to that sample.
    """
    stored, starts, width = stored_windows(windows)
    key = content_key(
        subject.recording_fingerprint,
        trials,
        rows,
        channels,
        stored.origins,
        stored.starts,
        stored.width,
        measure_until,
    )
    reduced = Reduced((key,), int(rows.max()) + 1, len(channels), starts, width)
    span = int(stored.starts[-1] - stored.starts[0]) + stored.width
    size = 4 * len(stored.starts) * reduced.rows * reduced.channels
    cost = Cost(
        seconds=4e-9 * len(trials) * subject.recording.shape[1] * span + 1e-9 * size,
        memory=2 * min(_SUM_BYTES, 8 * reduced.rows * reduced.channels * span),
    )
    reduction = Reduction(subject.recording, trials, rows, channels, stored, measure_until)
    return Preparation("reduce", key, reduction.write, cost, size), reduced


def excerpts(
    recording: Any, trials: np.ndarray, starts: np.ndarray, length: int, channels: np.ndarray
) -> Excerpts:
    """Each i with its (channel, time) values, `length` samples of `trials[i]` from `starts[i]`.

    They come in the order of the store's chunks, each of which is read once.
    """
    every = np.array_equal(channels, np.arange(recording.shape[1]))
    step = recording.chunks[0]
    for chunk in np.unique(trials // step):
        members = np.flatnonzero(trials // step == chunk)
        first, earliest = int(trials[members].min()), int(starts[members].min())
        block = recording.read(
            slice(first, int(trials[members].max()) + 1), slice(earliest, int(starts[members].max()) + length)
        )
        for i in members:
            values = block[trials[i] - first, :, starts[i] - earliest :][:, :length]
            yield int(i), values if every else values[channels]


@dataclass(frozen=True)
class Reduction:
    """The means of one subject's windows. The attributes are as in `reduce_trials`."""

    recording: Any
    trials: np.ndarray
    rows: np.ndarray
    channels: np.ndarray
    windows: Windows
    measure_until: int | None

    def write(self, _: Workspace, path: Path) -> None:
        every, row_count = self.windows.starts, self.rows.max() + 1
        reach = max(1, int(_SUM_BYTES / (8 * row_count * len(self.channels))) - self.windows.width)
        parts = np.split(every, np.flatnonzero(np.diff((every - every[0]) // reach)) + 1)
        ends = [*(starts[0] for starts in parts[1:]), self.measure_until]
        moments = np.zeros((len(self.channels), 4))
        room = np.empty(max(map(len, parts)) * row_count * len(self.channels), np.float32)
        with path.open("wb") as file:
            for starts, end in paced(zip(parts, ends, strict=True), len(parts)):
                file.write(self._means(starts, starts[0], end, moments, room).data)
            if self.measure_until:
                file.write(moment_variances(moments).data)

    def compute(self, windows: slice, room: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What `Reduced` would read: some windows' (window, row, 1, channel) means, and any variances.

        The means are written into `room`, which is flat, since the system must clear all fresh memory.
        """
        every, moments = self.windows.starts, np.zeros((len(self.channels), 4))
        means = self._means(every[windows], every[0], self.measure_until, moments, room)
        return means[:, :, None], moment_variances(moments) if self.measure_until else None

    def _means(
        self, starts: np.ndarray, first: int, end: int | None, moments: np.ndarray, room: np.ndarray
    ) -> np.ndarray:
        """(window, row, channel). If asked to measure, it adds the samples `first:end` to `moments`."""
        counts, width = np.bincount(self.rows), self.windows.width
        skipped, length = int(starts[0] - first), int(starts[-1] - starts[0]) + width
        measured = int(end - first) if self.measure_until and end else 0
        origins, needed = self.windows.origins + first, max(skipped + length, measured)
        found = excerpts(self.recording, self.trials, origins, needed, self.channels)
        if measured:
            found = _measuring(found, measured, moments)
        found = ((i, values[:, skipped : skipped + length]) for i, values in found)
        means = np.ndarray((len(starts), len(counts), len(self.channels)), np.float32, room)
        for row, sums in _row_sums(found, self.rows, (len(self.channels), length)):
            window_means(sums, counts[row], starts - starts[0], width, means, row)
        return means


def _measuring(found: Excerpts, length: int, moments: np.ndarray) -> Excerpts:
    for i, values in found:
        add_moments(values, length, moments)
        yield i, values


def _row_sums(found: Excerpts, rows: np.ndarray, shape: tuple[int, int]) -> Excerpts:
    """Each row with the sum of its excerpts. A single trial is its own sum."""
    if np.bincount(rows).max() == 1:
        return ((rows[i], values) for i, values in found)
    sums = np.zeros((rows.max() + 1, *shape))
    for i, values in found:
        add_samples(values, sums[rows[i]])
    return enumerate(sums)
