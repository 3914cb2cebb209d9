"""Trials' covariance matrices, and their tangent space (Barachant et al. 2012).

A symmetric matrix is kept packed: its upper triangle, with the entries off the diagonal times sqrt(2). Dot
products of packed matrices are then those of the whole ones.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from megdask.numerics.slices import batches

_RANK = 1e-10  # variances below this share of the largest are what float32 leaves of a removed component
_BATCH_VALUES = 2**19
# Of the mean logarithm, which is zero at the Riemannian mean. Subtracting it leaves a tenth of that as error.
_TOLERANCE = 1.5e-3
_MOST_STEPS = 100


@cache
def _triangle(channels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The packed entries' places in a flat matrix, their weights, and each matrix entry's packed place."""
    rows, columns = np.triu_indices(channels)
    places = np.empty((channels, channels), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * channels + columns, np.where(rows == columns, 1, np.sqrt(2)), places


def packed_size(channels: int) -> int:
    return channels * (channels + 1) // 2


def eigen_seconds(entries: int) -> float:
    """A rough estimate of one core's time for a function of one packed matrix."""
    return 5e-6 + 1e-7 * entries + 4e-10 * entries**1.5


def pack(matrices: np.ndarray) -> np.ndarray:
    """(..., channel, channel) -> (..., entry)"""
    entries, weights, _ = _triangle(matrices.shape[-1])
    return matrices.reshape(*matrices.shape[:-2], -1).take(entries, -1) * weights


def unpack(packed: np.ndarray) -> np.ndarray:
    """(..., entry) -> (..., channel, channel)"""
    _, weights, places = _triangle(math.isqrt(2 * packed.shape[-1]))
    return (packed / weights).take(places, -1)


def matrix_batches(count: int, channels: int, samples: int = 0) -> list[slice]:
    """Of matrices, or of the samples that they are made of, few enough to stay in the cache."""
    return batches(count, channels * max(channels, samples), _BATCH_VALUES)


def trial_covariances(courses: np.ndarray, centre: bool) -> np.ndarray:
    """(trial, sample, channel) -> float64 (trial, entry)"""
    values = courses.astype(np.float64)
    if centre:
        values -= values.mean(1, keepdims=True)
    return pack(values.mT @ values) / values.shape[1]


def signal_space(covariance: np.ndarray, types: np.ndarray) -> np.ndarray:
    """The (channel, axis) matrix that puts the channel types on one scale, and keeps to the data's rank.

    At full rank the axes are the channels; otherwise they are the principal ones.
    """
    _, types = np.unique(types, return_inverse=True)
    deviations = np.sqrt(np.bincount(types, covariance.diagonal()) / np.bincount(types))[types]
    gains = 1 / np.where(deviations > 0, deviations, 1)
    variances, axes = np.linalg.eigh(covariance * np.outer(gains, gains))
    kept = variances >= _RANK * variances[-1]
    return np.diag(gains) if kept.all() else gains[:, None] * axes[:, kept]


def matrix_function(matrices: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A function of symmetric matrices' eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


def shrunk(matrices: np.ndarray, samples: int) -> np.ndarray:
    """Oracle approximating shrinkage (Chen et al. 2010) of (trial, channel, channel) covariances."""
    channels = matrices.shape[-1]
    variance = np.trace(matrices, axis1=1, axis2=2) / channels
    square = np.einsum("ijk,ijk->i", matrices, matrices) / channels**2
    error, distance = square + variance**2, (samples + 1) * (square - variance**2 / channels)
    shrinkage = np.divide(error, distance, out=np.ones_like(error), where=distance > error)
    # The channels have a variance of about 1 here. The floor gives a flat trial a logarithm.
    target = np.maximum(shrinkage * variance, _RANK)
    return (1 - shrinkage)[:, None, None] * matrices + target[:, None, None] * np.eye(channels)


class TangentSpace:
    """The tangent space at the Riemannian mean of some packed covariances, whose `vectors` it holds.

    Each covariance is of this many `samples`, and is shrunk within the signal space of all of them.
    """

    def __init__(self, packed: np.ndarray, types: np.ndarray, samples: int) -> None:
        self._space, self._samples = signal_space(unpack(packed.mean(0)), types), samples
        mean = self._first_guess(packed)
        self.vectors = np.empty((len(packed), packed_size(len(mean))))
        self._find_mean(packed, mean)

    def transform(self, packed: np.ndarray) -> np.ndarray:
        """(trial, entry) covariances -> (trial, entry) tangent vectors"""
        return self._logarithms(packed, np.empty((len(packed), self.vectors.shape[1]))) - self._origin

    def _logarithms(self, packed: np.ndarray, out: np.ndarray) -> np.ndarray:
        for batch, matrices in self._shrunk(packed):
            out[batch] = pack(matrix_function(self._whitener @ matrices @ self._whitener, np.log))
        return out

    def _shrunk(self, packed: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        channels, rank = self._space.shape
        gains = np.outer(self._space.diagonal(), self._space.diagonal())
        for batch in matrix_batches(len(packed), channels):
            matrices = unpack(packed[batch])
            matrices = matrices * gains if rank == channels else self._space.T @ matrices @ self._space
            yield batch, shrunk(matrices, self._samples)

    def _first_guess(self, packed: np.ndarray) -> np.ndarray:
        """Midway between the arithmetic and the harmonic mean, of matrices brought to one trace."""
        total = inverse_total = np.zeros((self._space.shape[1],) * 2)
        for _, matrices in self._shrunk(packed):
            matrices /= np.trace(matrices, axis1=1, axis2=2)[:, None, None]
            total, inverse_total = total + matrices.sum(0), inverse_total + np.linalg.inv(matrices).sum(0)
        root = matrix_function(total, np.sqrt)
        return root @ matrix_function(root @ inverse_total @ root, lambda values: values**-0.5) @ root

    def _find_mean(self, packed: np.ndarray, mean: np.ndarray) -> None:
        """Gradient descent. Each step costs an eigendecomposition per trial, so its length is chosen well.

        A change of scale is flat, and takes a whole step. The rest is divided by the curvature, which
        is estimated from the trials' spread at first, and then from the last step.
        """
        identity, last = np.eye(len(mean)), None
        for _ in range(_MOST_STEPS):
            self._whitener = matrix_function(mean, lambda values: values**-0.5)
            self._origin = self._logarithms(packed, self.vectors).mean(0)
            gradient = unpack(self._origin)
            scale = np.trace(gradient) / len(mean) * identity
            shape = gradient - scale
            if np.linalg.norm(shape, 2) < _TOLERANCE:
                self.vectors -= self._origin
                return
            curvature = self._typical_curvature() if last is None else _secant_curvature(*last, shape)
            last = shape, shape / curvature
            root = mean @ self._whitener
            mean = root @ matrix_function(scale + shape / curvature, np.exp) @ root
        raise ArithmeticError(f"The Riemannian mean was not found in {_MOST_STEPS} steps.")

    def _typical_curvature(self) -> float:
        """Between two eigenvalues whose logarithms differ by 2x, it is x / tanh(x)."""
        channels = len(self._whitener)
        means = self.vectors @ pack(np.eye(channels)) / channels
        variance = np.mean(np.vecdot(self.vectors, self.vectors) / channels - means**2)
        half_difference = np.sqrt(max(variance / 2, 1e-12))
        return float(half_difference / np.tanh(half_difference))


def _secant_curvature(last_gradient: np.ndarray, last_step: np.ndarray, gradient: np.ndarray) -> float:
    """Barzilai and Borwein's shorter step. No direction has a curvature under 1."""
    change = last_gradient - gradient
    along = np.vdot(last_step, change)
    return max(float(np.vdot(change, change) / along), 1.0) if along > 0 else 2.0
