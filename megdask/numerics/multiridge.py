"""Ridge from one table of predictors to many targets, each with a penalty of its own.

In the predictors' principal axes, with squares s, a target's weights are z / (s + penalty), where z holds its
products with those axes.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from megdask.numerics.predictors import Axes, Counted, Sums, inverse_deviation, pieces

_NEAR = 1e-4  # squares that differ by less than this share count as equal
_TIE = 1e-6  # of a target's variance
_KEPT_BYTES = 300e6


@dataclass(frozen=True)
class Grid:
    """The (candidate, set) `penalties`, strongest first, and the set of each of the table's `columns`."""

    penalties: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, penalties: Sequence[float], columns: np.ndarray, banded: bool) -> Self:
        """One penalty for all sets, or with `banded` every combination."""
        sets = columns.max() + 1
        candidates = itertools.product(penalties, repeat=sets) if banded else ([p] * sets for p in penalties)
        return cls(np.array(list(candidates), float), columns)

    def without(self, left_out: int) -> Self:
        """The grid of the other sets."""
        penalties = np.delete(self.penalties, left_out, axis=1)
        firsts = np.sort(np.unique(penalties, axis=0, return_index=True)[1])
        columns = self.columns[self.columns != left_out]
        return type(self)(penalties[firsts], columns - (columns > left_out))

    def bands(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Candidates with equal ratios share their axes. Gives their columns' scales, and their numbers."""
        ratios = self.penalties / self.penalties[:, :1]
        _, firsts, band_of = np.unique(
            np.log(ratios).round(9), axis=0, return_index=True, return_inverse=True
        )
        for band, first in enumerate(firsts):
            yield ratios[first, self.columns] ** -0.5, np.flatnonzero(band_of == band)


class Validation:
    """The squared error on an inner fold, for all penalties at the cost of one.

    With A the held-out rows' coordinates, G = A'A and d = 1 / (s + penalty), it is a constant, less
    2 d z A'y, plus the sum of G_ij z_i z_j d_i d_j. As d_i d_j = (d_i - d_j) / (s_j - s_i), one
    product of z with G_ij / (s_j - s_i) serves every penalty. Where s_i is near s_j, d_i d_j is d_i squared.
    """

    def __init__(self, axes: Axes, held_out: Counted, penalties: np.ndarray) -> None:
        squares = axes.squares
        self._train = np.column_stack([axes.train, np.full(len(axes.train), 1 / axes.count, np.float32)])
        self._held_out = axes.coordinates(held_out.rows)
        self._totals = held_out.weights.astype(np.float32) @ self._held_out
        weighted = self._held_out * np.sqrt(held_out.weights, dtype=np.float32)[:, None]
        gram = weighted.T @ weighted
        del weighted
        self._far, near = np.empty_like(gram), np.empty(gram.shape, bool)
        for piece in pieces(len(squares)):
            gaps = squares - squares[piece, None]
            near[piece] = abs(gaps) <= _NEAR * np.maximum(squares, squares[piece, None])
            self._far[piece] = gram[piece] / np.where(near[piece], np.inf, gaps)
        self._diagonal = gram.diagonal()[:, None].copy()
        np.fill_diagonal(near, False)
        self._tied = np.flatnonzero(near.any(axis=0))
        among_tied = np.ix_(self._tied, self._tied)
        self._near = gram[among_tied] * near[among_tied]
        self._shrinking = (1 / (squares + penalties[:, None])).astype(np.float32)

    def errors(self, train: Sums, held_out: Sums) -> np.ndarray:
        """(penalty, target), less what all penalties share."""
        z, train_mean = np.split(train.products(self._train), [-1])
        linear = self._far @ z
        linear -= held_out.products(self._held_out)
        linear *= z
        square = self._diagonal * z
        square[self._tied] += self._near @ z[self._tied]
        square *= z
        # A'(y - mean) is A'y less the totals of A times the training mean.
        offset = (self._shrinking * self._totals) @ z * train_mean
        return 2 * (self._shrinking @ linear + offset) + self._shrinking**2 @ square


class Fit(NamedTuple):
    """(row, target) `predictions`, each target's candidate, and if asked for (column, target) `weights`."""

    predictions: np.ndarray
    chosen: np.ndarray
    weights: np.ndarray | None


class MultiRidge:
    """Fits to one table. It keeps the last fit's axes, which a permutation within folds does not change."""

    def __init__(self, table: np.ndarray, grid: Grid) -> None:
        self._table, self._grid, self._bands = table, grid, list(grid.bands())
        self._key, self._scale = b"", np.empty(0)
        self._kept: dict[tuple, Axes | Validation] = {}
        self._keeps = 40 * min(table.shape) * max(table.shape) * len(self._bands) <= _KEPT_BYTES

    def fit(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        test_rows: np.ndarray,
        inner: tuple[np.ndarray, np.ndarray],
        weights: bool = False,
    ) -> Fit:
        """Predictors are z-scored here; the float32 (sample, target) `targets` must be so already.

        `inner` has each sample's inner fold, and its weight in that fold's error.
        """
        train, splits = Counted.of(rows, np.ones(len(rows))), self._inner_splits(rows, *inner)
        key = b"".join(part.key for part in (train, *itertools.chain(*splits)))
        if key != self._key:
            self._key, self._scale, self._kept = key, inverse_deviation(self._table, train), {}
        chosen = self._choose(splits, targets) if splits else np.zeros(targets.shape[1], int)
        sums = Sums(train, targets)
        predictions = np.empty((len(test_rows), targets.shape[1]), np.float32)
        slopes = np.empty((self._table.shape[1], targets.shape[1])) if weights else None
        for band, (_, candidates) in enumerate(self._bands):
            if (inside := np.isin(chosen, candidates)).any():
                which = slice(None) if inside.all() else inside
                axes = self._axes(band, train)
                coefficients = sums.products(axes.train, which)
                penalties = self._grid.penalties[chosen[which], 0].astype(np.float32)
                coefficients /= axes.squares.astype(np.float32)[:, None] + penalties
                predictions[:, which] = axes.coordinates(test_rows) @ coefficients
                if slopes is not None:
                    slopes[:, which] = axes.directions @ coefficients
        return Fit(predictions, chosen, slopes)

    def _inner_splits(
        self, rows: np.ndarray, folds: np.ndarray, weights: np.ndarray
    ) -> list[tuple[Counted, Counted]]:
        if len(self._grid.penalties) == 1 or np.ptp(folds) == 0:
            return []
        held_out = [folds == fold for fold in np.unique(folds)]
        return [
            (Counted.of(rows, 1.0 * ~test), Counted.of(rows, weights * test / weights[test].sum()))
            for test in held_out
        ]

    def _choose(self, splits: Iterable[tuple[Counted, Counted]], targets: np.ndarray) -> np.ndarray:
        """Each target's best candidate; of tied ones, the first."""
        errors = np.zeros((len(self._grid.penalties), targets.shape[1]))
        for split, (train, held_out) in enumerate(splits):
            sums = Sums(train, targets), Sums(held_out, targets)
            for band, (_, candidates) in enumerate(self._bands):
                validation = self._validation(band, split, train, held_out)
                errors[candidates] += validation.errors(*sums)
                del validation  # a large one must go before the next is made
        return (errors <= errors.min(axis=0) + _TIE).argmax(axis=0)

    def _axes(self, band: int, train: Counted) -> Axes:
        axes = self._kept.get((band,))
        if not isinstance(axes, Axes):
            axes = Axes(self._table, self._scale * self._bands[band][0], train)
            if self._keeps:
                self._kept[(band,)] = axes
        return axes

    def _validation(self, band: int, split: int, train: Counted, held_out: Counted) -> Validation:
        validation = self._kept.get((band, split))
        if not isinstance(validation, Validation):
            scales, candidates = self._bands[band]
            axes = Axes(self._table, self._scale * scales, train)
            validation = Validation(axes, held_out, self._grid.penalties[candidates, 0])
            if self._keeps:
                self._kept[band, split] = validation
        return validation
