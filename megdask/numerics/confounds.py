"""Least squares of features on confounds, fitted on training samples alone (Snoek et al. 2019)."""

import numpy as np

_COLLINEAR = 1e-10


class ConfoundFit:
    """What all features share about the training samples' (sample, confound) values."""

    def __init__(self, confounds: np.ndarray) -> None:
        self._first = confounds[0]
        self._mean = (confounds - self._first).mean(0)
        self._inverse = np.linalg.pinv(self._centred(confounds), rtol=_COLLINEAR)

    def slopes(self, train: np.ndarray) -> np.ndarray:
        """(..., sample, feature) -> (..., confound, feature). Those of a constant feature are exactly 0."""
        return self._inverse @ np.subtract(train, train[..., :1, :], dtype=np.float64)

    def remove(self, slopes: np.ndarray, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        """(..., sample, feature) values less what their confounds predict. The training mean stays."""
        return values - self._centred(confounds) @ slopes

    def _centred(self, confounds: np.ndarray) -> np.ndarray:
        """A confound that is constant in training is exactly 0 there."""
        return confounds - self._first - self._mean
