"""Logistic problems with far more samples than features, as across subjects, in float32.

Their decisions are small, so the Hessian is close to the mean curvature times X'X. Newton steps with that
matrix in its place need no line search, and under permuted labels two of them suffice.
"""

import numpy as np

from megdask.numerics.fold import Fold
from megdask.numerics.jit import kernel
from megdask.numerics.margin.losses import derivatives

_FEWEST_SAMPLES, _SAMPLES_PER_FEATURE = 1000, 20
_TOLERANCE = 2e-3  # of the decisions' root mean square, for a bound on the error; their range is far larger
_TURNS, _SLOWEST = 25, 0.8
_SOFTEST = 4e-3  # curvature per root of the samples; below it, float32's errors in a gradient would show
_BLOCK = 128  # samples whose decisions stay in the cache between the two products
_F = np.float32


def is_tall(fold: Fold) -> bool:
    return fold.shape[0] >= max(_FEWEST_SAMPLES, _SAMPLES_PER_FEATURE * fold.shape[1])


class Tall:
    def __init__(self, fold: Fold) -> None:
        samples = len(fold.train)
        self._fold, self._mean = fold, np.ones(samples) @ fold.train / samples
        squares, self._axes = np.linalg.eigh(
            fold.train.T @ fold.train - samples * np.outer(*[self._mean] * 2)
        )
        self._squares, self._centred = np.maximum(squares, 0)[:, None], _centred(fold.train, self._mean)

    def suits(self, penalties: np.ndarray) -> np.ndarray:
        return self._squares[0] / 4 + 1 / penalties >= _SOFTEST * np.sqrt(len(self._centred))

    def solve(self, positive: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(1, row, problem) decisions, and the problems left unsolved."""
        samples, problems = positive.shape
        weights, intercepts = np.zeros((len(self._axes), problems)), np.zeros(problems)
        counts = positive.view(np.uint8).sum(0, dtype=np.int32)
        costs = (samples / 2 / np.maximum([counts, samples - counts], 1)).astype(_F)
        solved, last_steps = np.zeros(problems, bool), np.full(problems, np.inf)
        active = np.flatnonzero((counts > 0) & (counts < samples))
        for turn in range(_TURNS):
            if not len(active):
                break
            labels = positive if len(active) == problems else positive.take(active, 1)
            state = (np.ascontiguousarray(part[..., active], _F) for part in (costs, weights, intercepts))
            gradient, (pull, curvature, least, most) = _derivatives(self._centred, labels, *state, turn == 0)
            curvature = curvature / samples
            gradient = self._axes.T @ (gradient - weights[:, active] / penalties[0, active])
            step = gradient / (curvature * self._squares + 1 / penalties[0, active])
            shift = pull / (curvature * samples)
            weights[:, active] += self._axes @ step
            intercepts[active] += shift
            length = self._length(step, shift)
            # A step shrinks the error at least by the curvatures' spread, and typically as the last one did.
            shrinking, last_steps[active] = length / last_steps[active], length
            spread = np.maximum(most / curvature - 1, 1 - least / curvature)
            rate = np.minimum(spread, 0.1 + 2 * shrinking) if turn > 1 else spread
            size = self._length(self._axes.T @ weights[:, active], intercepts[active])
            solved[active] = (turn > 0) & (length * rate <= _TOLERANCE * size * (1 - rate))
            active = active[~solved[active] & (shrinking < _SLOWEST)]
        decisions = self._fold.apply(weights) - self._mean @ weights + intercepts
        return decisions.astype(_F)[None], ~solved

    def _length(self, along_axes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Of the training samples' decisions."""
        return np.sqrt((self._squares * along_axes**2).sum(0) + len(self._centred) * intercepts**2)


@kernel
def _centred(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    centred = np.empty(values.shape, _F)
    for i in range(len(values)):
        for j in range(len(mean)):
            centred[i, j] = values[i, j] - mean[j]
    return centred


@kernel
def _derivatives(
    design: np.ndarray,
    positive: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    at_zero: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The (feature, problem) pull on the weights; that on the intercept; total, least, most curvature."""
    samples, problems = positive.shape
    gradient, part = np.zeros(weights.shape), np.empty(weights.shape, _F)
    pull, curvature = np.zeros(problems, _F), np.zeros(problems, _F)
    least, most = np.full(problems, _F(1e30)), np.zeros(problems, _F)
    room, up, down = np.empty((_BLOCK, problems), _F), costs[0], -costs[1]
    for first in range(0, samples, _BLOCK):
        rows = design[first : first + _BLOCK]
        values = room[: len(rows)]
        if not at_zero:
            np.dot(rows, weights, values)
        for i in range(len(rows)):
            row, labels = values[i], positive[first + i].view(np.uint8)
            if at_zero:
                for k in range(problems):
                    row[k] = _F(0.5) * (down[k] + _F(labels[k]) * (up[k] - down[k]))
                continue
            for k in range(problems):
                signed = down[k] + _F(labels[k]) * (up[k] - down[k])
                row[k], second = derivatives(row[k] + intercepts[k], signed, False)
                pull[k] += row[k]
                curvature[k] += second
                least[k] = second if second < least[k] else least[k]
                most[k] = second if second > most[k] else most[k]
        np.dot(rows.T, values, part)
        gradient += part
    if at_zero:
        curvature[:] = samples / 4
    return gradient, np.stack((pull, curvature, least, most))
