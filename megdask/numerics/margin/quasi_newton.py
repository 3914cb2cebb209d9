"""A few problems on a fold too large to factor cheaply: L-BFGS in float32, with one pass over it per step.

The penalty makes the objective's curvature at least 1, so weights are no further from their optimum than the
gradient is long. Only a problem whose gradient proves it close counts as solved.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from megdask.numerics.cholesky import subtract
from megdask.numerics.fold import Fold
from megdask.numerics.jit import inline, kernel, part
from megdask.numerics.margin.leading import Leading, factor_along, leading_axes, precondition, rough_spectrum
from megdask.numerics.margin.losses import HINGE, LOGISTIC, SQUARED, derivatives, next_step

_TOLERANCE, _TIGHTEST = 5e-4, 5e-5  # of the weights' length; the bound is tight where the curvature is near 1
_LARGE = 350  # samples and features
_MOST_PROBLEMS = 8
_PLAIN = 200  # the condition number up to which iterating costs less than finding the leading axes
_AXES_STEPS, _STEPS_PER_ROOT = 50, 10  # that finding them costs; and for each root of the condition number
_MEMORY, _STEPS_PER_FACTOR = 10, 8
_SETTLING, _ROUNDING = 128, 1e-6  # steps; and of the gradient, for each unit of curvature and of the weights
_NEAR = 0.8  # of the first slope; a step that leaves more of it is searched
_F = np.float32


def suits(fold: Fold, problems: int) -> bool:
    return fold.exact and min(fold.shape) >= _LARGE and problems <= _MOST_PROBLEMS and not fold.has_gram


def solve(fold: Fold, targets: np.ndarray, costs: np.ndarray, loss: int) -> np.ndarray | None:
    """(row, problem) decisions, or None where factoring is quicker or float32 falls short.

    `targets` and `costs` are (sample, problem). A class is -1 or 1.
    """
    design, steps = fold.single(ones=True), _affordable_steps(fold, loss)
    curvature = float(costs.mean(0).max()) * (0.25 if loss == LOGISTIC else 2)
    greatest, beyond = (1 + curvature * eigenvalue for eigenvalue in rough_spectrum(design))
    # The logistic loss flattens as the classes separate. The others keep their first curvature.
    if loss != LOGISTIC and greatest > _PLAIN and _AXES_STEPS + _STEPS_PER_ROOT * np.sqrt(beyond) > steps:
        return None
    leading = leading_axes(design, fold.trace, wanted=greatest > _PLAIN)
    weights = np.zeros((targets.shape[1], design.shape[1]), _F)
    problems = (
        _Problem(design, y.astype(_F), cost.astype(_F), loss)
        for y, cost in zip(targets.T, costs.T, strict=True)
    )
    with suppress(np.linalg.LinAlgError):
        if all(_minimise(problem, leading, w, steps) for problem, w in zip(problems, weights, strict=True)):
            return fold.apply(weights[:, :-1].T.astype(float)) + weights[:, -1]
    return None


def _affordable_steps(fold: Fold, loss: int) -> int:
    """About as many as cost what the exact way does: one factor for ridge, and else several."""
    return min(fold.shape) // (8 if loss == SQUARED else 2 if fold.wide else 1)


class _Problem(NamedTuple):
    design: np.ndarray
    target: np.ndarray
    cost: np.ndarray
    loss: int


@kernel
def _minimise(problem: _Problem, leading: Leading, w: np.ndarray, steps: int) -> bool:
    """Improve `w` from 0, and tell whether it is proven close."""
    samples, size = problem.design.shape
    f, curvature = np.empty(samples, _F), np.empty(samples, _F)
    moves, turns = np.zeros((_MEMORY, size), _F), np.zeros((_MEMORY, size), _F)
    gradient, kept, level = _gradient(problem, w, f, curvature), 0, np.inf
    for step in range(steps):
        if step < _STEPS_PER_FACTOR // 2 or step % _STEPS_PER_FACTOR == 0:
            earlier, (factor, level) = level, factor_along(leading, curvature)
            # Classes that overlap keep a large C's curvature, under which rounding hides the proof.
            if step >= _SETTLING and level > 0.99 * earlier and _ROUNDING * level > _TOLERANCE:
                return False
        move, before = _direction(leading, factor, level, gradient, moves, turns, kept), f.copy()
        after, first_slope = _gradient(problem, w + move, f, curvature), np.dot(gradient, move)
        if not first_slope < 0:
            return False
        if not abs(np.dot(after, move)) <= -_NEAR * first_slope:
            move *= _F(_search(problem, before, f - before, move, first_slope))
            after = _gradient(problem, w + move, f, curvature)
        w += move
        if np.dot(move, after - gradient) > 0:
            moves[kept % _MEMORY], turns[kept % _MEMORY], kept = move, after - gradient, kept + 1
        gradient = after
        # A free intercept has only the samples' curvature.
        shift = gradient[-1] / (1.0 if problem.loss == HINGE else min(curvature.sum(), 1.0))
        goal = min(_TOLERANCE, _TIGHTEST * level) ** 2 * np.dot(w[:-1], w[:-1])
        if np.dot(gradient[:-1], gradient[:-1]) + shift**2 <= goal:
            return True
    return False


@part
def _direction(
    leading: Leading,
    factor: np.ndarray,
    level: float,
    gradient: np.ndarray,
    moves: np.ndarray,
    turns: np.ndarray,
    kept: int,
) -> np.ndarray:
    """Nocedal's two loops over the last `moves` of the weights and `turns` of the gradient."""
    q, shares, bends = -gradient, np.zeros(_MEMORY, _F), np.zeros(_MEMORY, _F)
    newest_first = np.arange(kept - 1, max(kept - _MEMORY, 0) - 1, -1) % _MEMORY
    for k in newest_first:
        bends[k] = np.dot(moves[k], turns[k])
        shares[k] = np.dot(moves[k], q) / bends[k]
        subtract(q, shares[k], turns[k])
    q = precondition(leading, factor, level, q)
    for k in newest_first[:1]:
        q *= bends[k] / np.dot(turns[k], precondition(leading, factor, level, turns[k]))
    for k in newest_first[::-1]:
        subtract(q, np.dot(turns[k], q) / bends[k] - shares[k], moves[k])
    return q


@part
def _gradient(problem: _Problem, w: np.ndarray, f: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Also fills the decisions and curvatures. Four rows at a time are used twice while in the cache."""
    design, gradient, last = problem.design, w.copy(), len(f) - 1
    gradient[-1] *= problem.loss == HINGE
    a = b = c = d = design[0]
    pulls = np.zeros(4, _F)
    for top in range(0, len(f) + 4, 4):
        p, q, r, s = (
            design[min(top, last)],
            design[min(top + 1, last)],
            design[min(top + 2, last)],
            design[min(top + 3, last)],
        )
        pa, pb, pc, pd = pulls[0], pulls[1], pulls[2], pulls[3]
        fp = fq = fr = fs = _F(0)
        for j in range(len(w)):
            fp, fq, fr, fs = fp + p[j] * w[j], fq + q[j] * w[j], fr + r[j] * w[j], fs + s[j] * w[j]
            gradient[j] -= pa * a[j] + pb * b[j] + pc * c[j] + pd * d[j]
        a, b, c, d = p, q, r, s
        for k, decision in enumerate((fp, fq, fr, fs)):
            pulls[k], i = 0, top + k
            if i <= last:
                f[i] = decision
                pulls[k], curvature[i] = _derivatives(
                    decision, problem.target[i], problem.cost[i], problem.loss
                )
    return gradient


@part
def _search(
    problem: _Problem, f: np.ndarray, change: np.ndarray, move: np.ndarray, first_slope: float
) -> float:
    """The multiple of `move` that is about the best. Slopes are relative to the first, lest they cancel."""
    weights = move[: len(move) - (problem.loss != HINGE)]
    quadratic, step, low, high = np.dot(weights, weights), 1.0, 0.0, np.inf
    for _ in range(40):
        slope, bend = first_slope + step * quadratic, quadratic + 0.0
        for i in range(len(f)):
            target, cost = problem.target[i], problem.cost[i]
            pull, curvature = _derivatives(f[i] + _F(step) * change[i], target, cost, problem.loss)
            slope -= (pull - _derivatives(f[i], target, cost, problem.loss)[0]) * change[i]
            bend += curvature * change[i] * change[i]
        if abs(slope) <= -0.01 * first_slope:
            break
        step, low, high = next_step(step, slope, bend, low, high)
    return step


@inline
def _derivatives(decision: Any, target: Any, cost: Any, loss: int) -> tuple[Any, Any]:
    if loss in (LOGISTIC, HINGE):
        return derivatives(decision, target * cost, loss == HINGE)
    return _F(2) * cost * (target - decision), _F(2) * cost
