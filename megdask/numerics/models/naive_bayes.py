"""Gaussian naive Bayes with equal priors, on all features or on the best by F.

A class's log likelihood is linear in a row's features and their squares, so all labellings are one product.
Decisions are log posteriors, and for two classes the log odds.
"""

import numpy as np

from megdask.numerics.classes import batches, class_moments, class_rows
from megdask.numerics.fold import Fold
from megdask.numerics.jit import kernel
from megdask.numerics.models.contract import Model, Shape

SMOOTHING = 1e-9  # scikit-learn adds this share of the largest variance to every variance


def decide(fold: Fold, labels: np.ndarray, classes: int, values: np.ndarray) -> np.ndarray:
    """See `contract.Decide`. `values` is the number of features to keep."""
    samples, features = fold.shape
    # Among very few samples, some variances are as small as the rounding of float32.
    train = np.ascontiguousarray(
        fold.train, np.float64 if fold.exact or samples < 6 * classes else np.float32
    )
    spread = np.einsum("ij,ij->j", fold.train, fold.train) / samples - fold.train.mean(0) ** 2
    spread, test = spread.astype(train.dtype), _Rows(fold.test, train.dtype)
    decisions = np.empty(
        (len(values), fold.rows, 1 if classes == 2 else classes, labels.shape[1]), np.float32
    )
    # Few test rows: stay in the cache. Many: large batches make the product efficient.
    room = min(2**22, max(2**17, fold.rows * features))
    for batch in batches(labels.shape[1], classes * max(features, fold.rows // 4), room):
        rows, starts = class_rows(np.ascontiguousarray(labels[:, batch]), classes)
        counts, (means, variances) = np.diff(starts).T, class_moments(train, rows, starts)
        f_ratios = None if np.isnan(values[:, batch]).all() else _f_ratios(means, variances, counts)
        for step, wanted in enumerate(values[:, batch]):
            kept = np.ones(means.shape[1:], bool) if f_ratios is None else _best(f_ratios, wanted)
            decisions[step, :, :, batch] = _log_posteriors(test, means, variances, counts, kept, spread)
    return decisions


class _Rows:
    """The test rows beside their squares, held whole only where that is small."""

    def __init__(self, test: np.ndarray, dtype: np.dtype) -> None:
        self.test, self.dtype, self.parts = test, dtype, list(batches(*test.shape, 2**22))
        self.whole = self._expand(test) if len(self.parts) == 1 else None

    def _expand(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows * rows, rows], axis=1, dtype=self.dtype)

    def times(self, weights: np.ndarray) -> np.ndarray:
        if self.whole is not None:
            return self.whole @ weights
        return np.concatenate([self._expand(self.test[part]) @ weights for part in self.parts])


def _log_posteriors(
    test: _Rows,
    means: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
    kept: np.ndarray,
    spread: np.ndarray,
) -> np.ndarray:
    weights, offsets, ratios = _coefficients(means, variances, kept, spread)
    offsets += np.log(ratios, out=ratios).sum(axis=2) / 2
    if len(means) == 2:
        return (test.times((weights[1] - weights[0]).T) + (offsets[1] - offsets[0]))[:, None]
    offsets[counts == 0] = -1e30
    joint = test.times(weights.reshape(offsets.size, -1).T).reshape(-1, *offsets.shape)
    joint += offsets
    joint -= joint.max(axis=1, keepdims=True)
    # log1p keeps the order of posteriors that are close to 1.
    losers = joint < 0
    others = (np.exp(np.maximum(joint, -80)) * losers).sum(axis=1) + (len(means) - 1 - losers.sum(axis=1))
    return joint - np.log1p(others, dtype=joint.dtype)[:, None]


@kernel
def _coefficients(
    means: np.ndarray, variances: np.ndarray, kept: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights of the squares and features, constants, and ratios of precisions.

    Each feature counts relative to its widest class. What all classes share, such as the enormous precision
    of a flat feature, then drops out before it can swamp the rest.
    """
    classes, labellings, features = means.shape
    real = means.dtype.type
    weights = np.empty((classes, labellings, 2 * features), means.dtype)
    offsets, ratios = np.empty((classes, labellings), means.dtype), np.empty_like(means)
    widest, centre, base = np.empty_like(spread), np.empty_like(spread), np.empty_like(spread)
    for each in range(labellings):
        keep, floor = kept[each], real(_floor(spread, kept[each]))
        for code in range(classes):
            mean, variance = means[code, each], variances[code, each]
            for j in range(features):
                wider, old, older = (code == 0) | (variance[j] > widest[j]), widest[j], centre[j]
                new, newer = variance[j], mean[j]
                widest[j], centre[j] = new if wider else old, newer if wider else older
        for j in range(features):
            base[j] = real(keep[j]) / (widest[j] + floor)
        for code in range(classes):
            mean, variance, ratio = means[code, each], variances[code, each], ratios[code, each]
            square, linear, constant = weights[code, each], weights[code, each, features:], real(0)
            for j in range(features):
                inverse = real(keep[j]) / (variance[j] + floor)
                ratio[j] = real(1) + (widest[j] - variance[j]) * inverse
                square[j] = real(-0.5) * (ratio[j] - real(1)) * base[j]
            for j in range(features):
                apart = (mean[j] - centre[j]) * base[j]
                linear[j] = apart - real(2) * square[j] * mean[j]
                constant += square[j] * mean[j] * mean[j] - real(0.5) * apart * (mean[j] + centre[j])
            offsets[code, each] = constant
    return weights, offsets, ratios


@kernel
def _floor(spread: np.ndarray, keep: np.ndarray) -> float:
    largest = 1e-9  # where every feature is flat, any floor will do
    for j in range(len(spread)):
        if keep[j] and spread[j] > largest:
            largest = spread[j]
    return SMOOTHING * largest


def _f_ratios(means: np.ndarray, variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(labelling, feature): F, but for a factor. A flat feature comes last."""
    shares = (counts / counts.sum(0)).astype(means.dtype)
    deviations = means - np.einsum("kl,klj->lj", shares, means)
    between = np.einsum("kl,klj->lj", shares, np.square(deviations, out=deviations))
    return between / (np.einsum("kl,klj->lj", shares, variances) + 1e-20)


def _best(f_ratios: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(labelling, feature): which to keep. As in `SelectKBest`, ties go to the later feature."""
    wanted = np.fmin(wanted, f_ratios.shape[1]).astype(int)
    lowest = np.sort(f_ratios)[np.arange(len(wanted)), -wanted, None]
    kept = f_ratios >= lowest
    for each in np.flatnonzero(np.count_nonzero(kept, axis=1) > wanted):
        tied = np.flatnonzero(f_ratios[each] == lowest[each])
        kept[each, tied[: kept[each].sum() - wanted[each]]] = False
    return kept


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    step = shape.outputs * (5e-11 * shape.rows * (shape.features + 100) + 3e-9 * shape.features)
    once = 2e-4 + 3e-9 * (shape.samples + shape.rows) * shape.features
    return once + shape.labellings * (1e-10 * shape.samples * shape.features + shape.steps * step)


MODEL = Model(decide, seconds, linear=False)
