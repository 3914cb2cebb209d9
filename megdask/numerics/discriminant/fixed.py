"""A fixed shrinkage s: one eigendecomposition per fold, and a low-rank update per labelling.

In whitened principal axes U, the covariance is A - (1 - s) D D'. The columns of D are scaled class means, and
A = (1 - s) U' W U + ridge / squares, where W weighs a sample by 1 / (K * its class's size). With equal classes
A is diagonal; otherwise that diagonal preconditions it. By Woodbury's identity,

    inverse(covariance) D = X inverse(J),  where  A X = D  and  J = I - (1 - s) D' X.
"""

import numpy as np

from megdask.numerics.discriminant.gradients import conjugate_gradients, product
from megdask.numerics.fold import Fold
from megdask.numerics.models.contract import one_vs_rest

# J is a difference that is small where classes separate well: the smallest to trust, and the tolerance of X.
_LIMITS = {np.float32: (1e-2, 3e-5), np.float64: (1e-8, 1e-9)}


class FixedShrinkage:
    """What a fold's labellings share."""

    def __init__(self, fold: Fold, classes: int) -> None:
        train, test, squares, _ = (part[..., :-1] for part in fold.basis(free_intercept=True))
        self.classes, self.features, self.squares = classes, fold.shape[1], squares
        # Summed over a class, the two further columns give its squared length and its size.
        self.columns = np.column_stack(
            [train / np.sqrt(squares), np.vecdot(train, train), np.ones(len(train))]
        )
        self.test = test / np.sqrt(squares)
        self.cast: dict[type, list[np.ndarray]] = {}

    def decide(self, labels: np.ndarray, shrinkage: np.ndarray, real: type) -> tuple[np.ndarray, np.ndarray]:
        """Decisions (row, output, labelling) in the given precision, and which labellings' can be trusted."""
        if real not in self.cast:
            self.cast[real] = [part.astype(real) for part in (self.columns, self.test, self.squares)]
        columns, test, squares = self.cast[real]
        (least, tolerance), keep = _LIMITS[real], (1 - shrinkage).astype(real)[:, None]
        members = one_vs_rest(labels, self.classes).astype(real)
        sums = product(members.transpose(1, 2, 0), columns)
        counts, lengths = sums[..., -1], sums[..., -2]
        if self.classes == 2:
            counts = np.vstack([len(labels) - counts, counts])
            lengths = np.vstack([columns[:, -2].sum() - lengths, lengths])
        present = np.count_nonzero(counts, axis=0).astype(real)
        weight = np.where(counts > 0, 1 / (present * counts), 0)
        scale, gain, middle = _geometry(weight, present)
        means = sums[..., :-2] * scale[..., None]
        trace = (weight * lengths).sum(0) - (means * means @ squares).sum(0)
        ridge = (shrinkage * trace / self.features).astype(real)[:, None] / squares
        inverse = 1 / (keep / len(labels) + ridge)
        solution, sound = means * inverse, np.ones(len(shrinkage), bool)
        overlap = _overlap(means, solution)
        uneven = np.flatnonzero(((counts > 0) & (counts * present != len(labels))).any(0))
        if len(uneven):
            axes, ridge, inverse = np.ascontiguousarray(columns[:, :-2]), ridge[uneven], inverse[uneven]
            scaled = (weight.T * keep)[uneven[:, None], labels.T[uneven]]
            found, residual, converged = conjugate_gradients(
                lambda v: product(product(v, axes.T) * scaled, axes) + ridge * v,
                lambda v: v * inverse,
                means[:, uneven],
                tolerance,
            )
            solution[:, uneven], sound[uneven] = found, converged.all(0)
            # With the residual, the error of D' X is of second order.
            overlap[uneven] = _overlap(means[:, uneven], found) + _overlap(found, residual)
        explained, turn = np.linalg.eigh(np.nan_to_num(overlap))
        rest = 1 - keep * explained
        update = turn / rest[:, None] @ turn.mT
        weights = np.einsum("klr,lkj->jlr", solution, update * gain[:, None, None], optimize=self.classes > 2)
        offsets = gain * middle * np.vecdot(overlap, update).T + (np.log(present) if self.classes > 2 else 0)
        decisions = (test @ weights.reshape(offsets.size, -1).T).reshape(-1, *offsets.shape)
        decisions -= offsets
        return decisions, sound & (rest.min(1) > least) & (trace > least * (weight * lengths).sum(0))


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
