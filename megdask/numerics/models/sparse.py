"""L1-penalised logistic regression and squared-hinge SVM, by an active-set Newton method.

As in liblinear, the intercept is a penalised feature of ones, and each binary problem minimises

    sum(abs(w)) + sum(cost * loss(y * (x @ w))).

While no weight changes sign that is smooth. Each iteration adds the features whose gradient most exceeds the
penalty, minimises the quadratic model over the weights' signs, and searches along that step. Unlike
coordinate descent, this is not slowed by correlated features.
"""

import numpy as np

from megdask.numerics.cholesky import dot, subtract, upper_factor
from megdask.numerics.fold import Fold, with_ones
from megdask.numerics.jit import kernel
from megdask.numerics.margin.losses import double_derivatives
from megdask.numerics.models.contract import Shape, count_outputs, not_converged, one_vs_rest
from megdask.numerics.slices import batches

MAX_ITERATIONS = 2000  # for one value of C
TOLERANCE = 1e-7
_STAGE_TOLERANCE = 0.1
HARD_MARGIN = 1e7  # the SVM is within 1 / C of its limit, and beyond this C its slack would be rounding


def decide(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray, hinge: bool) -> np.ndarray:
    """See `contract.Decide`. A penalty is C."""
    features = np.ascontiguousarray(with_ones(fold.train).T)
    steps, outputs = len(penalties), count_outputs(classes)
    penalties = np.minimum(penalties, HARD_MARGIN if hinge else np.inf)
    decisions = np.empty((steps, fold.rows, outputs, labels.shape[1]), np.float32)
    for batch in batches(labels.shape[1], steps * outputs * max(len(features), fold.rows)):
        members = one_vs_rest(labels[:, batch], classes)
        weights = np.zeros((steps, *members.shape[1:], len(features)))
        for output, each in np.ndindex(members.shape[1:]):
            path = penalties[:, batch][:, each]
            weights[:, output, each] = _fit(features, members[:, output, each], path, hinge)
        flat = weights.reshape(-1, len(features)).T
        found = (fold.apply(flat[:-1]) + flat[-1]).reshape(fold.rows, *weights.shape[:-1])
        decisions[..., batch] = found.swapaxes(0, 1)
    return decisions


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    size = min(shape.samples / 2, shape.features)
    fit = (
        1e-4 + shape.samples * (1e-8 * shape.features + 1e-9 * size**2) + 4e-11 * shape.rows * shape.features
    )
    return shape.steps * shape.outputs * shape.labellings * fit


def _fit(features: np.ndarray, members: np.ndarray, path: np.ndarray, hinge: bool) -> np.ndarray:
    """The weights (step, feature) of one balanced binary problem, each C starting from the one before."""
    weights, positives = np.zeros((len(path), len(features))), members.sum()
    if 0 < positives < len(members):
        y = np.where(members, 1.0, -1.0)
        balance = len(y) / 2 / np.where(members, positives, len(y) - positives)
        w, reached = np.zeros(len(features)), 0.0
        first_stage, growth = (0.1, 3.2) if hinge else (1, 10)
        for step, penalty in enumerate(path):
            # A large C is approached by stages, since far from its optimum the quadratic model is poor.
            while (reached := max(first_stage, growth * reached)) < penalty / 2:
                _minimise(features, y, reached * balance, hinge, w, _STAGE_TOLERANCE)
            if not _minimise(features, y, penalty * balance, hinge, w, TOLERANCE):
                raise not_converged("svm_l1" if hinge else "logistic_l1", penalty)
            weights[step], reached = w, penalty
    return weights


@kernel
def _minimise(
    features: np.ndarray, y: np.ndarray, cost: np.ndarray, hinge: bool, w: np.ndarray, tolerance: float
) -> bool:
    """Improve `w` in place, and tell whether it converged."""
    margins, slope, curvature = y * (w @ features), np.empty(len(y)), np.empty(len(y))
    for _ in range(MAX_ITERATIONS):
        for i in range(len(y)):
            first, second = double_derivatives(margins[i], hinge)
            slope[i], curvature[i] = -cost[i] * first * y[i], cost[i] * second
        if np.abs(slope).sum() > 1e10:
            return True  # The penalty is lost in rounding: earlier stages have reached the unpenalised fit.
        gradient = features @ slope
        active = _working_set(w, gradient, len(y))
        if not len(active):
            return True
        rows, start, descent = np.empty((len(active), len(y))), np.empty(len(active)), np.empty(len(active))
        signs = np.empty(len(active))
        for a, j in enumerate(active):
            signs[a], start[a] = np.sign(w[j] if w[j] else -gradient[j]), w[j]
            descent[a] = -gradient[j] - signs[a]
            for i in range(len(y)):
                rows[a, i] = features[j, i] * y[i]
        step = _signed_newton(_factor(rows, curvature, cost), descent, start, signs)
        change = step @ rows
        length = _search(margins, change, cost, hinge, step @ signs)
        size, moved = 0.0, 0.0
        for a, j in enumerate(active):
            w[j] += length * step[a]
            size, moved = max(size, abs(w[j])), max(moved, abs(step[a]))
        for i in range(len(y)):
            margins[i] += length * change[i]
        if moved <= tolerance * size or length == 0:
            return True
    return False


@kernel
def _working_set(w: np.ndarray, gradient: np.ndarray, samples: int) -> np.ndarray:
    """The features with a weight, then those of the others whose gradient most exceeds the penalty."""
    active, excess = np.empty(len(w), np.int64), np.empty(len(w))
    used = 0
    for j in range(len(w)):
        active[used], excess[j] = j, 0.0 if w[j] else abs(gradient[j])
        used += w[j] != 0
    most, count = max(4, samples // 6), 0
    for j in range(len(w)):
        at = used + count
        if excess[j] > 1 + 1e-9 and (count < most or excess[j] > excess[active[at - 1]]):
            at -= count == most
            count = min(count + 1, most)
            while at > used and excess[active[at - 1]] < excess[j]:
                active[at] = active[at - 1]
                at -= 1
            active[at] = j
    return active[: used + count]


@kernel
def _factor(rows: np.ndarray, curvature: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The upper Cholesky factor of the Hessian, damped just enough to exist when that is singular."""
    curved = np.flatnonzero(curvature)
    root, scale = np.empty((len(rows), len(curved))), np.sqrt(curvature[curved])
    for a in range(len(rows)):
        for i in range(len(curved)):
            root[a, i] = rows[a, curved[i]] * scale[i]
    hessian = root @ root.T
    damping = 1e-12 * max(np.trace(hessian) / len(rows), 1e-3)
    for a in range(len(rows)):
        hessian[a, a] += damping + 1e-12 * hessian[a, a]
    return upper_factor(hessian)


@kernel
def _signed_newton(
    factor: np.ndarray, descent: np.ndarray, start: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Follow Newton's step; a weight that reaches zero stays there, and the others go on without it."""
    step, free, size = np.zeros(len(start)), np.arange(len(start)), len(start)
    # factor' half = descent, and factor direction = half
    half, direction = descent.copy(), np.empty(size)
    for a in range(size):
        half[a] /= factor[a, a]
        subtract(half[a + 1 :], half[a], factor[a, a + 1 :])
    while size:
        length, blocked = 1.0, -1
        for a in range(size - 1, -1, -1):
            direction[a] = (half[a] - dot(factor[a, a + 1 : size], direction[a + 1 :])) / factor[a, a]
            toward, room = -direction[a] * signs[free[a]], abs(start[free[a]] + step[free[a]])
            if toward * length > room:
                length, blocked = room / toward, a
        for a in range(size):
            step[free[a]] += length * direction[a]
            half[a] *= 1 - length
        if blocked < 0:
            break
        step[free[blocked]] = -start[free[blocked]]
        size -= 1
        for a in range(blocked, size):
            free[a] = free[a + 1]
        _remove(factor, half, blocked, size)
    return step


@kernel
def _remove(factor: np.ndarray, half: np.ndarray, column: int, size: int) -> None:
    """Delete a column of the factor, and restore its shape by Givens rotations, which `half` follows."""
    for a in range(size + 1):
        row = factor[a, max(column, a - 1) : size + 1]
        for b in range(len(row) - 1):
            row[b] = row[b + 1]
    for a in range(column, size):
        upper, lower = factor[a, a:size], factor[a + 1, a:size]
        radius = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / radius, lower[0] / radius
        for b in range(len(upper)):
            upper[b], lower[b] = cos * upper[b] + sin * lower[b], cos * lower[b] - sin * upper[b]
        half[a], half[a + 1] = cos * half[a] + sin * half[a + 1], cos * half[a + 1] - sin * half[a]


@kernel
def _search(margins: np.ndarray, change: np.ndarray, cost: np.ndarray, hinge: bool, penalty: float) -> float:
    """How much of the step to take: all, or up to the minimum, where the objective's slope is zero."""
    low, high, length = 0.0, 1.0, 1.0
    for _ in range(60):
        slope, curvature = penalty, 0.0
        for i in range(len(margins)):
            first, second = double_derivatives(margins[i] + length * change[i], hinge)
            slope -= cost[i] * first * change[i]
            curvature += cost[i] * second * change[i] ** 2
        if abs(slope) <= 1e-2 * length * curvature or (slope < 0 and length == 1):
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        newton = length - slope / curvature
        length = newton if low < newton < high else (low + high) / 2
    return low
