"""Z-scores of some `rows` of raw (sample, feature) values, and products that need no copy of them."""

import numpy as np

from megdask.numerics.jit import inline, kernel


@inline
def _four(samples: np.ndarray, rows: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
    """Four rows at a time, so that their sums go to memory less often. The first fills up the last four."""
    q = rows[top + 1] if top + 1 < len(rows) else rows[0]
    r = rows[top + 2] if top + 2 < len(rows) else rows[0]
    s = rows[top + 3] if top + 3 < len(rows) else rows[0]
    return samples[rows[top]], samples[q], samples[r], samples[s]


@kernel
def moments(samples: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and 1 / their deviation (0 if constant)."""
    count, features = len(rows), samples.shape[1]
    # Sums of differences from one sample: an offset costs no precision, and a constant gives exactly 0.
    first, mean, scale = samples[rows[0]].astype(np.float64), np.zeros(features), np.zeros(features)
    for top in range(0, count, 4):
        p, q, r, s = _four(samples, rows, top)
        for j in range(features):
            a, b, c, d = p[j] - first[j], q[j] - first[j], r[j] - first[j], s[j] - first[j]
            mean[j] += a + b + c + d
            scale[j] += a * a + b * b + c * c + d * d
    for j in range(features):
        variance = scale[j] / count - (mean[j] / count) ** 2
        mean[j] = first[j] + mean[j] / count
        scale[j] = 1 / np.sqrt(variance) if variance > (1e-15 * mean[j]) ** 2 else 0.0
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
