"""The reduce stage at one frequency: whole epochs are filtered, and then aligned and cut into windows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from megdask.features.all_sources import whole_operator
from megdask.features.reduce import Reduced, content_key, excerpts, stored_windows
from megdask.features.signals import SIGNALS
from megdask.features.windows import Windows
from megdask.numerics.filters import Filter, Response, response_at
from megdask.numerics.pace import paced
from megdask.numerics.pooling import mean_matrix
from megdask.plan.stages import Cost, Preparation, Workspace
from megdask.study.handles import Recording

_SUM_BYTES = 300e6
_BATCH_VALUES = 2**17  # of the epochs; their responses then stay in the cache


@dataclass(frozen=True)
class Filtering:
    """Writes a signal's (window, value, row, channel) means. `trials`, `rows` and the origins run in step.

    A trial has this many `courses`: its channels, or with `sources` all of those.
    """

    recording: Recording
    trials: np.ndarray
    rows: np.ndarray
    channels: np.ndarray
    sources: Any
    courses: int
    windows: Windows
    signal: str
    filter: Filter

    @property
    def values(self) -> int:
        """Of one sample, such as a cosine and a sine."""
        return len(SIGNALS[self.signal].at_samples(np.ones((2, len(self.filter.kernels), 1, 1), np.float32)))

    def prepare(self, fingerprint: str) -> tuple[Preparation, Reduced]:
        stored, starts, width = stored_windows(self.windows)
        placing = self.trials, self.rows, self.channels, stored.origins, stored.starts, stored.width
        transform = self.signal, self.filter.kernels, self.sources and self.sources.fingerprint
        key, rows = content_key(fingerprint, *placing, *transform), int(self.rows.max()) + 1
        size = 4 * len(stored.starts) * self.values * rows * self.courses
        samples = len(self.trials) * self.courses * self.recording.shape[2]
        wanted = min(len(stored.starts) * stored.width, self.recording.shape[2], 1000)
        cost = Cost(
            samples * (2e-9 + 5e-11 * len(self.filter.kernels) * wanted), 2e8 + 2 * min(_SUM_BYTES, 2 * size)
        )
        reduced = Reduced((key,), rows, self.courses, starts * self.values, width * self.values)
        return Preparation("filter", key, self._write, cost, size), reduced

    def _write(self, _: Workspace, path: Path) -> None:
        stored, counts = stored_windows(self.windows)[0], np.bincount(self.rows)
        step = max(1, int(_SUM_BYTES / (8 * self.values * len(counts) * self.courses)))
        with path.open("wb") as file:
            for first in paced(range(0, len(stored.starts), step)):
                file.write(self._row_means(stored.starts[first : first + step], stored.width, counts).data)

    def _row_means(self, starts: np.ndarray, width: int, counts: np.ndarray) -> np.ndarray:
        """Adding in float64 keeps a flat channel exactly flat, whatever the count."""
        shape, single = (len(starts), self.values, len(counts), self.courses), counts.max() == 1
        sums = np.zeros(shape, np.float32 if single else np.float64)
        for members, means in self._window_means(starts, width):
            for position, row in enumerate(self.rows[members]):
                sums[:, :, row] += means[:, :, position]
        if not single:
            sums /= counts[:, None]
        return sums.astype(np.float32, copy=False)

    def _window_means(self, starts: np.ndarray, width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some trials at a time, with their (window, value, trial, course) means."""
        signal, origins = SIGNALS[self.signal], self.windows.origins
        in_windows = starts[:, None] + np.arange(width)
        aligned = np.unique(in_windows)
        pooling = mean_matrix(
            np.repeat(np.arange(len(starts)), width), aligned.searchsorted(in_windows.ravel())
        )
        samples = np.unique(np.unique(origins)[:, None] + aligned)
        respond = response_at(self.filter, samples, self.recording.shape[2], len(self.trials) * self.courses)
        for members, epochs in self._epochs():
            values = self._at_samples(respond, epochs)
            if len(samples) > len(aligned):
                positions = samples.searchsorted(aligned[:, None] + origins[members])
                values = values[:, positions, np.arange(len(members))]
            means = np.stack([pooling @ value.reshape(len(aligned), -1) for value in values], axis=1)
            yield members, signal.after_window(means).reshape(*means.shape[:2], len(members), -1)

    def _at_samples(self, respond: Response, epochs: np.ndarray) -> np.ndarray:
        """(trial, course, time) -> (value, sample, trial, course)"""
        courses = epochs.reshape(-1, epochs.shape[2])
        batches = np.array_split(courses, min(math.ceil(courses.size / _BATCH_VALUES), len(courses)))
        parts = [SIGNALS[self.signal].at_samples(respond(batch)) for batch in batches]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return values.reshape(*values.shape[:2], *epochs.shape[:2])

    def _epochs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some trials at a time, with their whole (trial, course, time) epochs."""
        length = self.recording.shape[2]
        found = excerpts(self.recording, self.trials, np.zeros_like(self.trials), length, self.channels)
        operator = whole_operator(self.sources).astype(np.float64) if self.sources else None
        while batch := list(islice(found, max(1, _BATCH_VALUES // (self.courses * length)))):
            members, epochs = (np.stack(part) for part in zip(*batch, strict=True))
            if operator is not None:
                epochs = (operator @ epochs).astype(np.float32)
            yield members, epochs
