"""Ledoit-Wolf shrinkage, whose diagonal differs by labelling: conjugate gradients across labellings.

The preconditioner is the covariance of all samples plus a constant diagonal, which the fold's principal axes
invert for every labelling.
"""

import numpy as np

from megdask.numerics.classes import per_sample
from megdask.numerics.discriminant.covariance import shrunk_covariance
from megdask.numerics.fold import Fold
from megdask.numerics.gradients import conjugate_gradients, product

TOLERANCE = 3e-5


class LedoitWolf:
    """What a fold's labellings share."""

    def __init__(self, fold: Fold, classes: int) -> None:
        self.fold, self.classes = fold, classes
        scores, _, squares, _ = (part[..., :-1] for part in Fold(fold.train, fold.train[:0]).basis(True))
        self.train = fold.single()
        self.axes = (fold.train.T @ scores / squares).astype(np.float32)
        self.squares = squares.astype(np.float32)

    def decide(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decisions (row, output, labelling), and which labellings' can be trusted."""
        covariance = shrunk_covariance(self.train, labels, self.classes, np.nan)
        means, diagonal = covariance.means.transpose(1, 0, 2), covariance.diagonal
        weight = per_sample(covariance.weight, labels)
        totals = (covariance.weight * covariance.counts).T.astype(np.float32)[:, None]
        level, spread = diagonal.mean(1, keepdims=True), weight.mean(1, keepdims=True) * self.squares
        damping = spread / (spread + level)

        def multiply(v: np.ndarray) -> np.ndarray:
            between = (v.transpose(1, 0, 2) @ means.mT * totals) @ means
            total = product(product(v, self.train.T) * weight, self.train)
            return total - between.transpose(1, 0, 2) + diagonal * v

        def precondition(v: np.ndarray) -> np.ndarray:
            return (v - product(product(v, self.axes) * damping, self.axes.T)) / level

        targets = covariance.targets
        weights = conjugate_gradients(multiply, precondition, targets, TOLERANCE)[0]
        # With little shrinkage, rounding lets the iteration drift from the truth: take a fresh residual.
        residual = targets - multiply(weights)
        sound = np.vecdot(residual, precondition(residual)) <= 9 * TOLERANCE**2 * np.vecdot(targets, weights)
        return covariance.decisions(self.fold, weights), sound.all(0)
