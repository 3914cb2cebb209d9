"""A table of predictors whose rows are named by samples, so that repeated stimuli cost nothing but a sum."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from megdask.numerics.lazy import lazy

_RANK = 1e-12  # squares below this share of the largest are rounding
_ROWS = 1024  # of the table in float64 at once
_FEW_AXES = 32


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

    @lazy
    def _by_row(self) -> np.ndarray:
        return self._samples.summing @ self._targets

    def products(self, coordinates: np.ndarray, targets: slice | np.ndarray = slice(None)) -> np.ndarray:
        """(row, axis) -> (axis, target)"""
        if coordinates.shape[1] <= _FEW_AXES:
            return ((self._samples.summing.T @ coordinates).T @ self._targets)[:, targets]
        return coordinates.T @ self._by_row[:, targets]


def pieces(count: int) -> list[slice]:
    return [slice(start, start + _ROWS) for start in range(0, count, _ROWS)]


def _mean(table: np.ndarray, samples: Counted) -> np.ndarray:
    sums = [samples.weights[piece] @ table[samples.rows[piece]] for piece in pieces(len(samples.rows))]
    return np.sum(sums, axis=0) / samples.weights.sum()


def inverse_deviation(table: np.ndarray, samples: Counted) -> np.ndarray:
    """Of each column; 0 where it is constant."""
    mean, first = _mean(table, samples), table[samples.rows[0]]
    squares, varies = np.zeros(len(mean)), np.zeros(len(mean), bool)
    for piece in pieces(len(samples.rows)):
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
            for piece in pieces(len(samples.rows)):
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
        for piece in pieces(len(rows)):
            found[piece] = (self._table[rows[piece]] - self.mean) @ self.directions
        return found


def explained(table: np.ndarray, targets: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What least squares on the table gives for each row's targets, fitted to some weighted `rows`."""
    samples = Counted.of(rows, weights)
    axes, mean = Axes(table, inverse_deviation(table, samples), samples), _mean(targets, samples)
    products = axes.train.T @ ((targets[samples.rows] - mean) * samples.weights[:, None])
    fitted = mean + axes.coordinates(np.arange(len(table))) @ (products / axes.squares[:, None])
    return fitted.astype(targets.dtype)
