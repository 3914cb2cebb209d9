"""One model's samples, folds and permuted labels, as a worker gets them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from megdask.design.scheme import TRAIN_ONLY, Partition, Scheme
from megdask.numerics.resampling import restricted
from megdask.plan.pace import paced


@dataclass(frozen=True)
class Samples:
    """The training or the test samples. A case is a stimulus, or one word of it; each case weighs 1."""

    rows: np.ndarray
    items: np.ndarray
    cases: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return 1 / np.bincount(self.cases)[self.cases]

    def subset(self, chosen: np.ndarray) -> Self:
        return replace(self, rows=self.rows[chosen], items=self.items[chosen], cases=self.cases[chosen])


class Split(NamedTuple):
    """One fold's training and test samples, and the inner fold of each training sample."""

    fold: int
    train: np.ndarray
    test: np.ndarray
    inner: np.ndarray


@dataclass(frozen=True)
class Design:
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
        for fold in paced(np.unique(test_folds[test_folds != TRAIN_ONLY]).tolist()):
            train = np.flatnonzero(train_folds != fold)
            yield Split(
                fold, train, np.flatnonzero(test_folds == fold), partition.inner_of(units[train], fold)
            )

    def between(self, first: int, second: int) -> Self:
        """The design of two classes alone, on the same folds."""
        inside = (self.labels == first) | (self.labels == second)
        return replace(
            self,
            train=self.train.subset(inside[0, self.train.items]),
            test=self.test.subset(inside[-1, self.test.items]),
            labels=(self.labels == second).astype(self.labels.dtype),
            kinds=self.kinds & (1 << np.arange(len(inside))) @ inside,
        )
