"""The t statistics across subjects, each under many rearrangements of the subjects at once.

Values are (subject, cell), with NaN where a subject lacks a cell. An arrangement gives each subject a number:
a sign, a group or a covariate's value.
"""

import itertools
import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtri, stdtrit

from megdask.numerics.jit import kernel
from megdask.numerics.resampling import shuffles
from megdask.numerics.streams import Stream, lots

LARGEST_T = 1e3
"""Stands for the infinite t of subjects who agree exactly."""
_MOST_IN_FLOAT64 = 20  # with more subjects, no draw comes so near a cosine of 1 that float32 would blur ties


class Estimate(NamedTuple):
    """Each cell's effect and its interval; and its Student's t, degrees of freedom and effective size."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    student: np.ndarray
    freedom: np.ndarray
    size: np.ndarray


class Statistic(Protocol):
    """`observed` is the true arrangement, and `arrangements` the number of distinct ones."""

    observed: np.ndarray
    arrangements: int
    freedom: int

    def every(self) -> np.ndarray:
        """(arrangement, subject): each distinct one."""

    def draw(self, seed: int, which: range) -> np.ndarray:
        """Random arrangements. Row i depends on the seed and i alone."""

    def t(self, arrangements: np.ndarray) -> np.ndarray:
        """(arrangement, cell)."""

    def estimate(self, confidence: float) -> Estimate:
        """NaN where too few subjects have the cell."""


def random_signs(seed: int, which: range, subjects: int) -> np.ndarray:
    """(permutation, subject). Row i depends on the seed and i alone."""
    return np.where(lots((seed, Stream.SIGN_FLIPS), which, subjects) < 0.5, -1.0, 1.0)


class Flips:
    """The t of the mean, with the subjects' signs flipped. Two-sided, opposite arrangements count as one."""

    def __init__(self, values: np.ndarray, two_sided: bool) -> None:
        self.values, self.counts = np.nan_to_num(values), np.isfinite(values).sum(axis=0)
        self.observed, self.freedom = np.ones(len(values)), len(values) - 1
        self.arrangements = 2 ** (len(values) - two_sided)
        scaled = ratio(self.values, np.sqrt(self.counts * (self.values**2).sum(axis=0)))
        self.scaled = {dtype: scaled.astype(dtype) for dtype in ("float32", "float64")}

    def every(self) -> np.ndarray:
        bits = np.arange(self.arrangements)[:, None] >> np.arange(len(self.observed))
        return 1.0 - 2 * (bits & 1)

    def draw(self, seed: int, which: range) -> np.ndarray:
        signs = random_signs(seed, which, len(self.observed))
        return signs.astype(np.float32) if len(self.observed) > _MOST_IN_FLOAT64 else signs

    def t(self, arrangements: np.ndarray) -> np.ndarray:
        # No flip changes the sum of squares, so t follows from the cosine between signs and values.
        return t_of_cosines(arrangements @ self.scaled[arrangements.dtype.name], self.counts - 1)

    def estimate(self, confidence: float) -> Estimate:
        counts = np.where(self.counts > 1, self.counts, np.nan)
        mean = self.values.sum(axis=0) / counts
        variance = np.maximum((self.values**2).sum(axis=0) - counts * mean**2, 0) / (counts - 1)
        reach = stdtrit(counts - 1, (1 + confidence) / 2) * np.sqrt(variance / counts)
        return Estimate(mean, mean - reach, mean + reach, self.t(self.observed[None])[0], counts - 1, counts)


class Correlation:
    """The t of Pearson's r with a covariate, with the subjects permuted."""

    def __init__(self, values: np.ndarray, covariate: np.ndarray) -> None:
        self.present, centred = centred_values(values)
        self.scaled = ratio(centred, np.sqrt((centred**2).sum(axis=0)))
        self.counts = self.present.sum(axis=0) * np.ones(values.shape[1])
        self.observed, self.freedom = covariate - covariate.mean(), len(values) - 2
        self.arrangements = math.factorial(len(values))

    def every(self) -> np.ndarray:
        return np.array(list(itertools.permutations(self.observed)))

    def draw(self, seed: int, which: range) -> np.ndarray:
        return shuffled(self.observed, seed, which)

    def _r(self, arrangements: np.ndarray) -> np.ndarray:
        return projections(arrangements, self.scaled, self.present)

    def t(self, arrangements: np.ndarray) -> np.ndarray:
        return t_of_cosines(self._r(arrangements), self.counts - 2)

    def estimate(self, confidence: float) -> Estimate:
        counts = np.where(self.counts > 3, self.counts, np.nan)
        r = np.where(self.counts > 3, self._r(self.observed), np.nan).clip(-1, 1)
        with np.errstate(divide="ignore"):
            fisher, reach = np.arctanh(r), ndtri((1 + confidence) / 2) / np.sqrt(counts - 3)
        t = self.t(self.observed[None])[0]
        return Estimate(r, np.tanh(fisher - reach), np.tanh(fisher + reach), t, counts - 2, counts)


def projections(directions: np.ndarray, centred: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(direction, cell): each direction is centred and scaled to length 1 over those who have the cell."""
    squares = directions**2 @ present - (directions @ present) ** 2 / np.maximum(present.sum(axis=0), 1)
    return ratio(directions @ centred, np.sqrt(np.maximum(squares, 0)))


def shuffled(observed: np.ndarray, seed: int, which: range) -> np.ndarray:
    return observed[shuffles(np.zeros(len(observed), int), (seed, Stream.SUBJECT_ORDERS), which)]


def centred_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Who has each cell, as one column where all have all; and the values less their mean, or else 0."""
    present = np.isfinite(values)
    # From the highest value, so that equal values become exactly 0.
    shifted = np.nan_to_num(values - np.fmax.reduce(values, axis=0))
    centred = np.where(present, shifted - ratio(shifted.sum(axis=0), present.sum(axis=0)), 0)
    return (present[:, :1] if present.all() else present).astype(float), centred


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def t_of_sums(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The one-sample t of (arrangement, cell) values, from their count, sum and sum of squares."""
    return t_of_cosines(ratio(sums, np.sqrt(counts * squares)), counts.max(axis=0) - 1)


def t_of_cosines(cosines: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """t = r sqrt(df / (1 - r^2)), for (arrangement, cell) cosines or correlations r."""
    freedom = np.maximum(freedom, 1).astype(cosines.dtype)
    return _t_of_cosines(cosines, freedom, (freedom / LARGEST_T) ** 2)


@kernel
def _t_of_cosines(cosines: np.ndarray, freedom: np.ndarray, floor: np.ndarray) -> np.ndarray:
    t = np.empty(cosines.shape, np.float32)
    for row in range(len(cosines)):
        for cell in range(cosines.shape[1]):
            r, df = cosines[row, cell], freedom[cell]
            t[row, cell] = r * df / np.sqrt(max(df - df * r * r, floor[cell]))
    return t
