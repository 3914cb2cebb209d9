"""What a Gram matrix's Cholesky factor tells of its eigenvalues, in a fraction of the time they take."""

import numpy as np

from megdask.numerics.cholesky import dot, solve, subtract, upper_factor
from megdask.numerics.jit import kernel, part

_TURNS, _MARGIN = 10, 1.1  # of the power method, and for what it then still lacks


def extreme_eigenvalues(gram: np.ndarray) -> tuple[float, float]:
    """About the least and the greatest for the centred samples; (0, 0) if these depend on one another."""
    try:
        return _extremes(gram)
    except np.linalg.LinAlgError:
        return 0.0, 0.0


@kernel
def _extremes(gram: np.ndarray) -> tuple[float, float]:
    system = regular(gram)
    factor = upper_factor(system)
    low, high = np.cos(np.arange(len(gram)) ** 2), np.cos(np.arange(len(gram)) ** 2)  # like no eigenvector
    for _ in range(_TURNS):
        low, high = (
            solve(factor, low / np.sqrt(dot(low, low))),
            np.dot(system, high / np.sqrt(dot(high, high))),
        )
    return 1 / np.sqrt(dot(low, low)) / _MARGIN, np.sqrt(dot(high, high)) * _MARGIN


@part
def regular(gram: np.ndarray) -> np.ndarray:
    """The centred Gram matrix, in which the constant direction gets the mean of the other eigenvalues."""
    system, samples = centred(gram), len(gram)
    level = np.trace(system) / (samples * max(samples - 1, 1))
    for i in range(samples):
        for j in range(samples):
            system[i, j] += level
    return system


@kernel
def centred(gram: np.ndarray) -> np.ndarray:
    """The Gram matrix of the samples less their mean."""
    means, result = row_means(gram), np.empty(gram.shape)
    whole = means.mean()
    for i in range(len(gram)):
        for j in range(len(gram)):
            result[i, j] = gram[i, j] - means[j] - (means[i] - whole)
    return result


@part
def row_means(matrix: np.ndarray) -> np.ndarray:
    means = np.zeros(len(matrix))
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            means[i] += matrix[i, j]
        means[i] /= matrix.shape[1]
    return means


@kernel
def inverse(system: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix: W'W, where W inverts its lower factor."""
    upper, rows = upper_factor(system), np.eye(len(system))
    for i in range(len(rows)):
        row = rows[i, : min((i | 15) + 1, len(rows))]  # through some zeros, so that loops vectorise
        for k in range(i):
            subtract(row[: (k | 15) + 1], upper[k, i], rows[k])
        for j in range(len(row)):
            row[j] /= upper[i, i]
    return np.dot(rows.T, rows)
