"""Each labelling's class means and shrunk covariance, and the discriminant that follows from them."""

from typing import NamedTuple

import numpy as np

from megdask.numerics.cholesky import solve_system
from megdask.numerics.classes import MANY_CLASSES, class_moments, class_rows
from megdask.numerics.discriminant.shrinkage import estimate_shrinkage
from megdask.numerics.fold import Fold

_DEFINITE = 1e12  # a system's trace, up to which its rounding leaves it positive definite


class Covariance(NamedTuple):
    """Axes run class, labelling, feature; `counts` and `weight` lack the last, and `diagonal` the first."""

    means: np.ndarray
    counts: np.ndarray
    weight: np.ndarray
    diagonal: np.ndarray

    @property
    def targets(self) -> np.ndarray:
        """What the inverse covariance turns into the weights (output, labelling, feature)."""
        return np.diff(self.means, axis=0) if len(self.means) == 2 else self.means

    def decisions(self, fold: Fold, weights: np.ndarray) -> np.ndarray:
        """(row, output, labelling)"""
        if len(self.means) == 2:
            offsets = np.vecdot(weights, self.means.mean(0))
        else:
            offsets = np.vecdot(weights, self.means) / 2 + np.log(np.count_nonzero(self.counts, axis=0))
        apply = fold.apply_single if len(self.means) >= MANY_CLASSES else fold.apply
        decisions = apply(weights.reshape(offsets.size, -1).T).reshape(-1, *offsets.shape)
        decisions -= offsets.astype(decisions.dtype)
        return decisions


def shrunk_covariance(train: np.ndarray, labels: np.ndarray, classes: int, shrinkage: float) -> Covariance:
    """The covariance at a shrinkage, or for NaN at each class's Ledoit-Wolf estimate."""
    rows, starts = class_rows(np.ascontiguousarray(labels), classes)
    counts, (means, variances) = np.diff(starts).T, class_moments(train, rows, starts)
    if np.isnan(shrinkage):
        # Each class is standardised, shrunk and scaled back; a feature that is flat in it keeps a scale of 1.
        amounts, varying = estimate_shrinkage(train, rows, starts, means, variances), variances > 0
        target = np.where(varying, variances, 1) * varying.mean(2, keepdims=True, dtype=train.dtype)
    else:
        amounts, target = np.full(counts.shape, shrinkage), variances.mean(2, keepdims=True)
    present = np.count_nonzero(counts, axis=0)
    weight = (1 - amounts) / (present * np.maximum(counts, 1))
    diagonal = ((amounts / present).astype(train.dtype)[..., None] * target).sum(0)
    return Covariance(means, counts, weight.astype(train.dtype), diagonal)


def solve_directly(fold: Fold, labels: np.ndarray, classes: int, shrinkage: float) -> np.ndarray:
    """One labelling's decisions (row, output), in float64 and by the smaller of the two linear systems."""
    covariance = shrunk_covariance(np.ascontiguousarray(fold.train), labels[:, None], classes, shrinkage)
    root = covariance.means[labels, 0]
    np.subtract(fold.train, root, out=root)
    root *= np.sqrt(covariance.weight[labels])
    targets, diagonal = covariance.targets[:, 0], covariance.diagonal[0]
    if diagonal.max() <= 1e-14 * np.vdot(root, root):
        inverse = np.linalg.pinv(root, 1e-7)
        return covariance.decisions(fold, (targets @ inverse @ inverse.T)[:, None])[..., 0]
    root /= np.sqrt(diagonal)
    targets = targets / np.sqrt(diagonal)
    system = root @ root.T if fold.wide else root.T @ root
    system.flat[:: len(system) + 1] += 1
    solve = solve_system if np.trace(system) < _DEFINITE else np.linalg.solve
    solution = solve(system, root @ targets.T if fold.wide else targets.T).T
    weights = targets - solution @ root if fold.wide else solution
    return covariance.decisions(fold, (weights / np.sqrt(diagonal))[:, None])[..., 0]
