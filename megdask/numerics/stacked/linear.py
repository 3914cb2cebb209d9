"""Logistic regression, the SVM and ridge on a stack: Newton's method on |w|^2 / 2 + sum_i cost_i loss_i.

A wide problem first becomes a square one. With K + 1 = L L' for its Gram matrix K, the rows of L are its
samples, with a feature of ones, in other orthogonal coordinates. A free intercept makes that feature idle.
"""

from typing import NamedTuple

import numpy as np

from megdask.numerics.jit import inline, kernel, part
from megdask.numerics.lane_algebra import add_multiple, dot, factor, fill, row_products, solve
from megdask.numerics.lanes import (
    WIDTH,
    Lanes,
    absolute,
    aligned,
    any_lane,
    as_lanes,
    exp,
    full,
    maximum,
    minimum,
    sqrt,
    where,
    zeros,
)
from megdask.numerics.margin.losses import HINGE, LOGISTIC, SQUARED
from megdask.numerics.stacked.stack import Stack, has_new_members, ones, read_samples

_TOLERANCE = 5e-5  # of the range of the training decisions, and of the length of the weights
_MOST_STEPS, _MOST_TRIALS = 40, 12
_STALEST = 0.3
_LEAST_PIVOT = 1e-3
_ROUNDING = 1e-6  # of a Newton step, for each unit of the Hessian's trace
_STIFFEST = 1e7  # C times the trace
_FAINTEST = 1e-3  # C times its root: smaller decisions are lost beside the intercept


class _Fit(NamedTuple):
    """One problem per lane, with decisions `f`. `pull` and `curvature` are the losses' derivatives."""

    design: Lanes
    loss: int
    target: Lanes
    cost: Lanes
    f: Lanes
    change: Lanes
    pull: Lanes
    curvature: Lanes
    w: Lanes
    direction: Lanes
    scatter: Lanes
    hessian: Lanes
    lower: Lanes


@kernel
def fit(
    stack: Stack, members: np.ndarray, labels: np.ndarray, classes: int, penalties: np.ndarray, loss: int
) -> tuple[np.ndarray, np.ndarray]:
    """See `solvers._run`. A penalty is C, or for the squared loss alpha."""
    train, rows, features = stack.train, stack.rows.shape[1], stack.columns.shape[1]
    outputs, wide = classes if classes > 2 else 1, train <= features
    decisions = np.empty((len(penalties), rows - train, outputs, len(members), WIDTH), np.float32)
    solved = np.empty(members.shape, np.float32)
    room = aligned(rows, features + (not wide))
    design = zeros(rows, train + (loss != HINGE)) if wide else as_lanes(room)
    problem = _allocate(design[:train], loss)
    trace = usable = full(0)
    for batch in range(len(members)):
        if has_new_members(members, batch):
            trace, usable = _pose(read_samples(stack, members[batch], room), design, train, features, loss)
            row_products(problem.design.T, ones(train), problem.scatter)
        sound = usable
        for output in range(outputs):
            present = _label(problem, as_lanes(labels)[:, batch], classes, 1 if classes == 2 else output)
            for step in range(len(penalties)):
                penalty = as_lanes(penalties)[step, batch]
                penalty = 0.5 / penalty if loss == SQUARED else penalty
                sound *= (penalty * trace <= _STIFFEST) * (penalty * sqrt(trace) >= _FAINTEST)
                sound *= 1 - _minimise(
                    problem, penalty, _ROUNDING * (1 + penalty * trace), sound * present, step == 0
                )
                found = as_lanes(decisions)[step, :, output, batch]
                for i in range(len(found)):
                    found[i] = dot(design[train + i], problem.w)
        as_lanes(solved)[batch] = sound
    return decisions, solved


@part
def _allocate(design: Lanes, loss: int) -> _Fit:
    samples, size = design.shape
    target, cost, f, change, pull, curvature = zeros(6, samples)
    w, direction = zeros(2, size)
    scatter, hessian, lower = zeros(size, size), zeros(size, size), zeros(size, size)
    return _Fit(design, loss, target, cost, f, change, pull, curvature, w, direction, scatter, hessian, lower)


@part
def _pose(samples: Lanes, design: Lanes, train: int, features: int, loss: int) -> tuple[Lanes, Lanes]:
    """Complete `design`. Gives the training samples' sum of squares, and which lanes have a design."""
    trace, usable, wide = full(0), full(1), train <= features
    for i in range(train):
        trace += dot(samples[i, :features], samples[i])
    if wide:
        gram = zeros(len(samples), train)
        row_products(samples, ones(features), gram)
        for i in range(len(gram)):
            add_multiple(gram[i], full(1), ones(train))
        usable = factor(gram) > _LEAST_PIVOT
        for i in range(len(gram)):
            for j in range(min(i + 1, train)):
                design[i, j] = gram[i, j]
    if not (wide and loss == HINGE):
        fill(design[:, -1], 1)
    return trace, usable


@part
def _label(problem: _Fit, labels: Lanes, classes: int, positive: int) -> Lanes:
    """Start on one output, and give the lanes that have something to fit. A margin's classes are balanced."""
    target, cost, samples, count = problem.target, problem.cost, len(labels), full(0)
    for i in range(samples):
        target[i] = where(labels[i] == positive, 1, -1) if classes else labels[i]
        count += target[i] > 0
    above, below = samples / 2 / count, samples / 2 / (samples - count)
    for i in range(samples):
        cost[i] = full(1) if problem.loss == SQUARED else where(target[i] > 0, above, below)
    fill(problem.f, 0)
    fill(problem.w, 0)
    return full(1) if problem.loss == SQUARED else (count > 0) * (count < samples)


@part
def _minimise(problem: _Fit, penalty: Lanes, rounding: Lanes, active: Lanes, from_zero: bool) -> Lanes:
    """Improve the `active` lanes, and give those that have not converged.

    A step is off by as much as the curvature has changed since it was factored, which `stale` bounds.
    """
    w, direction, change = problem.w, problem.direction, problem.change
    penalised = len(w) - (problem.loss != HINGE)
    fill(change, 0)
    _move(problem, penalty, full(0))
    stale = full(0 if problem.loss == SQUARED else 1)
    shared = from_zero or problem.loss == SQUARED
    if shared:
        _factor_scatter(problem, penalised, penalty)
    for turn in range(_MOST_STEPS):
        if not any_lane(active):
            break
        renewed = active * (stale > _STALEST) * (turn > 0 or not shared)
        if any_lane(renewed):
            row_products(problem.design.T, problem.curvature, problem.hessian)
            _factor_hessian(problem, penalised, renewed)
            stale = where(renewed, 0, stale)
        largest, spread = _newton_step(problem, penalised, active)
        linear, quadratic = dot(direction[:penalised], w), dot(direction[:penalised], direction)
        start = linear - dot(problem.pull, change)
        slope, bend, crossed = _move(problem, penalty, full(1))
        drift = largest if problem.loss == LOGISTIC else crossed
        error = rounding + stale + drift
        length = sqrt(maximum(dot(w[:penalised], w) + 2 * linear + quadratic, 0))
        close = (error * largest <= _TOLERANCE * spread) * (error * sqrt(quadratic) <= _TOLERANCE * length)
        active *= 1 - close * (error < 1 if problem.loss == HINGE else full(1))
        step = _search(problem, penalty, active, start, linear, quadratic, slope, bend)
        add_multiple(w, step, direction)
        stale += step * drift + ((step != 1) if problem.loss == HINGE else full(0))
    return active


@part
def _factor_scatter(problem: _Fit, penalised: int, penalty: Lanes) -> None:
    """The Hessian of equal costs without weights, which all labellings share."""
    curvature = penalty * _derivatives(full(0), full(1), problem.loss)[1]
    for i in range(len(problem.hessian)):
        for j in range(i + 1):
            problem.hessian[i, j] = curvature * problem.scatter[i, j]
    _factor_hessian(problem, penalised, full(1))


@part
def _factor_hessian(problem: _Fit, penalised: int, renewed: Lanes) -> None:
    """Add the penalty to the loss's `hessian`, and keep its factor in some lanes of `lower`."""
    hessian, lower = problem.hessian, problem.lower
    for j in range(penalised):
        hessian[j, j] += 1
    factor(hessian)
    for i in range(len(lower)):
        for j in range(i + 1):
            lower[i, j] = where(renewed, hessian[i, j], lower[i, j])


@part
def _newton_step(problem: _Fit, penalised: int, active: Lanes) -> tuple[Lanes, Lanes]:
    """Fill `direction` and its `change` of the decisions. Gives the largest change, and their new range."""
    design, direction, change = problem.design, problem.direction, problem.change
    fill(direction, 0)
    add_multiple(direction[:penalised], full(-1), problem.w)
    for i in range(len(design)):
        add_multiple(direction, problem.pull[i], design[i])
    solve(problem.lower, direction)
    for j in range(len(direction)):
        direction[j] = where(active, direction[j], 0)
    largest, lowest, highest = full(0), full(np.inf), full(-np.inf)
    for i in range(len(design)):
        change[i] = dot(design[i], direction)
        moved = problem.f[i] + change[i]
        largest = maximum(largest, absolute(change[i]))
        lowest, highest = minimum(lowest, moved), maximum(highest, moved)
    return largest, highest - lowest


@part
def _search(
    problem: _Fit,
    penalty: Lanes,
    searching: Lanes,
    start: Lanes,
    linear: Lanes,
    quadratic: Lanes,
    slope: Lanes,
    bend: Lanes,
) -> Lanes:
    """From a step of 1, move to about the minimum along the direction: Newton's method in a bracket."""
    step, low, high = full(1), full(0), full(np.inf)
    for _ in range(_MOST_TRIALS):
        slope, bend = slope + linear + step * quadratic, bend + quadratic
        near = (absolute(slope) <= 0.1 * step * bend) * (slope <= -0.3 * start)
        searching *= (1 - near) * (start < 0)
        if not any_lane(searching):
            break
        low, high = where(slope < 0, step, low), where(slope < 0, high, step)
        newton = minimum(step - slope / bend, 4 * step)
        better = where(searching, where((low < newton) * (newton < high), newton, (low + high) / 2), step)
        slope, bend, _ = _move(problem, penalty, better - step)
        step = better
    return step


@part
def _move(problem: _Fit, penalty: Lanes, step: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Move the decisions. Gives the loss's slope and curvature along `change`, and the hinges crossed."""
    f, change, pull, curvature = problem.f, problem.change, problem.pull, problem.curvature
    slope = bend = crossed = full(0)
    for i in range(len(f)):
        f[i] += step * change[i]
        first, second = _derivatives(f[i], problem.target[i], problem.loss)
        if problem.loss == HINGE:
            crossed += (second > 0) != (curvature[i] > 0)
        cost = penalty * problem.cost[i]
        pull[i], curvature[i] = cost * first, cost * second
        slope -= pull[i] * change[i]
        bend += curvature[i] * change[i] * change[i]
    return slope, bend, crossed


@inline
def _derivatives(decision: Lanes, target: Lanes, loss: int) -> tuple[Lanes, Lanes]:
    if loss == LOGISTIC:
        odds = exp(decision * target)
        miss = 1 / (1 + odds)
        return target * miss, miss * (odds * miss)
    second = 2 * (decision * target < 1) if loss == HINGE else full(2)
    return second * (target - decision), second
