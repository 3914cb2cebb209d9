"""Reading the features of a model's samples."""

from dataclasses import dataclass

import numpy as np

from megdask.features.reduce import Reduced
from megdask.features.spaces import Space
from megdask.plan.stages import Workspace


@dataclass(frozen=True)
class Reader:
    """One subject's part of the features. `averages` makes each stimulus's mean from its rows."""

    reduced: Reduced
    space: Space
    averages: np.ndarray | None = None

    def size(self, roi: str | None) -> int:
        return self.space.size(roi) * self.reduced.width

    def load(self, workspace: Workspace, windows: slice, roi: str | None) -> np.ndarray:
        """(window, row, feature)"""
        values = self.space.features(self.reduced.load(workspace, windows), roi)
        values = values.reshape(*values.shape[:2], -1)
        return values if self.averages is None else self.averages @ values


@dataclass(frozen=True)
class Features:
    """Some rows of the readers, whose features lie side by side."""

    readers: tuple[Reader, ...]
    rows: np.ndarray

    def columns(self, roi: str | None) -> list[slice]:
        """Each subject's features."""
        ends = np.cumsum([0] + [reader.size(roi) for reader in self.readers]).tolist()
        return list(map(slice, ends, ends[1:]))

    def load(self, workspace: Workspace, windows: slice, roi: str | None) -> np.ndarray:
        """float32 (window, sample, feature)"""
        columns = self.columns(roi)
        shape = windows.stop - windows.start, len(self.rows), columns[-1].stop
        features = np.empty(shape, np.float32) if len(columns) > 1 else None
        for reader, own in zip(self.readers, columns, strict=True):
            values = reader.load(workspace, windows, roi)
            values = values if len(self.rows) == values.shape[1] else values[:, self.rows]
            if features is None:
                return np.ascontiguousarray(values, np.float32)
            features[:, :, own] = values
        assert features is not None
        return features
