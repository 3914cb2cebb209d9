"""The models that an encoding compares: of all predictors, without a set, and with one set permuted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from megdask.analyses.encode.targets import Targets
from megdask.design.design import Design, Split
from megdask.numerics.multiridge import Grid, MultiRidge
from megdask.numerics.predictors import explained

Predict = Callable[[Split, Targets], np.ndarray]
"""Fits one fold, and gives its (row, target) predictions."""


@dataclass(frozen=True)
class Labelling:
    """Each training and each test sample's row of a table of predictors."""

    train: np.ndarray
    test: np.ndarray


def labellings(design: Design, which: range | None) -> list[Labelling]:
    """Some permutations, or with None the true labelling alone."""
    train, test = design.labellings(which)
    return list(map(Labelling, train.T, test.T))


class Models:
    """One subject's. `table` is (row, predictor), and `grid` tells each predictor's set."""

    def __init__(self, table: np.ndarray, grid: Grid, design: Design) -> None:
        self._table, self._grid, self._design = table, grid, design
        self._ridge = MultiRidge(table, grid)
        (self.true,) = labellings(design, None)
        self.sets = range(grid.columns.max() + 1)

    def whole(self, labelling: Labelling) -> Predict:
        return partial(self._predict, self._ridge, labelling)

    def without(self, left_out: int, _: Labelling) -> Predict:
        def predict(split: Split, targets: Targets) -> np.ndarray:
            ridge = MultiRidge(self._table[:, self._grid.columns != left_out], self._grid.without(left_out))
            return self._predict(ridge, self.true, split, targets)

        return predict

    def with_residuals_moved(self, moved: int, labelling: Labelling) -> Predict:
        """A set keeps what the others explain of it. Only the rest follows the permutation."""

        def predict(split: Split, targets: Targets) -> np.ndarray:
            true, permuted = np.r_[self.true.train, self.true.test], np.r_[labelling.train, labelling.test]
            pairs, rows = np.unique(true.astype(int) * len(self._table) + permuted, return_inverse=True)
            stays, comes = np.divmod(pairs, len(self._table))
            table, residuals = self._table[stays], self._residuals[moved]
            table[:, self._grid.columns == moved] += residuals[comes] - residuals[stays]
            mixed = Labelling(*np.split(rows, [len(labelling.train)]))
            return self._predict(MultiRidge(table, self._grid), mixed, split, targets)

        return predict

    @cached_property
    def _residuals(self) -> list[np.ndarray]:
        """Of each set's least squares on the others, with each stimulus counted once."""
        inside = [self._grid.columns == number for number in self.sets]
        samples = self.true.train, self._design.train.weights
        return [
            self._table[:, part] - explained(self._table[:, ~part], self._table[:, part], *samples)
            for part in inside
        ]

    def _predict(self, ridge: MultiRidge, labelling: Labelling, split: Split, targets: Targets) -> np.ndarray:
        inner = split.inner, self._design.train.weights[split.train]
        return ridge.fit(
            labelling.train[split.train], targets.train, labelling.test[split.test], inner
        ).predictions
