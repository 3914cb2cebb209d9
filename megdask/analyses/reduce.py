"""The reduce stage: one subject's trials become windows x samples x channels, in bounded memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from megdask.analyses.plan import Cost, Preparation, Workspace
from megdask.analyses.windows import Windows
from megdask.numerics.pooling import window_means
from megdask.study.store import Subject

_SUM_BYTES = 400e6


@dataclass(frozen=True)
class Reduced:
    """Reads a reduced subject. Unaveraged windows are stored once per sample, and widened here."""

    key: str
    rows: int
    channels: int
    starts: np.ndarray
    width: int

    def load(self, workspace: Workspace, windows: slice) -> np.ndarray:
        """float32 (window, row, sample, channel); an averaged window has one sample."""
        starts = self.starts[windows]
        point = self.rows * self.channels
        count = (starts[-1] + self.width - starts[0]) * point
        stored = np.fromfile(workspace.path(self.key), np.float32, count, offset=4 * int(starts[0]) * point)
        stored = stored.reshape(-1, self.rows, self.channels)
        if self.width == 1 and len(stored) == len(starts) == len(set(starts)):
            return stored[:, :, None]
        return stored[(starts - starts[0])[:, None] + np.arange(self.width)].transpose(0, 2, 1, 3)


def content_key(*parts: object) -> str:
    """A preparation's key, from everything that its content depends on."""
    plain = [part.tolist() if isinstance(part, np.ndarray) else part for part in parts]
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:24]


def reduce_trials(
    subject: Subject, trials: np.ndarray, rows: np.ndarray, channels: np.ndarray, windows: Windows
) -> tuple[Preparation, Reduced]:
    """Average the trials that share a row number. `trials`, `rows` and `windows.origins` run in step."""
    if windows.average:
        stored, starts, width = windows, np.arange(len(windows.starts)), 1
    else:
        samples = np.arange(windows.starts[0], windows.starts[-1] + windows.width)
        stored, starts, width = (
            replace(windows, starts=samples, width=1),
            windows.starts - samples[0],
            windows.width,
        )
    key = content_key(
        subject.fingerprint, trials, rows, channels, stored.origins, stored.starts, stored.width
    )
    reduced = Reduced(key, int(rows.max()) + 1, len(channels), starts, width)
    span = int(stored.starts[-1] - stored.starts[0]) + stored.width
    size = 4 * len(stored.starts) * reduced.rows * reduced.channels
    cost = Cost(
        seconds=4e-9 * len(trials) * subject.recording.shape[1] * span + 1e-9 * size,
        memory=2 * min(_SUM_BYTES, 8 * reduced.rows * reduced.channels * span),
    )
    write = partial(_write, subject.recording, trials, rows, channels, stored)
    return Preparation("reduce", key, write, cost, size), reduced


def segments(
    recording: Any, trials: np.ndarray, starts: np.ndarray, length: int, channels: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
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


def _write(
    recording: Any,
    trials: np.ndarray,
    rows: np.ndarray,
    channels: np.ndarray,
    windows: Windows,
    _: Workspace,
    path: Path,
) -> None:
    counts = np.bincount(rows)
    dtype = np.float32 if counts.max() == 1 else np.float64
    reach = max(1, int(_SUM_BYTES / (8 * len(counts) * len(channels))) - windows.width)
    passes = (windows.starts - windows.starts[0]) // reach
    with path.open("wb") as file:
        for starts in np.split(windows.starts, np.flatnonzero(np.diff(passes)) + 1):
            length = int(starts[-1] - starts[0]) + windows.width
            sums = np.zeros((len(counts), len(channels), length), dtype)
            for i, values in segments(recording, trials, windows.origins + starts[0], length, channels):
                sums[rows[i]] += values
            file.write(window_means(sums, counts, starts - starts[0], windows.width).data)
