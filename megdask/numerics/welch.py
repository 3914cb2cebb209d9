"""Welch's t between two groups of subjects, as a `contrasts.Statistic`, and a null for unequal variances."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from megdask.numerics.contrasts import LARGEST_T, Estimate, centred_values, projections, ratio, shuffled
from megdask.numerics.streams import Stream, lots

FEWEST_IN_GROUP = 3
_SPREADS_LEVEL = 0.05


class _Moments(NamedTuple):
    size: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    """The sum of squared deviations."""

    @property
    def squared_error(self) -> np.ndarray:
        return self.squares / (self.size * (self.size - 1))


class Groups:
    """Welch's t of the `first` group less the others, with the groups permuted."""

    def __init__(self, values: np.ndarray, first: np.ndarray) -> None:
        self.present, self.values = centred_values(values)
        self.squares = self.values**2
        self.observed, self.freedom = first.astype(float), len(values) - 2
        self.arrangements = math.comb(len(first), int(first.sum()))

    def every(self) -> np.ndarray:
        members = np.array(list(itertools.combinations(range(len(self.observed)), int(self.observed.sum()))))
        arrangements = np.zeros((len(members), len(self.observed)))
        np.put_along_axis(arrangements, members, 1, axis=1)
        return arrangements

    def draw(self, seed: int, which: range) -> np.ndarray:
        return shuffled(self.observed, seed, which)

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
        satterthwaite = ratio(
            squared_error**2, np.sum([group.squared_error**2 / (group.size - 1) for group in groups], axis=0)
        )
        reach = stdtrit(np.maximum(satterthwaite, 1), (1 + confidence) / 2) * np.sqrt(squared_error)
        freedom, size = first.size + second.size - 2, 1 / (1 / first.size + 1 / second.size)
        student = t_of_errors(difference, (first.squares + second.squares) / freedom / size)
        testable = np.where(
            np.minimum(first.size, second.size) >= FEWEST_IN_GROUP, np.ones_like(difference), np.nan
        )
        difference = difference * testable
        return Estimate(
            difference, difference - reach, difference + reach, student, freedom * testable, size * testable
        )


class Rotations:
    """A null of Welch's t in which each group keeps its own variance, as it does not under permutation.

    Normal residuals look alike from every direction. So along a random one they give a mean without any
    effect, and along the others its variance, with one degree of freedom less.
    """

    def __init__(self, values: np.ndarray, first: np.ndarray) -> None:
        self.groups = [(members, *centred_values(values[members])) for members in (first, ~first)]
        self.subjects = len(values)

    def draw(self, seed: int, which: range) -> np.ndarray:
        return ndtri(lots((seed, Stream.GROUP_ROTATIONS), which, self.subjects))

    def t(self, directions: np.ndarray) -> np.ndarray:
        means, squared_errors = [], []
        for members, present, residuals in self.groups:
            counts = np.maximum(present.sum(axis=0), FEWEST_IN_GROUP)
            along = projections(directions[:, members], residuals, present)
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
        distances = [ratio(abs(part), scale).mean(axis=1) for part in residuals]
        first = np.arange(self.subjects) < len(distances[0])
        estimate = Groups(np.concatenate(distances)[:, None], first).estimate(0.95)
        return float(2 * stdtr(self.subjects - 2, -abs(estimate.student[0])))


def t_of_errors(effects: np.ndarray, squared_errors: np.ndarray) -> np.ndarray:
    """Zero where it is undefined."""
    errors = np.maximum(np.sqrt(squared_errors), abs(effects) / LARGEST_T)
    return np.nan_to_num(ratio(effects, errors)).astype(np.float32)
