"""Newton's method, one problem at a time: exact whatever the conditioning."""

import numpy as np

from megdask.numerics.cholesky import dot, solve, upper_factor
from megdask.numerics.jit import kernel, part
from megdask.numerics.margin.losses import draw_by_curvature, next_step

_DOUBLE, _SINGLE = 3e-7, 2e-5  # tolerances by precision, as shares of the range of the training decisions
_STALE = 8.0  # the Hessian is factored again once a decision has moved this far,
_AGE = 0.2  # counting this much for each step
_MOST_STEPS = 240
_SHORTCUTS = 40  # steps for which a factor may be left out, or made from a sample of the rows
_ROWS = 8  # in that sample, per coefficient


@kernel
def solve_exactly(
    matrix: np.ndarray,
    penalised: np.ndarray,
    positive: np.ndarray,
    penalties: np.ndarray,
    hinge: bool,
    well_conditioned: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """(step, coefficient, problem) solutions along each problem's path of C, and which of them converged.

    `matrix` is the design, with `penalised` 1 or 0 for each column. If `penalised` is empty it is the Gram
    matrix, and the coefficients are duals followed by the intercept. All vectors are float64. A
    `well_conditioned` design is first tried without a factor.
    """
    samples, problems = positive.shape
    size = len(penalised) if len(penalised) else samples + 1
    solutions = np.zeros((len(penalties), size, problems))
    signed, converged = np.empty(samples), np.ones(penalties.shape, np.bool_)
    for problem in range(problems):
        count = 0
        for i in range(samples):
            count += positive[i, problem]
        if count in (0, samples):
            continue
        x, f = np.zeros(size), np.zeros(samples)
        for step in range(len(penalties)):
            for i in range(samples):
                share = count if positive[i, problem] else count - samples
                signed[i] = penalties[step, problem] * samples / (2 * share)
            if not _minimise(matrix, penalised, signed, hinge, well_conditioned, x, f):
                converged[step, problem] = _minimise_by_stages(matrix, penalised, signed, hinge, x, f)
            for j in range(size):
                solutions[step, j, problem] = x[j]
    return solutions, converged


@part
def _minimise_by_stages(
    matrix: np.ndarray, penalised: np.ndarray, signed: np.ndarray, hinge: bool, x: np.ndarray, f: np.ndarray
) -> bool:
    """Start again, and raise C tenfold at a time: far from the optimum, Newton's steps are short."""
    x[:], f[:], converged = 0, 0, False
    for stage in range(max(int(np.log10(abs(signed[0]))), 0) + 1, -1, -1):
        converged = _minimise(matrix, penalised, signed / 10.0**stage, hinge, np.bool_(False), x, f)
    return converged


@part
def _minimise(
    matrix: np.ndarray,
    penalised: np.ndarray,
    signed: np.ndarray,
    hinge: bool,
    well_conditioned: bool,
    x: np.ndarray,
    f: np.ndarray,
) -> bool:
    """Whether it converged. Factoring is slow, so an old factor preconditions conjugate gradients."""
    samples, size, dual = len(f), len(x), len(penalised) == 0
    pull, curvature, factored = np.empty(samples), np.empty(samples), np.empty(samples)
    # A direction in the coefficients, what it changes in the decisions, and the penalty's Hessian times it.
    direction, change, pushed = np.zeros(size), np.zeros(samples), np.zeros(size)
    newton, new_change, new_pushed = np.zeros(size), np.zeros(samples), np.zeros(size)
    _move(f, change, 0.0, signed, hinge, pull, curvature)
    moved, factor, ones = np.inf, np.empty((0, 0), matrix.dtype), np.ones(0 if dual else samples)
    tolerance = _DOUBLE if matrix.itemsize == 8 else _SINGLE
    for turn in range(_MOST_STEPS):
        bare = well_conditioned and turn < _SHORTCUTS
        fresh = turn == 0 if bare else moved > _STALE or hinge or (well_conditioned and turn == _SHORTCUTS)
        if bare:
            moved = 0.0
        elif fresh:
            rows = samples if hinge or turn >= _SHORTCUTS else _ROWS * size
            moved, factor = 0.0, _factor(matrix, penalised, curvature, rows, factored)
            ones = solve(factor, np.ones(samples)) if dual and not hinge else ones
        if dual:
            _dual_step(matrix, factor, ones, factored, pull, x, newton, new_pushed, new_change)
        else:
            _primal_step(
                matrix, factor, penalised, dot(curvature, ones), pull, x, newton, new_pushed, new_change
            )
        overlap = dot(newton, pushed) + _weighted(new_change, change, curvature)
        last = dot(direction, pushed) + _weighted(change, change, curvature)
        new = dot(newton, new_pushed) + _weighted(new_change, new_change, curvature)
        # Made conjugate to a direction that it nearly repeats, a step would be all rounding.
        mix = 0.0 if fresh or overlap**2 >= 0.9 * last * new else -overlap / last
        for j in range(size):
            direction[j], pushed[j] = newton[j] + mix * direction[j], new_pushed[j] + mix * pushed[j]
        for i in range(samples):
            change[i] = new_change[i] + mix * change[i]
        step = _search(f, change, dot(x, pushed), dot(direction, pushed), signed, hinge, pull, curvature)
        largest = extent = 0.0
        for j in range(size):
            x[j] += step * direction[j]
        for i in range(samples):
            largest, extent = max(largest, abs(change[i])), max(extent, abs(f[i] - f[0]))
        # The curvature may have fallen by exp(moved) since it was factored, and the step with it.
        done = largest * max(step, 1) <= tolerance * extent * min(30 * np.exp(-moved), 1)
        if hinge and not bare:
            # It is quadratic while the same samples stay within the margin, so a full step ends it.
            done = abs(step - 1) < 1e-4
            for i in range(samples):
                done &= (curvature[i] > 0) == (factored[i] >= abs(signed[i]))
        if done or (fresh and step == 0):
            return True
        moved += step * largest + _AGE if step > 0 else np.inf
    return False


@part
def _dual_step(
    gram: np.ndarray,
    factor: np.ndarray,
    ones: np.ndarray,
    curvature: np.ndarray,
    pull: np.ndarray,
    x: np.ndarray,
    step: np.ndarray,
    pushed: np.ndarray,
    change: np.ndarray,
) -> None:
    """Solve (K + 1 / W) d + b = (pull - x) / W, where a free intercept b keeps the sum of d at 0.

    Steering the duals' own sum back to 0 instead would magnify its rounding at every step longer than 2.
    """
    samples = len(pull)
    for i in range(samples):
        change[i] = (pull[i] - x[i]) / curvature[i]
    duals = solve(factor, change)
    total = weight = 0.0
    for i in range(len(ones)):
        total, weight = total + duals[i], weight + ones[i]
    step[samples] = total / weight if len(ones) else 0.0
    for i in range(len(ones)):
        duals[i] -= step[samples] * ones[i]
    for i in range(samples):
        step[i], pushed[i] = duals[i], dot(gram[i], duals)
        change[i] = pushed[i] + step[samples]


@part
def _primal_step(
    design: np.ndarray,
    factor: np.ndarray,
    penalised: np.ndarray,
    total: float,
    pull: np.ndarray,
    x: np.ndarray,
    step: np.ndarray,
    pushed: np.ndarray,
    change: np.ndarray,
) -> None:
    """Without a factor this is the gradient, but for a free intercept, whose curvature is `total`."""
    for j in range(len(x)):
        step[j] = -penalised[j] * x[j]
    for i in range(len(pull)):
        force = pull[i]
        for j in range(len(x)):
            step[j] += force * design[i, j]
    solution = solve(factor, step) if len(factor) else step
    for j in range(len(x)):
        if not (len(factor) or penalised[j]):
            solution[j] /= total
        step[j], pushed[j] = solution[j], penalised[j] * solution[j]
    for i in range(len(pull)):
        change[i] = dot(design[i], step)


@part
def _weighted(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i] * weights[i]
    return total


@part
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


@part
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
    start = linear - dot(pull, change)
    taken, low, high = 0.0, 0.0, np.inf
    step = -start / (quadratic + _weighted(change, change, curvature))
    for _ in range(60 if start < 0 else 0):
        slope, bend = _move(f, change, step - taken, signed, hinge, pull, curvature)
        taken, slope, bend = step, slope + linear + step * quadratic, bend + quadratic
        if abs(slope) <= 0.02 * step * bend and slope <= -0.1 * start:
            break
        step, low, high = next_step(step, slope, bend, low, high)
    return taken


@part
def _factor(
    matrix: np.ndarray, penalised: np.ndarray, curvature: np.ndarray, rows: int, used: np.ndarray
) -> np.ndarray:
    """The upper Cholesky factor of the Newton system. `used` gets the curvatures that it stands for."""
    if len(penalised):
        for i in range(len(used)):
            used[i] = curvature[i]
        drawn = draw_by_curvature(matrix, curvature, rows)
        system = np.dot(drawn.T, drawn)
        for j in range(len(system)):
            system[j, j] = system[j, j] * (1 + 1e-12) + penalised[j] + 1e-100
    else:
        system = matrix.copy()
        for j in range(len(system)):
            used[j] = max(curvature[j], 1e-10 / (1 + matrix[j, j]))
            system[j, j] += 1 / used[j]
    return upper_factor(system)
