"""Ledoit and Wolf's shrinkage of each class's correlation matrix, for many labellings."""

import numpy as np

from megdask.numerics.jit import kernel


def estimate_shrinkage(
    train: np.ndarray, rows: np.ndarray, starts: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """(class, labelling), from the results of `class_rows` and `class_moments`."""
    fourth, frobenius = _norms(train, rows, starts, means, variances)
    counts, trace = np.maximum(np.diff(starts).T, 1.0), np.count_nonzero(variances > 0, axis=2)
    noise = (fourth / counts - frobenius / counts**2) / counts
    distance = frobenius / counts**2 - trace**2 / train.shape[1]
    return np.clip(noise / np.where(distance > 0, distance, np.inf), 0, 1)


def _norms(
    train: np.ndarray, rows: np.ndarray, starts: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each class's standardised samples Z: the sum of |z|^4, and the sum of the squares of Z'Z."""
    counts, deviations = np.diff(starts).T, np.sqrt(variances)
    scales = 1 / np.where(deviations > 0, deviations, np.inf)
    fourth, frobenius, scratch = np.zeros(counts.shape), np.zeros(counts.shape), np.empty_like(train)
    # On tall data the largest class's product is what the others leave of the total, unless that cancels.
    subtract = (counts > train.shape[1]).all(0) & ((variances > 1e-2) | (variances == 0)).all(axis=(0, 2))
    total = train.T @ train if subtract.any() else np.empty(0)
    for each, order in enumerate(np.argsort(counts.T).tolist()):
        rest = total.copy()
        for code in order:
            members, at = rows[each, starts[each, code] : starts[each, code + 1]], (code, each)
            if len(members) <= 2:
                continue  # Two standardised samples are each other's opposite, and their shrinkage is 0.
            z = scratch[: len(members)]
            fourth[at] = _standardise(train, members, means[at], scales[at], z)
            if subtract[each] and code == order[-1]:
                gram = _correlations(rest, len(z), means[at], scales[at])
            else:
                gram = z @ z.T if len(z) <= z.shape[1] else z.T @ z
                if subtract[each]:
                    _take_out(rest, gram, len(z), means[at], deviations[at])
            frobenius[at] = np.vdot(gram, gram)
    return fourth, frobenius


@kernel
def _standardise(
    x: np.ndarray, members: np.ndarray, mean: np.ndarray, scale: np.ndarray, z: np.ndarray
) -> float:
    """Fill `z`, and return the sum of its rows' lengths to the fourth power."""
    fourth = 0.0
    for i in range(len(members)):
        row, length = members[i], x.dtype.type(0)
        for j in range(len(mean)):
            z[i, j] = value = (x[row, j] - mean[j]) * scale[j]
            length += value * value
        fourth += length * length
    return fourth


@kernel
def _take_out(
    rest: np.ndarray, gram: np.ndarray, count: int, mean: np.ndarray, deviation: np.ndarray
) -> None:
    """Subtract a class's X'X, given its Z'Z."""
    for i in range(len(mean)):
        spread, total = deviation[i], np.float32(count) * mean[i]
        for j in range(len(mean)):
            rest[i, j] -= gram[i, j] * spread * deviation[j] + total * mean[j]


@kernel
def _correlations(rest: np.ndarray, count: int, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Turn a class's X'X into its Z'Z."""
    for i in range(len(mean)):
        factor, total = scale[i], np.float32(count) * mean[i]
        for j in range(len(mean)):
            rest[i, j] = (rest[i, j] - total * mean[j]) * factor * scale[j]
    return rest
