"""Where a task gets each window's scaled training and test samples."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from megdask.design.design import Split
from megdask.design.scheme import Partition
from megdask.features.chain import ChainedFolds
from megdask.fitting.problem import Problem
from megdask.numerics.fold import Fold, ScaledFold, TestRows
from megdask.numerics.pooling import group_means
from megdask.plan.stages import Region, Workspace


class FoldSupply:
    """One problem's block of windows. Under `generalize`, each is tested on all the region's test times.

    A fold may hold several `members`. Each of their labellings is one lane of the fit and of its scores.
    """

    members = 1

    def __init__(self, problem: Problem, region: Region) -> None:
        self.problem, self.generalize = problem, "test_time" in region
        self.windows = region["time"].stop - region["time"].start
        self._labellings = cache(problem.design.labellings)

    def labellings(self, which: range | None, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
        """The (sample, lane) labels of the training side and the test side, for this partition's folds."""
        return self._labellings(which)

    def regroup(self, repeat: int, members: np.ndarray) -> None:
        """From now on, samples are the means of these rows."""
        raise NotImplementedError

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        """Each window's fold."""
        raise NotImplementedError

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """(lane, ..., window) -> (cell, labelling, ..., window)"""
        return values[None]


class FromSamples(FoldSupply):
    def __init__(self, problem: Problem, workspace: Workspace, region: Region) -> None:
        super().__init__(problem, region)
        self._test = self._train = replace(problem.train, members=None).load(workspace, region["time"])
        if self.generalize or problem.test is not problem.train:
            self._test = replace(problem.test, members=None).load(
                workspace, region.get("test_time", region["time"])
            )
        self._ungrouped = self._train, self._test

    def regroup(self, repeat: int, members: np.ndarray) -> None:
        train, test = self._ungrouped
        self._train = group_means(train, members)
        self._test = self._train if test is train else group_means(test, members)

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        for window, samples in enumerate(self._train):
            if window == 0 or not self.generalize:
                test_windows = self._test if self.generalize else self._test[window : window + 1]
                test = test_windows.take(split.test, 1)
                rows = TestRows(test.reshape(-1, test.shape[2]))
            yield ScaledFold(samples, split.train, rows, exact)


class FromChain(FoldSupply):
    """For a problem with transforms that are fitted in each fold."""

    def __init__(self, problem: Problem, workspace: Workspace, region: Region) -> None:
        super().__init__(problem, region)
        self.workspace, self._windows = workspace, (region["time"], region.get("test_time"))
        self._chained = ChainedFolds(problem.chain, problem.train, problem.test, workspace, *self._windows)

    def regroup(self, repeat: int, members: np.ndarray) -> None:
        groups = replace(self.problem.train, members=members)
        self._chained = ChainedFolds(self.problem.chain, groups, groups, self.workspace, *self._windows)

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        return self._chained.folds(split.train, split.test, exact)
