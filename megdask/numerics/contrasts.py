"""Three t statistics across subjects, each under many rearrangements of the subjects at once.

Values are (subject, cell), with NaN where a subject lacks a cell. An arrangement gives each subject a number:
a sign, a group or a covariate's value.
"""

import itertools
import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from megdask.numerics.jit import kernel
from megdask.numerics.resampling import shuffles
from megdask.numerics.streams import Stream, lots

LARGEST_T = 1e3
"""Stands for the infinite t of subjects who agree exactly."""
FEWEST_IN_GROUP = 3
_MOST_IN_FLOAT64 = 20  # with more subjects, no draw comes so near a cosine of 1 that float32 would blur ties
_SPREADS_LEVEL = 0.05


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
        scaled = _ratio(self.values, np.sqrt(self.counts * (self.values**2).sum(axis=0)))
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


class _Moments(NamedTuple):
    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    """The sum of squared deviations."""

    @property
    def squared_error(self) -> np.ndarray:
        return self.squares / (self.count * (self.count - 1))


class Groups:
    """Welch's t of the `first` group less the others, with the groups permuted."""

    def __init__(self, values: np.ndarray, first: np.ndarray) -> None:
        self.present, self.values = _centred(values)
        self.squares = self.values**2
        self.observed, self.freedom = first.astype(float), len(values) - 2
        self.arrangements = math.comb(len(first), int(first.sum()))

    def every(self) -> np.ndarray:
        members = np.array(list(itertools.combinations(range(len(self.observed)), int(self.observed.sum()))))
        arrangements = np.zeros((len(members), len(self.observed)))
        np.put_along_axis(arrangements, members, 1, axis=1)
        return arrangements

    def draw(self, seed: int, which: range) -> np.ndarray:
        return _shuffled(self.observed, seed, which)

    def _moments(self, members: np.ndarray) -> _Moments:
        count, total = members @ self.present, members @ self.values
        count = np.where(count > 1, count, np.nan)
        return _Moments(count, total / count, np.maximum(members @ self.squares - total**2 / count, 0))

    def t(self, arrangements: np.ndarray) -> np.ndarray:
        first, second = self._moments(arrangements), self._moments(1 - arrangements)
        return t_of_errors(first.mean - second.mean, first.squared_error + second.squared_error)

    def estimate(self, confidence: float) -> Estimate:
        groups = first, second = self._moments(self.observed), self._moments(1 - self.observed)
        difference, squared_error = first.mean - second.mean, first.squared_error + second.squared_error
        satterthwaite = _ratio(squared_error**2, sum(g.squared_error**2 / (g.count - 1) for g in groups))
        reach = stdtrit(np.maximum(satterthwaite, 1), (1 + confidence) / 2) * np.sqrt(squared_error)
        freedom, size = first.count + second.count - 2, 1 / (1 / first.count + 1 / second.count)
        student = t_of_errors(difference, (first.squares + second.squares) / freedom / size)
        testable = np.where(
            np.minimum(first.count, second.count) >= FEWEST_IN_GROUP, np.ones_like(difference), np.nan
        )
        difference = difference * testable
        return Estimate(
            difference, difference - reach, difference + reach, student, freedom * testable, size * testable
        )


class Correlation:
    """The t of Pearson's r with a covariate, with the subjects permuted."""

    def __init__(self, values: np.ndarray, covariate: np.ndarray) -> None:
        self.present, centred = _centred(values)
        self.scaled = _ratio(centred, np.sqrt((centred**2).sum(axis=0)))
        self.counts = self.present.sum(axis=0) * np.ones(values.shape[1])
        self.observed, self.freedom = covariate - covariate.mean(), len(values) - 2
        self.arrangements = math.factorial(len(values))

    def every(self) -> np.ndarray:
        return np.array(list(itertools.permutations(self.observed)))

    def draw(self, seed: int, which: range) -> np.ndarray:
        return _shuffled(self.observed, seed, which)

    def _r(self, arrangements: np.ndarray) -> np.ndarray:
        return _projections(arrangements, self.scaled, self.present)

    def t(self, arrangements: np.ndarray) -> np.ndarray:
        return t_of_cosines(self._r(arrangements), self.counts - 2)

    def estimate(self, confidence: float) -> Estimate:
        counts = np.where(self.counts > 3, self.counts, np.nan)
        r = np.where(self.counts > 3, self._r(self.observed), np.nan).clip(-1, 1)
        with np.errstate(divide="ignore"):
            fisher, reach = np.arctanh(r), ndtri((1 + confidence) / 2) / np.sqrt(counts - 3)
        t = self.t(self.observed[None])[0]
        return Estimate(r, np.tanh(fisher - reach), np.tanh(fisher + reach), t, counts - 2, counts)


class Rotations:
    """A null of Welch's t in which each group keeps its own variance, as it does not under permutation.

    Normal residuals look alike from every direction. So along a random one they give a mean without any
    effect, and along the others its variance, with one degree of freedom less.
    """

    def __init__(self, values: np.ndarray, first: np.ndarray) -> None:
        self.groups = [(members, *_centred(values[members])) for members in (first, ~first)]
        self.subjects = len(values)

    def draw(self, seed: int, which: range) -> np.ndarray:
        return ndtri(lots((seed, Stream.GROUP_ROTATIONS), which, self.subjects))

    def t(self, directions: np.ndarray) -> np.ndarray:
        means, squared_errors = [], []
        for members, present, residuals in self.groups:
            counts = np.maximum(present.sum(axis=0), FEWEST_IN_GROUP)
            along = _projections(directions[:, members], residuals, present)
            means.append(along / np.sqrt(counts))
            squared_errors.append(
                np.maximum((residuals**2).sum(axis=0) - along**2, 0) / (counts * (counts - 2))
            )
        return t_of_errors(means[0] - means[1], squared_errors[0] + squared_errors[1])

    def is_needed(self) -> bool:
        """Permutation alone holds its level where the groups vary alike, which a small one cannot show."""
        fewer, more = sorted(len(residuals) for *_, residuals in self.groups)
        return more >= 2 * fewer or self._spreads_p() <= _SPREADS_LEVEL

    def _spreads_p(self) -> float:
        """Levene's p, of each subject's mean distance from their group, that the groups vary alike."""
        residuals = [part * np.sqrt(len(part) / (len(part) - 1)) for *_, part in self.groups]
        scale = np.sqrt((np.vstack(residuals) ** 2).mean(axis=0))
        distances = [_ratio(abs(part), scale).mean(axis=1) for part in residuals]
        first = np.arange(self.subjects) < len(distances[0])
        estimate = Groups(np.concatenate(distances)[:, None], first).estimate(0.95)
        return float(2 * stdtr(self.subjects - 2, -abs(estimate.student[0])))


def _projections(directions: np.ndarray, centred: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(direction, cell): each direction is centred and scaled to length 1 over those who have the cell."""
    squares = directions**2 @ present - (directions @ present) ** 2 / np.maximum(present.sum(axis=0), 1)
    return _ratio(directions @ centred, np.sqrt(np.maximum(squares, 0)))


def _shuffled(observed: np.ndarray, seed: int, which: range) -> np.ndarray:
    return observed[shuffles(np.zeros(len(observed), int), (seed, Stream.SUBJECT_ORDERS), which)]


def _centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Who has each cell, as one column where all have all; and the values less their mean, or else 0."""
    present = np.isfinite(values)
    # From the highest value, so that equal values become exactly 0.
    shifted = np.nan_to_num(values - np.fmax.reduce(values, axis=0))
    centred = np.where(present, shifted - _ratio(shifted.sum(axis=0), present.sum(axis=0)), 0)
    return (present[:, :1] if present.all() else present).astype(float), centred


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def t_of_errors(effects: np.ndarray, squared_errors: np.ndarray) -> np.ndarray:
    """Zero where it is undefined."""
    errors = np.maximum(np.sqrt(squared_errors), abs(effects) / LARGEST_T)
    return np.nan_to_num(_ratio(effects, errors)).astype(np.float32)


def t_of_sums(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The one-sample t of (arrangement, cell) values, from their count, sum and sum of squares."""
    return t_of_cosines(_ratio(sums, np.sqrt(counts * squares)), counts.max(axis=0) - 1)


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
