"""One window's training and test samples, with the products that all labellings share."""

from typing import NamedTuple

import numpy as np

from megdask.numerics import scaling
from megdask.numerics.jit import kernel
from megdask.numerics.lazy import lazy
from megdask.numerics.spectrum import centred, extreme_eigenvalues

_RANK = 1e-13  # eigenvalues below this share of the largest are rounding
_FEW_COLUMNS, _MANY_COLUMNS = 2, 200
_REGULAR, _DEPENDENT = 0.02, 1e-6  # of the mean eigenvalue


class Basis(NamedTuple):
    """The samples in orthogonal coordinates, intercept included. L2 penalties are the same there."""

    train: np.ndarray
    test: np.ndarray
    squares: np.ndarray
    penalised: np.ndarray


class Fold:
    """Z-scored float64 samples: `train` is (sample, feature) and `test` is (row, feature).

    `exact` tells that there are no permutations to share a factorisation, and asks for float64 solutions.
    """

    def __init__(self, train: np.ndarray, test: np.ndarray, exact: bool = False) -> None:
        self.train, self.test, self.exact = train, test, exact
        self.shape, self.rows = train.shape, len(test)

    @property
    def wide(self) -> bool:
        """Whether the Gram matrix is the smaller way to see the data."""
        return self.shape[0] <= self.shape[1]

    @lazy
    def gram(self) -> np.ndarray:
        """train @ train.T"""
        return self.train @ self.train.T

    @lazy
    def cross(self) -> np.ndarray:
        """test @ train.T"""
        return self.apply(self.train.T)

    @lazy
    def single_cross(self) -> np.ndarray:
        """`cross`, with float32's errors where that is quicker. Only a well-conditioned fit can bear them."""
        return self.cross

    def quick_cross(self) -> np.ndarray:
        """`single_cross` where no fit to this fold could magnify its errors much, and else `cross`."""
        if self.rows <= len(self.gram) or self.eigenvalues[0] < _REGULAR * self.gram.diagonal().mean():
            return self.cross
        # Z-scored samples sum to 0. A penalised intercept would magnify what rounding leaves of that sum.
        return self.single_cross - self.single_cross.mean(1, keepdims=True)

    @lazy
    def trace(self) -> float:
        """The sum of squares of `train`."""
        return float(np.vdot(self.train, self.train))

    @property
    def has_gram(self) -> bool:
        """Whether `gram` costs next to nothing."""
        return "gram" in vars(self)

    @lazy
    def eigenvalues(self) -> tuple[float, float]:
        """About the least and the greatest of the centred `gram`, apart from the 0 that centring leaves."""
        return extreme_eigenvalues(np.ascontiguousarray(self.gram))

    @property
    def has_dependent_samples(self) -> bool:
        return self.eigenvalues[0] < _DEPENDENT * self.gram.diagonal().mean()

    def inner(self, train: np.ndarray, test: np.ndarray) -> "Fold":
        """A split of the training samples, on the same scaling."""
        return InnerFold(self, train, test)

    def single(self, ones: bool = False) -> np.ndarray:
        """`train` in float32, and if asked `with_ones`."""
        return np.ascontiguousarray(with_ones(self.train) if ones else self.train, np.float32)

    def single_test(self, ones: bool = False) -> np.ndarray:
        """The same of `test`."""
        return np.ascontiguousarray(with_ones(self.test) if ones else self.test, np.float32)

    def weights(self, duals: np.ndarray) -> np.ndarray:
        """train.T @ duals, for a few columns."""
        return self.train.T @ duals

    def fitted(self, weights: np.ndarray) -> np.ndarray:
        """train @ weights, for a few columns."""
        return self.train @ weights

    def apply(self, weights: np.ndarray) -> np.ndarray:
        """test @ weights"""
        return self.test @ weights

    def apply_single(self, weights: np.ndarray) -> np.ndarray:
        """`apply` in float32, which is twice as quick for many columns."""
        if weights.shape[1] < _MANY_COLUMNS:
            return self.apply(weights).astype(np.float32)
        return self.single_test() @ weights.astype(np.float32)

    def combine(self, duals: np.ndarray) -> np.ndarray:
        """cross @ duals, in the cheaper order."""
        (samples, features), columns = self.shape, duals.shape[1]
        if columns * features * (samples + self.rows) < self.rows * samples * (features + columns):
            return self.apply(self.train.T @ duals)
        return self.cross @ duals

    def basis(self, free_intercept: bool) -> Basis:
        """Principal axes of the training samples. A penalised intercept is a feature of ones."""
        train, test, squares = (self._sample_axes if self.wide else self._feature_axes)(free_intercept)
        if not free_intercept:
            return Basis(train, test, squares, np.ones_like(squares))
        penalised = np.append(np.ones_like(squares), 0)
        return Basis(with_ones(train), with_ones(test), np.append(squares, len(train)), penalised)

    def _sample_axes(self, centre: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        means = self.gram.mean(0)
        squares, axes = _eigen(centred(self.gram) if centre else self.gram + 1, self.trace / len(means))
        duals = (axes - axes.mean(0) if centre else axes) / np.sqrt(squares)
        return duals * squares, self.combine(duals) + (-means @ duals if centre else duals.sum(0)), squares

    def _feature_axes(self, centre: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        means = self.train.mean(0)
        train = self.train - means if centre else with_ones(self.train)
        squares, axes = _eigen(train.T @ train, 1.0)
        return train @ axes, self.apply(axes[: len(means)]) + (-means @ axes if centre else axes[-1]), squares


def with_ones(matrix: np.ndarray) -> np.ndarray:
    """The matrix with a last column for the intercept."""
    return np.concatenate([matrix, np.ones((len(matrix), 1))], axis=1)


def _eigen(matrix: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _RANK * max(values[-1], scale)
    return values[kept], vectors[:, kept]


class TestRows:
    """Raw (row, feature) test samples, in the forms that all training windows share."""

    __test__ = False

    def __init__(self, raw: np.ndarray) -> None:
        self.raw = raw

    @lazy
    def double(self) -> np.ndarray:
        return self.raw.astype(np.float64)

    @lazy
    def differences(self) -> np.ndarray:
        """From the first row, so that an offset costs float32 no precision."""
        return self.raw - self.raw[0]


class ScaledFold(Fold):
    """A fold of raw samples. The test rows may be all windows', so the scaling moves to the weights."""

    def __init__(self, samples: np.ndarray, train: np.ndarray, test: TestRows, exact: bool) -> None:
        self.mean, self.scale = scaling.moments(samples, train)
        self._raw = samples, train, self.mean, self.scale
        self._test, self.exact = test, exact
        self.shape, self.rows = (len(train), samples.shape[1]), len(test.raw)
        self.trace = float(len(train) * np.count_nonzero(self.scale))

    @lazy
    def train(self) -> np.ndarray:  # type: ignore[override]
        # NumPy asks for huge pages, and numba does not.
        return scaling.fill_scores(*self._raw, np.empty(self.shape))

    def single(self, ones: bool = False) -> np.ndarray:
        return scaling.fill_scores(*self._raw, np.empty((self.shape[0], self.shape[1] + ones), np.float32))

    def single_test(self, ones: bool = False) -> np.ndarray:
        scores = np.empty((self.rows, self.shape[1] + ones), np.float32)
        return scaling.fill_scores(self._test.raw, np.arange(self.rows), self.mean, self.scale, scores)

    def weights(self, duals: np.ndarray) -> np.ndarray:
        return scaling.weighted_sums(*self._raw, duals)

    def fitted(self, weights: np.ndarray) -> np.ndarray:
        return scaling.products(*self._raw, weights)

    @lazy
    def test(self) -> np.ndarray:  # type: ignore[override]
        return (self._test.double - self.mean) * self.scale

    def apply(self, weights: np.ndarray) -> np.ndarray:
        if weights.shape[1] <= _FEW_COLUMNS:
            return scaling.products(self._test.raw, np.arange(self.rows), self.mean, self.scale, weights)
        if self.rows <= weights.shape[1]:
            return self.test @ weights
        scaled = weights * self.scale[:, None]
        return self._test.double @ scaled - self.mean @ scaled

    @lazy
    def single_cross(self) -> np.ndarray:
        if self.rows <= self.shape[0]:
            return self.cross
        first = (self._test.raw[0] - self.mean) * self.scale
        return (_scaled_single(self.train, self.scale) @ self._test.differences.T).T + self.train @ first


class _Derived(Fold):
    """A fold whose products come from another's, and so cost less than its samples."""

    @lazy
    def trace(self) -> float:
        return float(np.trace(self.gram)) if self.wide else super().trace

    @property
    def has_gram(self) -> bool:
        return True

    def combine(self, duals: np.ndarray) -> np.ndarray:
        return self.cross @ duals


class GramFold(_Derived):
    """A wide fold known by its products alone, which is all that some models need."""

    def __init__(self, gram: np.ndarray, cross: np.ndarray, features: int, exact: bool) -> None:
        self.gram, self.cross, self.exact = gram, cross, exact
        self.shape, self.rows = (len(gram), features), len(cross)


class InnerFold(_Derived):
    """A split of another fold's training samples, on that fold's scaling."""

    def __init__(self, outer: Fold, train: np.ndarray, test: np.ndarray) -> None:
        self._outer, self._train, self._test, self.exact = outer, train, test, outer.exact
        self.shape, self.rows = (len(train), outer.shape[1]), len(test)

    @lazy
    def train(self) -> np.ndarray:  # type: ignore[override]
        return self._outer.train[self._train]

    @lazy
    def test(self) -> np.ndarray:  # type: ignore[override]
        return self._outer.train[self._test]

    @lazy
    def gram(self) -> np.ndarray:
        return self._outer.gram.take(self._train, 0).take(self._train, 1)

    @lazy
    def cross(self) -> np.ndarray:
        return self._outer.gram.take(self._test, 0).take(self._train, 1)


class FoldWithout(_Derived):
    """Another fold without some features. Products are sums over features, so theirs are subtracted."""

    def __init__(self, whole: Fold, features: slice) -> None:
        self._whole, self._features, self.exact = whole, features, whole.exact
        self._part = Fold(whole.train[:, features], whole.test[:, features])
        self.shape, self.rows = (whole.shape[0], whole.shape[1] - self._part.shape[1]), whole.rows

    @lazy
    def train(self) -> np.ndarray:  # type: ignore[override]
        return np.delete(self._whole.train, self._features, axis=1)

    @lazy
    def test(self) -> np.ndarray:  # type: ignore[override]
        return np.delete(self._whole.test, self._features, axis=1)

    @lazy
    def gram(self) -> np.ndarray:
        return self._whole.gram - self._part.gram

    @lazy
    def cross(self) -> np.ndarray:
        return self._whole.cross - self._part.cross


@kernel
def _scaled_single(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scaled = np.empty(values.shape, np.float32)
    for i in range(len(values)):
        for j in range(len(scale)):
            scaled[i, j] = values[i, j] * scale[j]
    return scaled
