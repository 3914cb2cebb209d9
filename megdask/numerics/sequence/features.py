"""What describes a word: its samples or its connectivity, on a scale that no unit changes."""

from typing import NamedTuple

import numpy as np

# A deviation below this share of the values' own size is float32 rounding.
_ROUNDING = 1e-6


class Scaling(NamedTuple):
    """The features of a block that vary over the words, their means, and what multiplies their deviations."""

    kept: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    def apply(self, word: np.ndarray) -> np.ndarray:
        return (word.ravel()[self.kept] - self.mean) * self.factor


def unit_channels(segment: np.ndarray) -> np.ndarray:
    """(channel, time) in float32 with mean 0 and variance 1 in each channel, or all zero where it is flat."""
    centred = segment - segment.mean(axis=1, keepdims=True, dtype=float)
    deviation = centred.std(axis=1, keepdims=True)
    flat = deviation <= _ROUNDING * np.abs(segment).max(axis=1, keepdims=True)
    return (centred / np.where(flat, np.inf, deviation)).astype(np.float32, order="C")


def xcorr(segment: np.ndarray) -> np.ndarray:
    """Pearson correlations between the channels of (channel, time). A flat channel has 0 with the others."""
    unit = unit_channels(segment)
    correlations = unit @ unit.T / np.float32(unit.shape[1])
    np.fill_diagonal(correlations, 1)
    return correlations.clip(-1, 1)


def fit_scaling(words: np.ndarray, by_channel: bool) -> Scaling:
    """Centre each feature of `words` (word, channel, column), and bring the mean variance to 1.

    One factor serves the block, or with `by_channel` each channel, which has a unit of its own. A factor per
    feature would blow up a connection that only one word has.
    """
    mean = words.mean(axis=0, dtype=float)
    variance = sum((word - mean) ** 2 for word in words) / len(words)
    varies = variance > (_ROUNDING * mean) ** 2
    axis = 1 if by_channel else None
    pooled = (variance * varies).sum(axis, keepdims=True) / np.maximum(varies.sum(axis, keepdims=True), 1)
    return Scaling(np.flatnonzero(varies), mean[varies], np.broadcast_to(pooled, mean.shape)[varies] ** -0.5)
