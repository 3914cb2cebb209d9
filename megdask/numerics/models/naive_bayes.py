"""Gaussian naive Bayes with equal priors, on all features or on the best by F.

A class's log likelihood is linear in a row's features and their squares, so all labellings are one product.
Decisions are log posteriors, and for two classes the log odds.
"""

import numpy as np

from megdask.numerics.classes import class_moments, class_rows
from megdask.numerics.fold import Fold
from megdask.numerics.jit import kernel
from megdask.numerics.models.contract import Shape, count_outputs
from megdask.numerics.slices import batches

SMOOTHING = 1e-9  # scikit-learn adds this share of the largest variance to every variance


def decide(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray) -> np.ndarray:
    """See `contract.Decide`. A penalty is the number of features to keep."""
    samples, features = fold.shape
    # Among very few samples, some variances are as small as the rounding of float32.
    real = np.float64 if fold.exact or samples < 6 * classes else np.float32
    train, test = np.ascontiguousarray(fold.train, real), _Rows(fold, real)
    spread, outputs = train.var(axis=0), count_outputs(classes)
    decisions = np.empty((len(penalties), fold.rows, outputs, labels.shape[1]), np.float32)
    # Few test rows: stay in the cache. Many: large batches make the product efficient.
    room = min(2**22, max(2**17, fold.rows * features))
    for batch in batches(labels.shape[1], classes * max(features, fold.rows // 4), room):
        rows, starts = class_rows(np.ascontiguousarray(labels[:, batch]), classes)
        counts, (means, variances) = np.diff(starts).T, class_moments(train, rows, starts)
        f_ratios = None if np.isnan(penalties[:, batch]).all() else _f_ratios(means, variances, counts)
        for step, wanted in enumerate(penalties[:, batch]):
            kept = np.ones(means.shape[1:], bool) if f_ratios is None else _best(f_ratios, wanted)
            decisions[step, :, :, batch] = _log_posteriors(test, means, variances, counts, kept, spread)
    return decisions


class _Rows:
    """The test rows and their squares. Those are kept only where they are few and serve many labellings."""

    def __init__(self, fold: Fold, real: type) -> None:
        self.test, self.real = fold.test, real
        self.parts = batches(fold.rows, fold.shape[1], 2**15 if fold.exact else 2**22)
        self.kept = [self._powers(self.parts[0])] if len(self.parts) == 1 else None

    def _powers(self, part: slice) -> tuple[np.ndarray, np.ndarray]:
        rows: np.ndarray = self.test[part].astype(self.real, copy=False)
        return rows * rows, rows

    def times(self, weights: np.ndarray) -> np.ndarray:
        """[squares, rows] @ weights"""
        half, powers = len(weights) // 2, self.kept or map(self._powers, self.parts)
        return np.concatenate([squares @ weights[:half] + rows @ weights[half:] for squares, rows in powers])


def _log_posteriors(
    test: _Rows,
    means: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
    kept: np.ndarray,
    spread: np.ndarray,
) -> np.ndarray:
    floors = SMOOTHING * (kept * spread).max(axis=1, initial=1e-9)  # any will do if all features are flat
    weights, offsets, ratios = _coefficients(means, variances, kept.astype(means.dtype), floors)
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
    means: np.ndarray, variances: np.ndarray, kept: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights of the squares and features, constants, and ratios of precisions.

    Each feature counts relative to its widest class. What all classes share, such as the enormous precision
    of a flat feature, then drops out before it can swamp the rest.
    """
    classes, labellings, features = means.shape
    weights = np.empty((classes, labellings, 2 * features), means.dtype)
    offsets, ratios = np.empty((classes, labellings), means.dtype), np.empty_like(means)
    widest, centre, base = [np.empty(features, means.dtype) for _ in range(3)]
    for each in range(labellings):
        keep, floor = kept[each], floors[each]
        for j in range(features):
            widest[j] = centre[j] = -1
        for code in range(classes):
            _widen(widest, centre, variances[code, each], means[code, each])
        for j in range(features):
            base[j] = keep[j] / (widest[j] + floor)
        for code in range(classes):
            variance, ratio = variances[code, each], ratios[code, each]
            for j in range(features):
                ratio[j] = np.float32(1) + keep[j] * (widest[j] - variance[j]) / (variance[j] + floor)
            offsets[code, each] = _expand(means[code, each], ratio, centre, base, weights[code, each])
    return weights, offsets, ratios


@kernel
def _widen(widest: np.ndarray, centre: np.ndarray, variance: np.ndarray, mean: np.ndarray) -> None:
    for j in range(len(widest)):
        if variance[j] > widest[j]:
            widest[j], centre[j] = variance[j], mean[j]


@kernel
def _expand(
    mean: np.ndarray, ratio: np.ndarray, centre: np.ndarray, base: np.ndarray, out: np.ndarray
) -> float:
    """Multiply out base * ((x - centre)^2 - ratio * (x - mean)^2) / 2, and return its constant."""
    linear, constant, half = out[len(mean) :], mean.dtype.type(0), np.float32(0.5)
    for j in range(len(mean)):
        excess, apart = (ratio[j] - np.float32(1)) * base[j], (mean[j] - centre[j]) * base[j]
        constant -= half * (excess * mean[j] * mean[j] + apart * (mean[j] + centre[j]))
        out[j], linear[j] = -half * excess, apart + excess * mean[j]
    return constant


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
