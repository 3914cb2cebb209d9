"""A fixed shrinkage s: one eigendecomposition per fold, and a low-rank update per labelling.

In whitened principal axes U, the covariance is A - (1 - s) D D'. The columns of D are scaled class means,
and A = (1 - s) U' W U + ridge / squares, where W weighs a sample by 1 / (K * its class's size). With equal
classes A is diagonal; otherwise that diagonal preconditions it. By Woodbury's identity,

    inverse(covariance) D = X inverse(J),  where  A X = D  and  J = I - (1 - s) D' X.
"""

import numpy as np

from megdask.numerics.classes import per_sample
from megdask.numerics.fold import Basis
from megdask.numerics.gradients import conjugate_gradients, product
from megdask.numerics.jit import kernel
from megdask.numerics.models.contract import one_vs_rest

_LEAST = 1e-6  # the least J to trust: it is a difference, and small where classes separate well
_TOLERANCE = 1e-8  # of X


class FixedShrinkage:
    """What a fold's labellings share."""

    def __init__(self, basis: Basis, features: int, classes: int) -> None:
        train, test, self.squares, _ = (part[..., :-1] for part in basis)
        self.features, self.classes = features, classes
        self.axes, self.test = (part / np.sqrt(self.squares) for part in (train, test))
        # Summed over a class, the two further columns give its squared length and its size.
        self.columns = np.column_stack([self.axes, np.vecdot(train, train), np.ones(len(train))])

    def decide(self, labels: np.ndarray, shrinkage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decisions (row, output, labelling), and which labellings' can be trusted."""
        sums, lengths, counts = self._class_sums(labels)
        present = np.count_nonzero(counts, axis=0)
        weight = np.where(counts > 0, 1 / (present * counts), 0)
        scale, gain, middle = _geometry(weight, present)
        means, between = _scaled(sums, scale, self.squares)
        total, keep = (weight * lengths).sum(0), 1 - shrinkage
        trace = total - between
        ridge, even = shrinkage * trace / self.features, keep / len(labels)
        solution, sound = _over_diagonal(means, even, ridge, self.squares), trace > _LEAST * total
        overlap = _overlap(means, solution)
        if (uneven := ((counts > 0) & (counts * present != len(labels))).any(0)).any():
            at = slice(None) if uneven.all() else uneven
            weights = per_sample((weight * keep)[:, at], labels[:, at])
            solution[:, at], overlap[at], converged = self._iterate(
                means[:, at], weights, even[at], ridge[at]
            )
            sound[at] &= converged.all(0)
        if self.classes == 2:
            rest = 1 - keep[:, None] * overlap[:, 0]
            update = (gain[:, None] / rest)[:, None]
            weights = np.multiply(solution, update[:, 0], out=solution)
        else:
            explained, turn = np.linalg.eigh(np.nan_to_num(overlap))
            rest = 1 - keep[:, None] * explained
            update = turn / rest[:, None] @ turn.mT * gain[:, None, None]
            weights = np.einsum("klr,lkj->jlr", solution, update, optimize=True)
        offsets = middle * np.vecdot(overlap, update).T + (np.log(present) if self.classes > 2 else 0)
        decisions = (self.test @ weights.reshape(offsets.size, -1).T).reshape(-1, *offsets.shape)
        decisions -= offsets
        return decisions, sound & (rest.min(1) > _LEAST)

    def _class_sums(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each output's sum of samples, and each class's squared length and size."""
        sums = product(one_vs_rest(labels, self.classes).astype(float).transpose(1, 2, 0), self.columns)
        extras = sums[..., -2:]
        if self.classes == 2:
            extras = np.concatenate([self.columns[:, -2:].sum(0) - extras, extras])
        return sums[..., :-2], extras[..., 0], extras[..., 1]

    def _iterate(
        self, means: np.ndarray, weights: np.ndarray, even: np.ndarray, ridge: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X, D' X and whether they converged, for unequal classes."""
        penalty = ridge[:, None] / self.squares

        def multiply(v: np.ndarray) -> np.ndarray:
            fitted = product(v, self.axes.T)
            fitted *= weights
            return product(fitted, self.axes) + penalty * v

        solution, residual, converged = conjugate_gradients(
            multiply, lambda v: _over_diagonal(v, even, ridge, self.squares), means, _TOLERANCE
        )
        # With the residual, the error of D' X is of second order.
        return solution, _overlap(means, solution) + _overlap(solution, residual), converged


@kernel
def _scaled(sums: np.ndarray, scale: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """D, and each labelling's variance between its classes."""
    means, between = np.empty(sums.shape), np.zeros(sums.shape[1])
    for output, each in np.ndindex(scale.shape):
        variance, factor = 0.0, scale[output, each]
        for axis in range(len(squares)):
            means[output, each, axis] = mean = sums[output, each, axis] * factor
            variance += mean * mean * squares[axis]
        between[each] += variance
    return means, between


@kernel
def _over_diagonal(v: np.ndarray, even: np.ndarray, ridge: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """`v` divided by the A of equal classes, `even + ridge / squares`."""
    quotient = np.empty(v.shape)
    for output, each in np.ndindex(v.shape[:2]):
        slope, level = even[each], ridge[each]
        for axis in range(len(squares)):
            square = squares[axis]
            quotient[output, each, axis] = v[output, each, axis] * square / (slope * square + level)
    return quotient


def _geometry(weight: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With D = scale * class sums, the decision is gain * (x - middle * D)' inverse(covariance) D."""
    if len(weight) > 2:
        return weight * np.sqrt(present), np.sqrt(present), np.sqrt(present) / 2
    # The samples are centred, so both means lie along the second class's sum.
    first, second = weight * present
    scale = np.sqrt((first**2 + second**2) / present)
    return scale[None], (first + second) / scale, (second - first) / (2 * scale)


def _overlap(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.transpose(1, 0, 2) @ right.transpose(1, 2, 0)
