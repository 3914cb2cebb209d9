"""One window's training and test samples, with the products that all labellings share."""

from functools import cached_property

import numpy as np


class Fold:
    """Z-scored float64 samples: `train` is (sample, feature) and `test` is (row, feature)."""

    def __init__(self, train: np.ndarray, test: np.ndarray) -> None:
        self.train, self.test = train, test

    @cached_property
    def gram(self) -> np.ndarray:
        """train @ train.T"""
        return self.train @ self.train.T

    @cached_property
    def cross(self) -> np.ndarray:
        """test @ train.T"""
        return self.test @ self.train.T
