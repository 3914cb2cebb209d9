"""Many problems on one design at once, one per SIMD lane, in float32.

Nonlinear conjugate gradients in the design's principal axes, where the Hessian is nearly diagonal: each
iteration is two matrix products that all lanes share. A lane that has converged stands still, so its
answer does not depend on its neighbours.
"""

from typing import NamedTuple

import numpy as np

from megdask.numerics.jit import kernel, part
from megdask.numerics.margin.losses import derivatives, next_step

LANES = 64
_TOLERANCE = 3e-4
_F = np.float32
_WORST_STEP = _F(7e-4**2)
_SOFTEST = _F(0.01)
_FLATTEST = 1e5  # C times the trace
_SEPARATED, _OVERLAPPING = _F(0.003), _F(0.05)  # mean curvatures of the logistic loss, which is at most 1/4
_ZERO, _ONE, _TINY = _F(0), _F(1), _F(1e-30)


class _Samples(NamedTuple):
    """(sample, lane): y_i c_i, the decisions, their change in a step, and the loss's derivatives."""

    signed: np.ndarray
    f: np.ndarray
    change: np.ndarray
    pull: np.ndarray
    curvature: np.ndarray


@kernel
def solve_together(
    design: np.ndarray,
    squares: np.ndarray,
    penalised: np.ndarray,
    positive: np.ndarray,
    penalties: np.ndarray,
    hinge: bool,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """(step, coefficient, problem) solutions along each path of C, and those unsolved in `most` turns."""
    (samples, size), problems = design.shape, positive.shape[1]
    solutions, unsolved = np.zeros((len(penalties), size, problems), _F), np.zeros(problems, np.bool_)
    transposed = design.T.copy()
    signed, f = np.empty((samples, LANES), _F), np.empty((samples, LANES), _F)
    by_sample = _Samples(signed, f, np.empty_like(f), np.empty_like(f), np.empty_like(f))
    w, last_w = np.empty((size, LANES), _F), np.empty((size, LANES), _F)
    penalty = np.ones(LANES, _F)
    for first in range(0, problems, LANES):
        used = min(LANES, problems - first)
        failed = np.zeros(LANES, np.bool_)
        present = _balance(positive, first, used, signed)
        w[:], last_w[:] = 0, 0
        for step in range(len(penalties)):
            ahead = np.zeros(LANES, _F)
            for k in range(used):
                path = penalties[:, first + k]
                penalty[k] = path[step]
                if step > 1 and path[step - 1] > path[step - 2]:
                    ahead[k] = min(
                        np.log(path[step] / path[step - 1]) / np.log(path[step - 1] / path[step - 2]), 2
                    )
            # At large C the solution is nearly linear in log C.
            for j in range(size):
                for k in range(LANES):
                    w[j, k], last_w[j, k] = w[j, k] + ahead[k] * (w[j, k] - last_w[j, k]), w[j, k]
            np.dot(design, w, f)
            active = np.empty(LANES, np.bool_)
            for k in range(LANES):
                active[k] = present[k] and not failed[k]
            _minimise(design, transposed, squares, penalised, penalty, hinge, most, active, by_sample, w)
            for k in range(used):
                failed[k] |= active[k]
                unsolved[first + k] = failed[k]
            for j in range(size):
                row = solutions[step, j, first : first + used]
                for k in range(used):
                    row[k] = w[j, k]
    return solutions, unsolved


@part
def _balance(positive: np.ndarray, first: int, used: int, signed: np.ndarray) -> np.ndarray:
    """Fill `signed` with y_i c_i, and return the lanes that have both classes."""
    samples = len(positive)
    count, present = np.zeros(LANES, _F), np.zeros(LANES, np.bool_)
    for i in range(samples):
        row = positive[i, first : first + used]
        for k in range(used):
            count[k] += _F(row[k])
    for k in range(used):
        present[k] = 0 < count[k] < samples
    signed[:] = 0
    for i in range(samples):
        row = positive[i, first : first + used]
        for k in range(used):
            share = count[k] if row[k] else count[k] - _F(samples)
            signed[i, k] = _F(samples / 2) / share
    return present


@part
def _minimise(
    design: np.ndarray,
    transposed: np.ndarray,
    squares: np.ndarray,
    penalised: np.ndarray,
    penalty: np.ndarray,
    hinge: bool,
    most: int,
    active: np.ndarray,
    by_sample: _Samples,
    w: np.ndarray,
) -> None:
    """Iterate until no lane is `active`, or `most` times."""
    samples, size = design.shape
    change, pull, curvature = by_sample.change, by_sample.pull, by_sample.curvature
    descent, last, scaled, direction = np.empty_like(w), np.zeros_like(w), np.empty_like(w), np.zeros_like(w)
    sums, loss = np.zeros((9, LANES), _F), np.zeros((3, LANES), _F)
    progress, overlap, worst_step, start, linear = sums[0], sums[1], sums[2], sums[3], sums[4]
    quadratic, bend, weight, extent = sums[5], sums[6], sums[7], sums[8]
    before, mix, step = np.full(LANES, np.inf, _F), np.zeros(LANES, _F), np.zeros(LANES, _F)
    change[:] = 0
    _move(by_sample, step, penalty, hinge, loss)
    # Steps can be small far from the solution, above all at a kink of the hinge. `worst_step` is the squared
    # step that the gradient would call for if the loss curved this much less than on average.
    softest, length = np.zeros(LANES, _F), squares.sum() / _F(samples)
    flattest = np.inf if hinge or 2 * size > samples else _FLATTEST / squares.sum()
    for iteration in range(most):
        np.dot(transposed, pull, descent)
        sums[:] = 0
        for k in range(0 if hinge else LANES):
            # Where the classes nearly separate, a few samples have all the curvature, and some axes none.
            softest[k] = _SOFTEST if loss[2, k] > _SEPARATED * penalty[k] * _F(samples) else _ZERO
        for j in range(size):
            shrunk, square = penalised[j], squares[j] / _F(samples)
            reach = _ONE if shrunk else length  # a pull on a free intercept hides one on the weights
            for k in range(LANES):
                down = descent[j, k] - shrunk * w[j, k]
                value = down / (shrunk + square * loss[2, k] + _TINY)
                progress[k] += value * down
                overlap[k] += value * last[j, k]
                worst = down / (_ONE + softest[k] * square * loss[2, k])
                worst_step[k] += worst * worst * reach
                last[j, k], scaled[j, k] = down, value
        for k in range(LANES):
            mix[k] = max((progress[k] - overlap[k]) / (before[k] + _TINY), _ZERO)  # Polak-Ribiere
            before[k] = progress[k]
        for j in range(size):
            shrunk = penalised[j]
            for k in range(LANES):
                value = scaled[j, k] + mix[k] * direction[j, k]
                direction[j, k] = value
                start[k] -= value * last[j, k]
                linear[k] += shrunk * value * w[j, k]
                quadratic[k] += shrunk * value * value
        np.dot(design, direction, change)
        for i in range(samples):
            for k in range(LANES):
                bend[k] += curvature[i, k] * change[i, k] * change[i, k]
        for k in range(LANES):
            downhill = start[k] < _F(-0.05) * progress[k]  # otherwise start afresh from the gradient
            step[k] = -start[k] / (bend[k] + quadratic[k]) if active[k] and downhill else _ZERO
            before[k] = before[k] if step[k] > 0 else np.inf
        _search(by_sample, step, start, linear, quadratic, penalty, hinge, loss)
        bend[:] = 0
        for j in range(size):
            shrunk, square = penalised[j], squares[j]
            for k in range(LANES):
                value = w[j, k] + step[k] * direction[j, k]
                w[j, k] = value
                weight[k] += shrunk * value * value
                extent[k] += shrunk * square * value * value
                bend[k] += square * direction[j, k] * direction[j, k]
        # The slower the convergence, the more steps like the last are still to come.
        limit = _F((_TOLERANCE / (1 + iteration * iteration / 30)) ** 2)
        remaining = 0
        for k in range(LANES):
            moved = step[k] * step[k]
            small = moved * quadratic[k] <= limit * weight[k] and moved * bend[k] <= limit * extent[k]
            small &= worst_step[k] <= _WORST_STEP * weight[k]
            # Few axes that nearly separate the classes leave a valley too flat for float32.
            small &= penalty[k] < flattest or loss[2, k] > _OVERLAPPING * penalty[k] * _F(samples)
            active[k] &= not (small and (step[k] > 0 or progress[k] == 0))
            remaining += active[k]
        if remaining == 0:
            return


@part
def _search(
    by_sample: _Samples,
    step: np.ndarray,
    start: np.ndarray,
    linear: np.ndarray,
    quadratic: np.ndarray,
    penalty: np.ndarray,
    hinge: bool,
    loss: np.ndarray,
) -> None:
    """Correct `step` until each lane is near its minimum along the direction, and move there."""
    further, low, high = step.copy(), np.zeros(LANES, _F), np.full(LANES, np.inf, _F)
    for attempt in range(20):
        _move(by_sample, further, penalty, hinge, loss)
        remaining = 0
        for k in range(LANES):
            slope, bend = loss[0, k] + linear[k] + step[k] * quadratic[k], loss[1, k] + quadratic[k]
            near = abs(slope) <= _F(0.1) * step[k] * bend and slope <= _F(-0.3) * start[k]
            better, low[k], high[k] = next_step(step[k], slope, bend, low[k], high[k])
            further[k] = _ZERO if near or further[k] == 0 or attempt == 19 else better - step[k]
            step[k] += further[k]
            remaining += further[k] != 0
        if remaining == 0:
            return


@part
def _move(by_sample: _Samples, step: np.ndarray, penalty: np.ndarray, hinge: bool, loss: np.ndarray) -> None:
    """Move the decisions and their derivatives. `loss` gets the slope, its rate, and the total curvature."""
    signed, f, change, pull, curvature = by_sample
    loss[:] = 0
    for i in range(len(f)):
        for k in range(LANES):
            value = f[i, k] + step[k] * change[i, k]
            first, second = derivatives(value, signed[i, k] * penalty[k], hinge)
            along = change[i, k]
            f[i, k], pull[i, k], curvature[i, k] = value, first, second
            loss[0, k] -= first * along
            loss[1, k] += second * along * along
            loss[2, k] += second
