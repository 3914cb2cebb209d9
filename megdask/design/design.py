"""One model's samples, folds and permuted labels, as a worker gets them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from megdask.design.scheme import TRAIN_ONLY, UNUSED, Partition, Scheme
from megdask.numerics.pace import paced
from megdask.numerics.resampling import dealt_folds


@dataclass(frozen=True)
class Samples:
    """The training or the test samples. `subjects` counts those whose samples one model has, from 0."""

    rows: np.ndarray
    items: np.ndarray
    cases: np.ndarray
    subjects: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Each case weighs 1."""
        return 1 / np.bincount(self.cases)[self.cases]

    def subset(self, chosen: np.ndarray) -> "Samples":
        return Samples(self.rows[chosen], self.items[chosen], self.cases[chosen], self.subjects[chosen])


class Split(NamedTuple):
    """One fold's training and test samples, and the inner fold of each training sample."""

    fold: int
    train: np.ndarray
    test: np.ndarray
    inner: np.ndarray


@dataclass(frozen=True)
class Design:
    """`labels` is (side, item). An item's `presence` has a bit for each side on which it has a label."""

    scheme: Scheme
    train: Samples
    test: Samples
    labels: np.ndarray
    presence: np.ndarray

    def sources(self, which: range | None) -> tuple[np.ndarray, np.ndarray]:
        """For the training side and the test side: the (sample, labelling) items whose labels they take."""
        if self.test is self.train:
            return (self.scheme.sources(which, self.presence, self.train.items).T,) * 2
        sources = self.scheme.sources(which, self.presence, np.append(self.train.items, self.test.items)).T
        return sources[: len(self.train.items)], sources[len(self.train.items) :]

    def labellings(self, which: range | None) -> tuple[np.ndarray, np.ndarray]:
        """The (sample, labelling) labels of the training side and the test side; with None the true."""
        train, test = self.sources(which)
        return np.ascontiguousarray(self.labels[0][train]), np.ascontiguousarray(self.labels[-1][test])

    def feature_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows to read for the training side and for the test side."""
        return self.train.rows, self.test.rows

    def members(self) -> np.ndarray | None:
        """Those of the true labels' first partition."""
        return None

    def folds(self, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
        """The fold of each training sample, and of each test sample."""
        by_item = partition.folds[self.scheme.units]
        return by_item[self.train.items], by_item[self.test.items]

    def splits(self, partition: Partition) -> Iterator[Split]:
        """The folds that have test samples."""
        train_folds, test_folds = self.folds(partition)
        for fold in paced(np.unique(test_folds[test_folds != TRAIN_ONLY]).tolist()):
            train = np.flatnonzero((train_folds != fold) & (train_folds != UNUSED))
            test = np.flatnonzero(test_folds == fold)
            yield Split(fold, train, test, self._inner(partition, train, fold))

    def _inner(self, partition: Partition, train: np.ndarray, fold: int) -> np.ndarray:
        return partition.inner_of(self.scheme.units[self.train.items[train]], fold)

    def inner_folds_of_all(self, count: int) -> np.ndarray:
        """Each training sample's inner fold, for one fit to them all."""
        scheme = self.scheme
        return dealt_folds(scheme.classes, scheme.partition.folds, count)[scheme.units[self.train.items]]

    def between(self, first: int, second: int) -> Self:
        """The design of two classes alone, on the same folds."""
        in_pair = (self.labels == first) | (self.labels == second)
        side_bits = 1 << np.arange(len(in_pair))
        train = self.train.subset(in_pair[0, self.train.items])
        return replace(
            self,
            train=train,
            test=train if self.test is self.train else self.test.subset(in_pair[-1, self.test.items]),
            labels=(self.labels == second).astype(self.labels.dtype),
            presence=self.presence & (side_bits @ in_pair),
        )
