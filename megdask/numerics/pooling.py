"""Means over sliding windows, and over trials."""

from typing import Any

import numpy as np

from megdask.numerics.cache_lines import prefetch_row
from megdask.numerics.jit import kernel
from megdask.numerics.transposing import transposed

_AHEAD = 3  # windows: a row's means lie far apart


def mean_matrix(groups: np.ndarray, members: np.ndarray, dtype: type = np.float32) -> Any:
    """The sparse (group, member) matrix that gives each group's mean. The arguments run in step."""
    from scipy.sparse import csr_array

    return csr_array(((1 / np.bincount(groups)[groups]).astype(dtype), (groups, members)))


@kernel
def window_means(
    sums: np.ndarray, count: int, starts: np.ndarray, width: int, means: np.ndarray, row: int
) -> None:
    """Fill a row of `means` (window, row, channel) from the (channel, time) sums of `count` trials.

    Adding in float64 keeps a flat channel exactly flat, whatever the count.
    """
    running, scale = np.zeros(len(sums)), 1.0 / (count * width)
    by_sample, begin, end = transposed(sums), 0, 0
    of_row = means[:, row]
    for window, start in enumerate(starts):
        prefetch_row(of_row, window + _AHEAD)
        if start >= end:
            running[:] = 0
            begin = end = start
        # As many samples enter as leave, but for a window that starts afresh.
        leaving = by_sample[begin:start]
        for place, sample in enumerate(range(end, start + width)):
            if place < len(leaving):
                for channel in range(len(sums)):
                    running[channel] += np.float64(by_sample[sample, channel]) - leaving[place, channel]
            else:
                for channel in range(len(sums)):
                    running[channel] += by_sample[sample, channel]
        begin, end, mean = start, start + width, means[window, row]
        for channel in range(len(sums)):
            mean[channel] = running[channel] * scale


@kernel
def add_samples(values: np.ndarray, sums: np.ndarray) -> None:
    """`sums += values[:, :length]`, without NumPy's slow conversion to float64."""
    for channel in range(len(sums)):
        samples = np.ascontiguousarray(values[channel])
        for sample in range(sums.shape[1]):
            sums[channel, sample] += samples[sample]


@kernel
def add_moments(values: np.ndarray, length: int, moments: np.ndarray) -> None:
    """Add the first samples of (channel, time) to each channel's count, origin, sum and sum of squares.

    The sums are of deviations from the origin, the first value seen, so that an offset cancels no digits.
    """
    for channel in range(len(values)):
        samples = np.ascontiguousarray(values[channel, :length])
        if moments[channel, 0] == 0:
            moments[channel, 1] = samples[0]
        origin, total, squares = moments[channel, 1], 0.0, 0.0
        for sample in range(len(samples)):
            deviation = samples[sample] - origin
            total += deviation
            squares += deviation * deviation
        moments[channel, 0] += len(samples)
        moments[channel, 2] += total
        moments[channel, 3] += squares


def moment_variances(moments: np.ndarray) -> np.ndarray:
    count, _origin, total, squares = moments.T
    return squares / count - (total / count) ** 2


def group_means(values: np.ndarray, members: np.ndarray | None) -> np.ndarray:
    """(..., row, feature) -> (..., group, feature), by (group, member) rows. None leaves the rows apart."""
    if members is None:
        return values
    sums = np.zeros((*values.shape[:-2], len(members), values.shape[-1]))
    for rows in members.T:
        sums += values.take(rows, axis=-2)
    return (sums / members.shape[1]).astype(values.dtype)
