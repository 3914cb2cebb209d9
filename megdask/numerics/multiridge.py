"""Ridge from one table of predictors to many targets, each with a penalty of its own.

A sample names its row of the table, so repeated stimuli cost nothing but a sum. In the predictors' principal
axes, with squares s, a target's weights are z / (s + penalty), where z holds its products with those axes.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

_RANK = 1e-12  # squares below this share of the largest are rounding
_NEAR = 1e-4  # squares that differ by less than this share count as equal
_TIE = 1e-6  # of a target's variance
_ROWS = 1024  # of the table in float64 at once
_KEPT_BYTES = 300e6
_FEW_AXES = 32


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


class Counted(NamedTuple):
    """Some samples, as the distinct `rows` of the table that they name and each row's total `weight`."""

    rows: np.ndarray
    weights: np.ndarray
    summing: csr_array
    """(row, sample) weights, which sum the samples' targets by row."""

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Of the samples with a weight above zero."""
        samples = np.flatnonzero(weights)
        distinct, positions = np.unique(rows[samples], return_inverse=True)
        entries = weights[samples].astype(np.float32), (positions, samples)
        summing = csr_array(entries, shape=(len(distinct), len(rows)))
        return cls(distinct, np.bincount(positions, weights[samples]), summing)

    @property
    def key(self) -> bytes:
        return self.rows.tobytes() + self.weights.astype(np.float32).tobytes()


class Sums:
    """Some samples' targets, summed by row only where that is cheaper than using each sample."""

    def __init__(self, samples: Counted, targets: np.ndarray) -> None:
        self._samples, self._targets = samples, targets

    @cached_property
    def _by_row(self) -> np.ndarray:
        return self._samples.summing @ self._targets

    def products(self, coordinates: np.ndarray, targets: slice | np.ndarray = slice(None)) -> np.ndarray:
        """(row, axis) -> (axis, target)"""
        if coordinates.shape[1] <= _FEW_AXES:
            return ((self._samples.summing.T @ coordinates).T @ self._targets)[:, targets]
        return coordinates.T @ self._by_row[:, targets]


def _pieces(count: int) -> list[slice]:
    return [slice(start, start + _ROWS) for start in range(0, count, _ROWS)]


def _mean(table: np.ndarray, samples: Counted) -> np.ndarray:
    sums = [samples.weights[piece] @ table[samples.rows[piece]] for piece in _pieces(len(samples.rows))]
    return np.sum(sums, axis=0) / samples.weights.sum()


def _inverse_deviation(table: np.ndarray, samples: Counted) -> np.ndarray:
    """Of each column; 0 where it is constant."""
    mean, first = _mean(table, samples), table[samples.rows[0]]
    squares, varies = np.zeros(len(mean)), np.zeros(len(mean), bool)
    for piece in _pieces(len(samples.rows)):
        rows = table[samples.rows[piece]]
        squares += samples.weights[piece] @ (rows - mean) ** 2
        varies |= (rows != first).any(axis=0)
    return np.sqrt(samples.weights.sum() / np.where(varies, squares, np.inf))


class Axes:
    """The principal axes of some samples' scaled predictors. `train` has their rows' coordinates."""

    def __init__(self, table: np.ndarray, scale: np.ndarray, samples: Counted) -> None:
        self._table, self.mean, self.count = table, _mean(table, samples), samples.weights.sum()
        roots = np.sqrt(samples.weights)[:, None]
        if wide := len(samples.rows) <= table.shape[1]:
            weighted = (table[samples.rows] - self.mean) * scale * roots
            products = weighted @ weighted.T
        else:
            products = np.zeros((len(scale), len(scale)))
            for piece in _pieces(len(samples.rows)):
                weighted = (table[samples.rows[piece]] - self.mean) * scale * roots[piece]
                products += weighted.T @ weighted
        squares, vectors = eigh(products.T, overwrite_a=True, check_finite=False, driver="evd")
        del products
        first = np.searchsorted(squares, _RANK * max(squares[-1], 0), side="right")
        self.squares, vectors = squares[first:], vectors[:, first:]
        self.directions = weighted.T @ (vectors / np.sqrt(self.squares)) if wide else vectors
        self.directions *= scale[:, None]
        self.train = self.coordinates(samples.rows)

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """float32 (row, axis)"""
        found = np.empty((len(rows), len(self.squares)), np.float32)
        for piece in _pieces(len(rows)):
            found[piece] = (self._table[rows[piece]] - self.mean) @ self.directions
        return found


def explained(table: np.ndarray, targets: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What least squares on the table gives for each row's targets, fitted to some weighted `rows`."""
    samples = Counted.of(rows, weights)
    axes, mean = Axes(table, _inverse_deviation(table, samples), samples), _mean(targets, samples)
    products = axes.train.T @ ((targets[samples.rows] - mean) * samples.weights[:, None])
    fitted = mean + axes.coordinates(np.arange(len(table))) @ (products / axes.squares[:, None])
    return fitted.astype(targets.dtype)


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
        for piece in _pieces(len(squares)):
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
            self._key, self._scale, self._kept = key, _inverse_deviation(self._table, train), {}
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
