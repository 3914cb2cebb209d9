"""Linear maps of a z-scored fold: whitening, and principal components."""

from collections.abc import Sequence

import numpy as np

from megdask.numerics.fold import Fold
from megdask.numerics.lazy import lazy

_RANK = 1e-11  # variances below this share of the largest are rounding


class _Projected(Fold):
    """The test rows may be all windows', so the map moves to the weights."""

    def __init__(self, scaled: Fold) -> None:
        self._scaled, self.exact, self.rows = scaled, scaled.exact, scaled.rows
        self.train = self._forward(scaled.train)
        self.shape = self.train.shape

    def _forward(self, samples: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _backward(self, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @lazy
    def test(self) -> np.ndarray:  # type: ignore[override]
        return self._forward(self._scaled.test)

    def apply(self, weights: np.ndarray) -> np.ndarray:
        if self.rows <= weights.shape[1]:
            return self.test @ weights
        return self._scaled.apply(self._backward(weights))


class WhitenedFold(_Projected):
    """Each range of columns holds some samples of some channels, and has a symmetric matrix of those."""

    def __init__(self, scaled: Fold, whiteners: Sequence[tuple[slice, np.ndarray]]) -> None:
        self._whiteners = whiteners
        super().__init__(scaled)

    def _forward(self, samples: np.ndarray) -> np.ndarray:
        whitened = np.empty(samples.shape)
        for columns, whitener in self._whiteners:
            channels = samples[:, columns].reshape(-1, len(whitener))
            whitened[:, columns] = (channels @ whitener).reshape(len(samples), -1)
        return whitened

    def _backward(self, weights: np.ndarray) -> np.ndarray:
        return self._forward(weights.T).T


class ComponentFold(_Projected):
    """The leading principal components: this many, or for a share the fewest that explain more than it."""

    def __init__(self, scaled: Fold, components: float) -> None:
        variances, axes = np.linalg.eigh(scaled.gram if scaled.wide else scaled.train.T @ scaled.train)
        variances, axes = variances[::-1], axes[:, ::-1]
        if components < 1:
            components = np.searchsorted(variances.cumsum(), components * variances.sum(), "right") + 1
        count = min(int(components), np.count_nonzero(variances > _RANK * variances[0]))
        self._axes = axes[:, :count]
        if count == 0:  # only flat features, of which one stays for the model
            self._axes = np.zeros((scaled.shape[1], 1))
        elif scaled.wide:
            self._axes = scaled.train.T @ self._axes / np.sqrt(variances[:count])
        super().__init__(scaled)

    def _forward(self, samples: np.ndarray) -> np.ndarray:
        return samples @ self._axes

    def _backward(self, weights: np.ndarray) -> np.ndarray:
        return self._axes @ weights


def ledoit_wolf(centred: np.ndarray) -> np.ndarray:
    """The shrunk covariance of (sample, channel) values, as scikit-learn's, which takes three products."""
    samples, channels = centred.shape
    covariance = centred.T @ centred / samples
    variance, square = np.trace(covariance) / channels, np.vdot(covariance, covariance)
    error = (np.mean(np.vecdot(centred, centred) ** 2) - square) / samples
    distance = square - channels * variance**2
    shrinkage = min(error / distance, 1) if distance > 0 else 0
    return (1 - shrinkage) * covariance + shrinkage * variance * np.eye(channels)


def inverse_root(covariance: np.ndarray, rank: float = _RANK) -> np.ndarray:
    """The symmetric one, within the rank."""
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > rank * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept]) @ axes[:, kept].T
