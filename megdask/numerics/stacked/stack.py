"""The folds of many tiny problems of one shape, and how a kernel reads them."""

from typing import NamedTuple, Self

import numpy as np

from megdask.numerics.fold import Fold, ScaledFold, TestRows
from megdask.numerics.jit import inline, part
from megdask.numerics.lane_algebra import fill
from megdask.numerics.lanes import WIDTH, Lanes, absolute, as_lanes, maximum, sqrt, where, zeros

_ROOM = 2**17  # values of one problem; beyond it, WIDTH of them leave the cache
_MOST_CLASSES = 8  # more would share a factorisation, as permutations do
_WORK = {False: 3e6, True: 2e5}  # samples x size^2, without and with permutations to share a factorisation


def is_tiny(samples: int, features: int, classes: int, permuted: bool) -> bool:
    """Whether a problem is fitted sooner in a stack than alone."""
    size = min(samples, features)
    return classes <= _MOST_CLASSES and samples * features <= _ROOM and samples * size**2 <= _WORK[permuted]


class Stack(NamedTuple):
    """Member m has the raw samples `values[rows[m]][:, columns[m]]`: `train` to fit, then those to test.

    Its first `scaled` samples set its z-scores. A stack stands in for a fold whose labellings are each
    member's in turn. `exact` is that fold's, for the problems that must be fitted alone.
    """

    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    train: int
    scaled: int
    exact: bool

    def inner(self, train: np.ndarray, test: np.ndarray) -> Self:
        """A split of all the training samples, on the same scaling."""
        return self._replace(rows=self.rows.take(np.concatenate([train, test]), 1), train=len(train))

    def member(self, number: int) -> Fold:
        samples = self.values[self.rows[number, :, None], self.columns[number]]
        fold = ScaledFold(samples, np.arange(self.scaled), TestRows(samples[self.train :]), self.exact)
        if self.scaled == self.train:
            return fold
        return fold.inner(np.arange(self.train), np.arange(self.train, self.scaled))


@inline
def has_new_members(members: np.ndarray, batch: int) -> bool:
    return batch == 0 or (members[batch - 1] != members[batch]).any()


@part
def read_samples(stack: Stack, members: np.ndarray, room: np.ndarray) -> Lanes:
    """The z-scored (sample, feature) of one batch's members, in the first columns of `room`."""
    columns = stack.columns[members].T.copy().astype(np.uint32)
    starts, values = np.empty(WIDTH, np.uint64), stack.values.reshape(-1)
    for i in range(len(room)):
        for lane in range(WIDTH):
            starts[lane] = stack.rows[members[lane], i] * stack.values.shape[1]
        for j in range(len(columns)):
            for lane in range(WIDTH):
                room[i, j, lane] = values[starts[lane] + columns[j, lane]]
    samples = as_lanes(room)
    _standardise(samples, len(columns), stack.scaled)
    return samples


@part
def _standardise(samples: Lanes, features: int, scaled: int) -> None:
    """From one sample and in units of the largest difference, so that no offset or unit costs precision."""
    moments = zeros(4, features)
    first, mean, unit, scale = moments[0], moments[1], moments[2], moments[3]
    for j in range(features):
        first[j] = samples[0, j]
    for i in range(scaled):
        for j in range(features):
            difference = samples[i, j] - first[j]
            mean[j] += difference * (1 / scaled)
            unit[j] = maximum(unit[j], absolute(difference))
    for j in range(features):
        unit[j] = where(unit[j] > 0, 1 / unit[j], 0)
    for i in range(scaled):
        for j in range(features):
            deviation = (samples[i, j] - first[j] - mean[j]) * unit[j]
            scale[j] += deviation * deviation
    for j in range(features):
        scale[j] = where(scale[j] > 0, unit[j] * sqrt(scaled / scale[j]), 0)
    for i in range(len(samples)):
        for j in range(features):
            samples[i, j] = (samples[i, j] - first[j] - mean[j]) * scale[j]


@part
def ones(length: int) -> Lanes:
    values = zeros(1, length)[0]
    fill(values, 1)
    return values
