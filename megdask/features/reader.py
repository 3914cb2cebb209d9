"""Reading the features of a model's samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from megdask.features.places import Space
from megdask.features.reduce import Reduced
from megdask.features.signals import SIGNALS
from megdask.features.signals.contract import Block
from megdask.numerics.covariances import matrix_batches, packed_size
from megdask.numerics.pooling import group_means, mean_matrix
from megdask.numerics.slices import end_to_end
from megdask.plan.stages import Workspace


@dataclass(frozen=True)
class Reader:
    """One subject's part of the features.

    Attributes
    ----------
    averages
        (stimulus, row) weights, where a sample is the mean of several rows.
    trial_rows
        Each trial's row, for a signal of matrices. Its trials are stored apart.
    confounds
        (row, confound), after `averages`.
    """

    reduced: Reduced
    space: Space
    averages: np.ndarray | None = None
    signal: str = "amplitude"
    trial_rows: np.ndarray | None = None
    confounds: np.ndarray | None = None

    def at(self, frequency: int | None) -> Self:
        """At one frequency, by its position; with None, at all of them joined."""
        return self if frequency is None else replace(self, reduced=self.reduced.at(frequency))

    def size(self, place: str | None) -> int:
        channels = self.space.size(place)
        if SIGNALS[self.signal].matrices:
            return packed_size(channels) * len(self.reduced.keys)
        return channels * self.reduced.width

    def blocks(self, place: str | None, start: int = 0) -> list[Block]:
        """Each frequency's features, if the first column is `start`."""
        types = np.zeros(self.space.size(place), int)
        if self.reduced.types is not None and self.space.sources is None:
            types = self.space.features(self.reduced.types, place)
        ends = np.linspace(start, start + self.size(place), len(self.reduced.keys) + 1, dtype=int).tolist()
        return [Block(slice(*columns), self.reduced.points, types) for columns in pairwise(ends)]

    def load(self, workspace: Workspace, windows: slice, place: str | None) -> np.ndarray:
        """(window, row, feature)"""
        if matrices := SIGNALS[self.signal].matrices:
            values = self._row_matrices(workspace, windows, place, matrices)
        else:
            values = self.space.features(self.reduced.load(workspace, windows), place)
            values = values.reshape(*values.shape[:2], -1)
        return values if self.averages is None else self.averages @ values

    def _row_matrices(
        self, workspace: Workspace, windows: slice, place: str | None, matrices: Callable
    ) -> np.ndarray:
        """Each row has the mean of its trials' matrices."""
        assert self.trial_rows is not None
        trials = len(self.trial_rows)
        means = mean_matrix(self.trial_rows, np.arange(trials), np.float64).tocsc()
        values = np.zeros((windows.stop - windows.start, means.shape[0], self.size(place)))
        for frequency, block in enumerate(self.blocks(place)):
            for window, rows in zip(range(windows.start, windows.stop), values, strict=True):
                courses = self.reduced.at(frequency).mapped(workspace, window)
                for batch in matrix_batches(trials, len(block.types), block.samples):
                    touched = np.unique(self.trial_rows[batch])
                    packed = matrices(self.space.features(courses[batch], place))
                    rows[touched, block.columns] += means[:, batch][touched] @ packed
        return values


@dataclass(frozen=True)
class Features:
    """Some rows of the readers, whose features lie side by side. `place` is an ROI or a centre.

    With `members`, each sample is the mean of some of those rows, given by their positions.
    """

    readers: tuple[Reader, ...]
    rows: np.ndarray
    place: str | None = None
    members: np.ndarray | None = None

    @property
    def samples(self) -> int:
        return len(self.rows if self.members is None else self.members)

    @property
    def dtype(self) -> type:
        """float32 but for matrices, whose rank that would blur."""
        return np.float64 if SIGNALS[self.readers[0].signal].matrices else np.float32

    def at(self, place: str | None, frequency: int | None = None) -> Self:
        return replace(self, place=place, readers=tuple(reader.at(frequency) for reader in self.readers))

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(reader.size(self.place) for reader in self.readers)

    def columns(self) -> list[slice]:
        """Each subject's features."""
        return end_to_end(reader.size(self.place) for reader in self.readers)

    def blocks(self) -> list[list[Block]]:
        """Each subject's features at each frequency. A subject may have none at a centre."""
        parts = zip(self.readers, self.columns(), strict=True)
        return [
            reader.blocks(self.place, columns.start) if columns.stop > columns.start else []
            for reader, columns in parts
        ]

    def confounds(self) -> list[np.ndarray]:
        """Each subject's (sample, confound) values, if there are confounds."""
        by_row = [reader.confounds[self.rows] for reader in self.readers if reader.confounds is not None]
        return [group_means(values, self.members) for values in by_row]

    def load(self, workspace: Workspace, windows: slice) -> np.ndarray:
        """(window, sample, feature)"""
        if len(self.readers) == 1:
            return np.ascontiguousarray(self._rows_of(self.readers[0], workspace, windows), self.dtype)
        features = np.empty((windows.stop - windows.start, self.samples, self.size), self.dtype)
        for reader, columns in zip(self.readers, self.columns(), strict=True):
            features[:, :, columns] = self._rows_of(reader, workspace, windows)
        return features

    def _rows_of(self, reader: Reader, workspace: Workspace, windows: slice) -> np.ndarray:
        values = reader.load(workspace, windows, self.place)
        return group_means(
            values if len(self.rows) == values.shape[1] else values[:, self.rows], self.members
        )
