"""Least squares of features on confounds, fitted on training samples alone (Snoek et al. 2019)."""

from collections.abc import Sequence

import numpy as np

_COLLINEAR = 1e-10

Slopes = list[tuple[slice, np.ndarray]]
"""Each subject's columns, and their (..., confound, feature) slopes."""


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


class Removal:
    """Takes each subject's confounds out of its columns of (..., sample, feature) values, in one split.

    `of_train` and `of_test` have each subject's (sample, confound) values on a side, of which the split takes
    the samples `train` and `test`.
    """

    def __init__(
        self,
        of_train: Sequence[np.ndarray],
        of_test: Sequence[np.ndarray],
        train: np.ndarray,
        test: np.ndarray,
    ) -> None:
        self._train = [confounds[train] for confounds in of_train]
        self._test = [confounds[test] for confounds in of_test]
        self._fits = [ConfoundFit(confounds) for confounds in self._train]

    def slopes(self, train: np.ndarray, columns: Sequence[slice]) -> Slopes:
        return [(part, fit.slopes(train[..., part])) for fit, part in zip(self._fits, columns, strict=True)]

    def from_training(self, slopes: Slopes, values: np.ndarray) -> np.ndarray:
        return self._remove(slopes, values, self._train)

    def from_test(self, slopes: Slopes, values: np.ndarray) -> np.ndarray:
        return self._remove(slopes, values, self._test)

    def _remove(self, slopes: Slopes, values: np.ndarray, subjects: Sequence[np.ndarray]) -> np.ndarray:
        left = np.empty(values.shape)
        for fit, (columns, slope), confounds in zip(self._fits, slopes, subjects, strict=True):
            left[..., columns] = fit.remove(slope, values[..., columns], confounds)
        return left
