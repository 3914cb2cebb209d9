"""Reading the features of a model's samples."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from megdask.features.places import Space
from megdask.features.reduce import Reduced
from megdask.plan.stages import Workspace


@dataclass(frozen=True)
class Reader:
    """One subject's part of the features. `averages` makes each stimulus's mean from its rows."""

    reduced: Reduced
    space: Space
    averages: np.ndarray | None = None

    def size(self, place: str | None) -> int:
        return self.space.size(place) * self.reduced.width

    def load(self, workspace: Workspace, windows: slice, place: str | None) -> np.ndarray:
        """(window, row, feature)"""
        values = self.space.features(self.reduced.load(workspace, windows), place)
        values = values.reshape(*values.shape[:2], -1)
        return values if self.averages is None else self.averages @ values


@dataclass(frozen=True)
class Features:
    """Some rows of the readers, whose features lie side by side. `place` is an ROI or a centre."""

    readers: tuple[Reader, ...]
    rows: np.ndarray
    place: str | None = None

    def at(self, place: str | None) -> Self:
        return replace(self, place=place)

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(reader.size(self.place) for reader in self.readers)

    def columns(self) -> list[slice]:
        """Each subject's features."""
        ends = np.cumsum([0] + [reader.size(self.place) for reader in self.readers]).tolist()
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def load(self, workspace: Workspace, windows: slice) -> np.ndarray:
        """float32 (window, sample, feature)"""
        if len(self.readers) == 1:
            return np.ascontiguousarray(self._rows_of(self.readers[0], workspace, windows), np.float32)
        features = np.empty((windows.stop - windows.start, len(self.rows), self.size), np.float32)
        for reader, columns in zip(self.readers, self.columns(), strict=True):
            features[:, :, columns] = self._rows_of(reader, workspace, windows)
        return features

    def _rows_of(self, reader: Reader, workspace: Workspace, windows: slice) -> np.ndarray:
        values = reader.load(workspace, windows, self.place)
        return values if len(self.rows) == values.shape[1] else values[:, self.rows]
