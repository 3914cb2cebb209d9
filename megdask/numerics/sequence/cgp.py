"""The causal graph process of order 2: y(t) = A y(t-1) + (c0 I + c1 A + c2 A^2) y(t-2) + error.

The objective is the squared norm of the error, averaged over time, plus `sparsity` times the L1 norm of A.
Each |c| is at most 1. Otherwise A could shrink while c1 grows, which escapes the penalty and has no minimum.

The solver is a proximal Newton method with momentum. Around A, the error changes by about dA Z, with
Z = y(t-1) + (c1 I + c2 A) y(t-2), so a step is one lasso per row with the Hessian Z Z'. The c follow by
least squares.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from megdask.numerics.jit import kernel

TOLERANCE = 0.01
"""The most by which an entry's gradient may miss the optimality condition, as a share of `sparsity`."""
MAX_STEPS = 1000
_LASSO_SWEEPS = 3
_MAX_DAMPING = 1e6


class Graph(NamedTuple):
    """A (to, from), the c, the objective after each step, and whether A is a stationary point."""

    adjacency: np.ndarray
    coefficients: np.ndarray
    objectives: list[float]
    converged: bool


class _Point(NamedTuple):
    a: np.ndarray
    c: np.ndarray
    driven: np.ndarray  # A y
    error: np.ndarray
    objective: float


def fit_cgp(y: np.ndarray, sparsity: float) -> Graph:
    """Descend from A = 0, for float32 `y` (channel, time). No step may raise the objective."""
    point = _evaluate(y, np.zeros((len(y), len(y)), float32), np.zeros(3), sparsity)
    gradient, hessian = _derivatives(y, point)
    objectives, before, streak, damping = [point.objective], (point.a, gradient), 0, 1.0
    for _ in range(MAX_STEPS):
        converged = _violation(point.a, gradient, sparsity) <= TOLERANCE * sparsity
        if converged or damping > _MAX_DAMPING:
            break
        a = _step(point.a, gradient, *before, streak / (streak + 3), hessian * float32(damping), sparsity)
        trial = _evaluate(y, a, point.c, sparsity)
        if trial.objective <= point.objective:
            before, point, streak, damping = (point.a, gradient), trial, streak + 1, max(1.0, 0.95 * damping)
            gradient, hessian = _derivatives(y, point)
            objectives.append(point.objective)
        else:
            streak, damping = 0, 1.5 * damping
    return Graph(point.a, point.c, objectives, converged)


def _evaluate(y: np.ndarray, a: np.ndarray, c: np.ndarray, sparsity: float) -> _Point:
    """The objective at `a`, with the best c, searched from `c`."""
    driven = _sparse_product(a, y)
    twice = _sparse_product(a, driven)
    c = _bounded_least_squares(_products(y, driven, twice), c)
    error, squares = _error(y, driven, twice, c.astype(float32))
    return _Point(a, c, driven, error, squares / error.shape[1] + sparsity * np.abs(a).sum(dtype=float))


def _derivatives(y: np.ndarray, point: _Point) -> tuple[np.ndarray, np.ndarray]:
    """The exact gradient of the mean squared error, and the approximate Hessian of each row."""
    _, c1, c2 = point.c.astype(float32)
    z = y[:, 1:-1] + c1 * y[:, :-2] + c2 * point.driven[:, :-2]
    gradient = point.error @ z.T + c2 * _sparse_product(point.a.T.copy(), point.error) @ y[:, :-2].T
    scale = float32(2 / z.shape[1])
    return -scale * gradient, scale * (z @ z.T)


@kernel
def _sparse_product(a: np.ndarray, y: np.ndarray) -> np.ndarray:
    product = np.zeros_like(y)
    for i in range(len(a)):
        row = product[i]
        for j in np.flatnonzero(a[i]):
            weight, source = a[i, j], y[j]
            for t in range(len(row)):
                row[t] += weight * source[t]
    return product


@kernel
def _products(y: np.ndarray, driven: np.ndarray, twice: np.ndarray) -> np.ndarray:
    """The inner products of the three terms of the second lag, and of what the first lag leaves."""
    products = np.zeros((4, 4))
    for i in range(len(y)):
        terms = y[i, :-2], driven[i, :-2], twice[i, :-2], y[i, 2:] - driven[i, 1:-1]
        for p in range(3):
            for q in range(p, 4):
                u, v, total = terms[p], terms[q], float32(0)
                for t in range(len(u)):
                    total += u[t] * v[t]
                products[p, q] += total
                products[q, p] = products[p, q]
    return products


@kernel
def _bounded_least_squares(products: np.ndarray, c: np.ndarray) -> np.ndarray:
    c = c.copy()
    for _ in range(300):
        for i in range(3):
            if products[i, i] > 0:
                slope = products[i, 3] - products[i, 0] * c[0] - products[i, 1] * c[1] - products[i, 2] * c[2]
                c[i] = min(1.0, max(-1.0, c[i] + slope / products[i, i]))
    return c


@kernel
def _error(y: np.ndarray, driven: np.ndarray, twice: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, float]:
    error, squares = np.empty((len(y), y.shape[1] - 2), float32), 0.0
    for i in range(len(y)):
        for t in range(error.shape[1]):
            second = c[0] * y[i, t] + c[1] * driven[i, t] + c[2] * twice[i, t]
            error[i, t] = y[i, t + 2] - driven[i, t + 1] - second
            squares += np.float64(error[i, t]) ** 2
    return error, squares


@kernel
def _step(
    a: np.ndarray,
    gradient: np.ndarray,
    a_before: np.ndarray,
    gradient_before: np.ndarray,
    momentum: float,
    hessian: np.ndarray,
    sparsity: float,
) -> np.ndarray:
    """Coordinate descent on each row's lasso, from A and its gradient carried forward along the last step."""
    ahead = a + float32(momentum) * (a - a_before)
    slopes = gradient + float32(momentum) * (gradient - gradient_before)
    for i in range(len(a)):
        row, slope = ahead[i], slopes[i]
        for _ in range(_LASSO_SWEEPS):
            for j in range(len(row)):
                if (row[j] != 0 or abs(slope[j]) > sparsity) and hessian[j, j] > 0:
                    free = row[j] * hessian[j, j] - slope[j]
                    new = float32(np.sign(free) * max(abs(free) - sparsity, 0) / hessian[j, j])
                    change, row[j] = new - row[j], new
                    for k in range(len(row)):
                        slope[k] += change * hessian[j, k]
    return ahead


@kernel
def _violation(a: np.ndarray, gradient: np.ndarray, sparsity: float) -> float:
    """At a minimum the gradient is -sparsity sign(A), or within +-sparsity where A is zero."""
    worst = 0.0
    for i in range(len(a)):
        for j in range(len(a)):
            worst = max(worst, abs(gradient[i, j] + sparsity * np.sign(a[i, j])) - sparsity * (a[i, j] == 0))
    return worst
