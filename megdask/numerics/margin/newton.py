"""Newton's method, one problem at a time: exact whatever the conditioning."""

import numpy as np

from megdask.numerics.cholesky import dot, shifted_factor, solve
from megdask.numerics.jit import kernel, part
from megdask.numerics.margin.losses import double_derivatives, draw_by_curvature, next_step

_DOUBLE, _SINGLE = 3e-7, 3e-5  # tolerances by precision, as shares of the range of the training decisions
_STALE = 8.0  # the Hessian is factored again once a decision has moved this far,
_AGE = 0.2  # counting this much for each step
_TAME = 30  # a right side, in units of the decisions
_MOST_STEPS = 240
_SHORTCUTS = 40  # steps for which a factor may be made from a sample of the rows
_ROWS = 8  # in that sample, per coefficient
_FEW = 3  # samples with curvature for each that changed it, from which an update beats a new Hessian
_UPDATABLE = (
    1e11  # the Hessian's trace; beyond it, the rounding that an update leaves could rival the penalty
)


@kernel
def solve_exactly(
    matrix: np.ndarray,
    penalised: np.ndarray,
    positive: np.ndarray,
    penalties: np.ndarray,
    hinge: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """(step, coefficient, problem) solutions along each problem's path of C, and which of them converged.

    `matrix` is the design, with `penalised` 1 or 0 for each column. If `penalised` is empty it is the Gram
    matrix, and the coefficients are duals followed by the intercept. All vectors are float64.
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
            if hinge and step == 0:
                solved = _minimise_by_stages(matrix, penalised, signed, hinge, x, f, 1.0, 30.0)
            else:
                solved = _minimise(matrix, penalised, signed, hinge, x, f)
            converged[step, problem] = solved or _minimise_by_stages(
                matrix, penalised, signed, hinge, x, f, 0.1, 10.0
            )
            for j in range(size):
                solutions[step, j, problem] = x[j]
    return solutions, converged


@part
def _minimise_by_stages(
    matrix: np.ndarray,
    penalised: np.ndarray,
    signed: np.ndarray,
    hinge: bool,
    x: np.ndarray,
    f: np.ndarray,
    least: float,
    growth: float,
) -> bool:
    """Start from 0 and a C of about `least`, and raise it: far from the optimum, Newton's steps are short."""
    x[:], f[:], converged = 0, 0, False
    for stage in range(max(round(np.log(np.abs(signed).min() / least) / np.log(growth)), 0), -1, -1):
        converged = _minimise(matrix, penalised, signed / growth**stage, hinge, x, f)
    return converged


@part
def _minimise(
    matrix: np.ndarray,
    penalised: np.ndarray,
    signed: np.ndarray,
    hinge: bool,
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
    moved, ones = np.inf, np.ones(0)
    hessian = factor = np.empty((0, 0), matrix.dtype)
    tolerance = _DOUBLE if matrix.itemsize == 8 else _SINGLE
    for turn in range(_MOST_STEPS):
        fresh = moved > _STALE or hinge
        if fresh and dual:
            moved, factor = 0.0, _dual_factor(matrix, curvature, factored, not (hinge or x.any()))
            ones = ones if hinge else solve(factor, np.ones(samples))
        elif fresh:
            rows = samples if hinge or turn >= _SHORTCUTS else _ROWS * size
            hessian = _renew_hessian(hessian, matrix, curvature, rows, factored)
            moved, factor = 0.0, _primal_factor(hessian, penalised)
        if dual:
            _dual_step(matrix, factor, ones, factored, pull, x, newton, new_pushed, new_change)
        else:
            _primal_step(matrix, factor, penalised, pull, x, newton, new_pushed, new_change)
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
        if hinge:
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
    samples, single = len(pull), gram.itemsize == 4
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
        # The equation itself gives K d, with the rounding of its right side. Answers in float32 are checked.
        if single and abs(change[i]) < _TAME:
            pushed[i] = change[i] - step[samples] - duals[i] / curvature[i]
        else:
            pushed[i] = dot(gram[i], duals)
        step[i], change[i] = duals[i], pushed[i] + step[samples]


@part
def _primal_step(
    design: np.ndarray,
    factor: np.ndarray,
    penalised: np.ndarray,
    pull: np.ndarray,
    x: np.ndarray,
    step: np.ndarray,
    pushed: np.ndarray,
    change: np.ndarray,
) -> None:
    for j in range(len(x)):
        step[j] = -penalised[j] * x[j]
    for i in range(len(pull)):
        force = pull[i]
        for j in range(len(x)):
            step[j] += force * design[i, j]
    solution = solve(factor, step)
    for j in range(len(x)):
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
        first, second = double_derivatives(f[i] if signed[i] > 0 else -f[i], hinge)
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
def _dual_factor(gram: np.ndarray, curvature: np.ndarray, used: np.ndarray, foresee: bool) -> np.ndarray:
    """The upper Cholesky factor of K + 1 / W. `used` gets the curvatures that it stands for.

    At the start it may `foresee` that samples which can be fitted well will lose most of theirs.
    """
    for j in range(len(gram)):
        fall = min(1 + curvature[j] * gram[j, j] / 25, 4.0) if foresee else 1.0
        used[j] = max(curvature[j] / fall, 1e-10 / (1 + gram[j, j]))
    return shifted_factor(gram, 1 / used)


@part
def _primal_factor(hessian: np.ndarray, penalised: np.ndarray) -> np.ndarray:
    """From the loss's Hessian, damped beyond its rounding."""
    return shifted_factor(hessian, penalised + 1e-12 * np.diag(hessian) + 1e-100)


@part
def _renew_hessian(
    hessian: np.ndarray, design: np.ndarray, curvature: np.ndarray, rows: int, used: np.ndarray
) -> np.ndarray:
    """The loss's Hessian from about `rows` samples, where `hessian` is that of the curvatures `used`.

    Under the hinge, only the few samples that have crossed the margin change it.
    """
    changed = np.flatnonzero(curvature != used)
    few = len(hessian) and _FEW * len(changed) < np.count_nonzero(curvature)
    if few and rows >= len(design) and np.trace(hessian) < _UPDATABLE:
        crossed, weighted = design[changed], design[changed]
        for k, i in enumerate(changed):
            weighted[k] *= curvature[i] - used[i]
        hessian += np.dot(weighted.T, crossed)
    else:
        drawn = draw_by_curvature(design, curvature, rows)
        hessian = np.dot(drawn.T, drawn)
    used[:] = curvature
    return hessian
