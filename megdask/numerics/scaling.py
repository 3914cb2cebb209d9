"""Z-scores of some `rows` of raw (sample, feature) values, and products that need no copy of them."""

import numpy as np

from megdask.numerics.jit import kernel


@kernel
def fill_moments(
    samples: np.ndarray, rows: np.ndarray, left: int, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Fill zeros with those of the features from `left` on, computed in the precision of `mean`.

    Sums of differences from one sample lose nothing to an offset, and leave a constant no variance.
    """
    real, first, last = mean.dtype.type, rows[0], len(rows) - 1
    start, width = np.uint64(left), np.uint64(len(mean))
    for i in range(1, len(rows), 4):
        # Four rows at a time; the first, which adds nothing, fills up the last four.
        a = rows[i]
        b = rows[i + 1] if i + 1 <= last else first
        c = rows[i + 2] if i + 2 <= last else first
        d = rows[i + 3] if i + 3 <= last else first
        for j in range(width):
            at = start + j
            origin = real(samples[first, at])
            s, t = samples[a, at] - origin, samples[b, at] - origin
            u, v = samples[c, at] - origin, samples[d, at] - origin
            mean[j] += s + t + u + v
            variance[j] += s * s + t * t + u * u + v * v
    share = real(1 / len(rows))
    for j in range(width):
        shift = mean[j] * share
        mean[j], variance[j] = samples[first, start + j] + shift, variance[j] * share - shift * shift


@kernel
def moments(samples: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and 1 / their deviation (0 if constant)."""
    mean, scale = np.zeros(samples.shape[1]), np.zeros(samples.shape[1])
    fill_moments(samples, rows, 0, mean, scale)
    for j in range(len(mean)):
        scale[j] = 1 / np.sqrt(scale[j]) if scale[j] > (1e-15 * mean[j]) ** 2 else 0.0
    return mean, scale


@kernel
def fill_scores(
    samples: np.ndarray, rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Fill and return `scores`. A further column gets ones."""
    for i, row in enumerate(rows):
        scores[i, -1] = 1
        for j in range(len(mean)):
            scores[i, j] = (samples[row, j] - mean[j]) * scale[j]
    return scores


@kernel
def weighted_sums(
    samples: np.ndarray, rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """scores.T @ weights"""
    sums = np.zeros((weights.shape[1], len(mean)))
    for i, row in enumerate(rows):
        for k in range(len(sums)):
            weight = weights[i, k]
            for j in range(len(mean)):
                sums[k, j] += weight * (samples[row, j] - mean[j])
    return (sums * scale).T


@kernel
def products(
    samples: np.ndarray, rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """scores @ weights"""
    scaled, found = np.ascontiguousarray(weights.T) * scale, np.empty((len(rows), weights.shape[1]))
    for i, row in enumerate(rows):
        for k in range(len(scaled)):
            total = 0.0
            for j in range(len(mean)):
                total += scaled[k, j] * (samples[row, j] - mean[j])
            found[i, k] = total
    return found
