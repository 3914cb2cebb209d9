"""Common spatial patterns, for many labellings of the same trials. They equal `mne.decoding.CSP`'s."""

import numpy as np

from megdask.numerics.covariances import matrix_batches, pack, signal_space, unpack
from megdask.numerics.jit import kernel

# MNE's limits for the joint diagonalisation, whose result depends on them.
_MOST_SWEEPS, _TOLERANCE = 15, 1e-6
_FLAT = 1e-12  # of the mean power


class SpatialFilters:
    """What all labellings share about some training trials' packed covariances."""

    def __init__(self, packed: np.ndarray, types: np.ndarray) -> None:
        self._packed = packed
        self._mean = mean = unpack(packed.mean(0))
        self._space = signal_space(mean, types)
        variances, axes = np.linalg.eigh(self._space.T @ mean @ self._space)
        self._whitener = self._space @ axes / np.sqrt(np.maximum(variances, _FLAT))

    def fit(self, labels: np.ndarray, components: int) -> np.ndarray:
        """(sample, labelling) labels -> (labelling, component, channel) filters, the best first.

        Each has a mean power of about 1. There are no more of them than the data's rank.
        """
        if labels.max() <= 1:
            return self._of_two_classes(labels == 0, components)
        return np.stack([self._of_many_classes(labelling)[:components] for labelling in labels.T])

    def patterns(self, filters: np.ndarray) -> np.ndarray:
        """What one deviation of each (component, channel) filter's output adds to the channels.

        The sign is arbitrary, so the strongest channel is made positive.
        """
        patterns = filters @ self._mean
        strongest = np.take_along_axis(patterns, np.abs(patterns).argmax(1, keepdims=True), 1)
        return patterns * np.sign(strongest)

    def _of_two_classes(self, first: np.ndarray, components: int) -> np.ndarray:
        """Whitened by all trials, the two classes have the same axes, so one class's give the filters."""
        sums = unpack(first.T.astype(float) @ self._packed / len(first))
        shares, axes = np.linalg.eigh(self._whitener.T @ sums @ self._whitener)
        counts = first.sum(0)[:, None]
        power, other_power = shares * (len(first) - counts), (1 - shares) * counts
        contrast = np.abs(power - other_power) / np.maximum(power + other_power, _FLAT)
        best = np.argsort(-contrast, axis=1, kind="stable")[:, :components]
        return (self._whitener @ np.take_along_axis(axes, best[:, None], 2)).mT

    def _of_many_classes(self, labels: np.ndarray) -> np.ndarray:
        """The joint diagonaliser's rows, by mutual information (Grosse-Wentrup and Buss 2008)."""
        members = labels == np.unique(labels)[:, None]
        means = unpack(members / members.sum(1, keepdims=True) @ self._packed)
        axes = self._space
        if axes.shape[1] < len(axes):  # the sweeps stop early, so they start where MNE's do
            axes = axes @ np.linalg.eigh(axes.T @ means.mean(0) @ axes)[1]
        # A class with fewer samples than channels is singular, and has no joint diagonaliser.
        matrices = axes.T @ means @ axes + _FLAT * np.eye(axes.shape[1])
        filters = _diagonalise_jointly(matrices) @ axes.T
        powers = np.maximum(np.vecdot(filters @ means, filters), _FLAT)
        filters, powers = filters / np.sqrt(powers.mean(0))[:, None], powers / powers.mean(0)
        information = -np.log(powers).mean(0) / 2 - 3 / 16 * (powers**2 - 1).mean(0) ** 2
        return filters[np.argsort(-information, kind="stable")]


def log_power(packed: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Of (trial, entry) covariances through (labelling, component, channel) filters.

    The result is (labelling, trial, component).
    """
    flat = filters.reshape(-1, filters.shape[-1])
    powers = np.empty((len(flat), len(packed)))
    for batch in matrix_batches(len(flat), flat.shape[1]):
        powers[batch] = pack(flat[batch, :, None] * flat[batch, None, :]) @ packed.T
    return np.log(np.maximum(powers, _FLAT)).reshape(*filters.shape[:2], -1).mT


@kernel
def _diagonalise_jointly(matrices: np.ndarray) -> np.ndarray:
    """Pham's (2001) sweeps over pairs of rows. `matrices` is (class, axis, axis), and is overwritten."""
    classes, size = matrices.shape[:2]
    filters = np.eye(size)
    for _ in range(_MOST_SWEEPS):
        decrease = 0.0
        for i in range(1, size):
            for j in range(i):
                into_i, into_j, gain = _pham_step(matrices, i, j)
                decrease += gain
                _mix(filters[i], filters[j], into_i, into_j)
                for k in range(classes):
                    _mix(matrices[k, i], matrices[k, j], into_i, into_j)
                    _mix(matrices[k, :, i], matrices[k, :, j], into_i, into_j)
        if decrease < size * (size - 1) * _TOLERANCE:
            break
    return filters


@kernel
def _pham_step(matrices: np.ndarray, i: int, j: int) -> tuple[float, float, float]:
    """How much of row j to take from row i, and of i from j, and what that gains."""
    classes = len(matrices)
    slope_i = slope_j = ratio_i = ratio_j = 0.0
    for matrix in matrices:
        slope_i += matrix[i, j] / matrix[i, i] / classes
        slope_j += matrix[i, j] / matrix[j, j] / classes
        ratio_i += matrix[i, i] / matrix[j, j] / classes
        ratio_j += matrix[j, j] / matrix[i, i] / classes
    spread, balance = np.sqrt(ratio_i * ratio_j), np.sqrt(ratio_i / ratio_j)
    even = (balance * slope_i + slope_j) / (spread + 1)
    odd = (balance * slope_i - slope_j) / max(spread - 1, 1e-9)
    step_i, step_j = even + odd, (even - odd) / balance
    damping = 1 + np.sqrt(max(1 - step_i * step_j, 0.0))
    return step_i / damping, step_j / damping, classes * (slope_i * step_i + slope_j * step_j) / 2


@kernel
def _mix(first: np.ndarray, second: np.ndarray, into_first: float, into_second: float) -> None:
    for k in range(len(first)):
        first[k], second[k] = first[k] - into_first * second[k], second[k] - into_second * first[k]
