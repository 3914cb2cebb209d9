"""One model's samples, as a worker gets them: where their features are, and their permuted labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from megdask.analyses.decode.scheme import TRAIN_ONLY, Partition, Scheme
from megdask.analyses.features import Space
from megdask.analyses.plan import Workspace
from megdask.analyses.reduce import Reduced
from megdask.numerics.resampling import restricted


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
class Samples:
    """The training or the test samples. A case is a stimulus, or one word of it; each case weighs 1."""

    readers: tuple[Reader, ...]
    rows: np.ndarray
    items: np.ndarray
    cases: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return 1 / np.bincount(self.cases)[self.cases]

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

    def subset(self, chosen: np.ndarray) -> Self:
        return replace(self, rows=self.rows[chosen], items=self.items[chosen], cases=self.cases[chosen])


class Split(NamedTuple):
    """One fold's training and test samples, and the inner fold of each training sample."""

    fold: int
    train: np.ndarray
    test: np.ndarray
    inner: np.ndarray


@dataclass(frozen=True)
class Problem:
    """`labels` is (side, item). `kinds` tells on which sides an item has one; labels move within a kind."""

    scheme: Scheme
    train: Samples
    test: Samples
    labels: np.ndarray
    kinds: np.ndarray

    def labellings(self, which: range | None) -> tuple[np.ndarray, np.ndarray]:
        """The (sample, labelling) labels of the training side and of the test side."""
        permutations = self.scheme.permutations(which)
        train, test = (
            np.ascontiguousarray(labels[restricted(permutations, self.kinds, samples.items)].T)
            for labels, samples in ((self.labels[0], self.train), (self.labels[-1], self.test))
        )
        return train, test

    def splits(self, partition: Partition) -> Iterator[Split]:
        """The folds that have test samples."""
        units = self.scheme.units[self.train.items]
        train_folds, test_folds = partition.folds[units], partition.folds[self.scheme.units[self.test.items]]
        for fold in np.unique(test_folds[test_folds != TRAIN_ONLY]).tolist():
            train = np.flatnonzero(train_folds != fold)
            yield Split(
                fold, train, np.flatnonzero(test_folds == fold), partition.inner_of(units[train], fold)
            )

    def between(self, first: int, second: int) -> Self:
        """The problem of two classes alone, on the same folds."""
        inside = (self.labels == first) | (self.labels == second)
        return replace(
            self,
            train=self.train.subset(inside[0, self.train.items]),
            test=self.test.subset(inside[-1, self.test.items]),
            labels=(self.labels == second).astype(self.labels.dtype),
            kinds=self.kinds & (1 << np.arange(len(inside))) @ inside,
        )
