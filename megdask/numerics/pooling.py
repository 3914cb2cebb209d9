"""Means over sliding windows."""

import numpy as np

from megdask.numerics.jit import kernel


@kernel
def window_means(sums: np.ndarray, counts: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """(row, channel, time) sums of `counts` trials -> float32 (window, row, channel) means.

    Adding in float64 keeps a flat channel exactly flat, whatever the counts.
    """
    rows, channels, _ = sums.shape
    means = np.empty((len(starts), rows, channels), np.float32)
    for row in range(rows):
        scale = 1.0 / (counts[row] * width)
        for window, start in enumerate(starts):
            if width == 1:
                for channel in range(channels):
                    means[window, row, channel] = sums[row, channel, start] * scale
                continue
            for channel in range(channels):
                total = 0.0
                for value in sums[row, channel, start : start + width]:
                    total += value
                means[window, row, channel] = total * scale
    return means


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
