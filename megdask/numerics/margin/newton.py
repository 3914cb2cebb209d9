"""Newton's method in float64, one problem at a time: exact whatever the conditioning."""

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.margin.search import next_step

_TOLERANCE = 1e-7  # of the range of the training decisions
_STALE = 1.0  # the Hessian is factored again once a decision has moved this far
_MOST_STEPS = 200


@kernel
def solve_exactly(
    matrix: np.ndarray, penalised: np.ndarray, positive: np.ndarray, strengths: np.ndarray, hinge: bool
) -> np.ndarray:
    """(step, coefficient, problem) solutions along each problem's path of C.

    `matrix` is the design, with `penalised` 1 or 0 for each column. If `penalised` is empty it is the Gram
    matrix, and the coefficients are duals followed by the intercept.
    """
    samples, problems = positive.shape
    size = len(penalised) if len(penalised) else samples + 1
    solutions = np.zeros((len(strengths), size, problems))
    signed = np.empty(samples)
    for problem in range(problems):
        count = 0
        for i in range(samples):
            count += positive[i, problem]
        if count in (0, samples):
            continue
        x, f = np.zeros(size), np.zeros(samples)
        for step in range(len(strengths)):
            for i in range(samples):
                share = count if positive[i, problem] else count - samples
                signed[i] = strengths[step, problem] * samples / (2 * share)
            _minimise(matrix, penalised, signed, hinge, x, f)
            for j in range(size):
                solutions[step, j, problem] = x[j]
    return solutions


@kernel
def _minimise(
    matrix: np.ndarray, penalised: np.ndarray, signed: np.ndarray, hinge: bool, x: np.ndarray, f: np.ndarray
) -> None:
    samples, dual = len(f), len(penalised) == 0
    pull, curvature, stale = np.empty(samples), np.empty(samples), np.empty(samples)
    direction, change = np.zeros(len(x)), np.zeros(samples)
    _move(f, change, 0.0, signed, hinge, pull, curvature)
    moved, factor, ones = np.inf, np.empty((0, 0)), np.empty(0)
    for _ in range(_MOST_STEPS):
        if moved > _STALE or hinge:
            moved, factor = 0.0, _factor(matrix, penalised, curvature, stale)
            ones = _solve(factor, np.ones(samples)) if dual and not hinge else ones
        # Along x + t direction, the penalty's slope is linear + t quadratic.
        linear = quadratic = 0.0
        if dual:
            # (K + 1 / W) d + b = (pull - x) / W, where a free intercept b keeps the duals' sum at 0.
            for i in range(samples):
                change[i] = (pull[i] - x[i]) / stale[i]
            duals = _solve(factor, change)
            shift = 0.0 if hinge else (duals.sum() + x[:samples].sum()) / ones.sum()
            for i in range(samples):
                direction[i] = duals[i] if hinge else duals[i] - shift * ones[i]
            direction[samples] = shift
            change = np.dot(matrix, direction[:samples])
            for i in range(samples):
                linear += x[i] * change[i]
                quadratic += direction[i] * change[i]
                change[i] += shift
        else:
            descent = np.dot(pull, matrix)
            for j in range(len(x)):
                descent[j] -= penalised[j] * x[j]
            direction = _solve(factor, descent)
            change = np.dot(matrix, direction)
            for j in range(len(x)):
                linear += penalised[j] * x[j] * direction[j]
                quadratic += penalised[j] * direction[j] ** 2
        step = _search(f, change, linear, quadratic, signed, hinge, pull, curvature)
        largest = extent = 0.0
        for j in range(len(x)):
            x[j] += step * direction[j]
        for i in range(samples):
            largest, extent = max(largest, abs(change[i])), max(extent, abs(f[i] - f[0]))
        moved += step * largest
        if step == 0 or largest <= _TOLERANCE * extent:
            return


@kernel
def _move(
    f: np.ndarray,
    change: np.ndarray,
    step: float,
    signed: np.ndarray,
    hinge: bool,
    pull: np.ndarray,
    curvature: np.ndarray,
) -> tuple[float, float]:
    """Move the decisions, renew the loss's derivatives, and return its slope and curvature along `change`."""
    slope = bend = 0.0
    for i in range(len(f)):
        f[i] += step * change[i]
        margin = f[i] if signed[i] > 0 else -f[i]
        if hinge:
            first, second = 2 * max(1 - margin, 0.0), 2.0 * (margin < 1)
        else:
            tail = np.exp(-abs(margin))
            first, second = (tail if margin > 0 else 1.0) / (1 + tail), tail / (1 + tail) ** 2
        pull[i], curvature[i] = signed[i] * first, abs(signed[i]) * second
        slope -= pull[i] * change[i]
        bend += curvature[i] * change[i] ** 2
    return slope, bend


@kernel
def _search(
    f: np.ndarray,
    change: np.ndarray,
    linear: float,
    quadratic: float,
    signed: np.ndarray,
    hinge: bool,
    pull: np.ndarray,
    curvature: np.ndarray,
) -> float:
    """Move to about the minimum along `change`, and return the step."""
    start = linear - np.dot(pull, change)
    taken, step, low, high = 0.0, 1.0, 0.0, np.inf
    for _ in range(60 if start < 0 else 0):
        slope, bend = _move(f, change, step - taken, signed, hinge, pull, curvature)
        taken, slope, bend = step, slope + linear + step * quadratic, bend + quadratic
        if abs(slope) <= 0.02 * step * bend and slope <= -0.1 * start:
            break
        step, low, high = next_step(step, slope, bend, low, high)
    return taken


@kernel
def _factor(matrix: np.ndarray, penalised: np.ndarray, curvature: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the Newton system. `used` gets the curvatures that it stands for."""
    samples, size = matrix.shape
    if len(penalised) == 0:
        system = matrix.copy()
        for i in range(samples):
            used[i] = max(curvature[i], 1e-10 / (1 + matrix[i, i]))
            system[i, i] += 1 / used[i]
        return np.linalg.cholesky(system.T).T
    weighted = np.empty_like(matrix)
    for i in range(samples):
        for j in range(size):
            weighted[i, j] = matrix[i, j] * curvature[i]
    system = np.dot(matrix.T, weighted)
    for j in range(size):
        system[j, j] = system[j, j] * (1 + 1e-12) + penalised[j] + 1e-100
    return np.linalg.cholesky(system.T).T


@kernel
def _solve(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve U.T U x = right."""
    x = right.copy()
    for i in range(len(x)):
        x[i] /= upper[i, i]
        value, row, rest = x[i], upper[i, i + 1 :], x[i + 1 :]
        for j in range(len(rest)):
            rest[j] -= value * row[j]
    for i in range(len(x) - 1, -1, -1):
        value, row, rest = x[i], upper[i, i + 1 :], x[i + 1 :]
        for j in range(len(rest)):
            value -= row[j] * rest[j]
        x[i] = value / upper[i, i]
    return x
