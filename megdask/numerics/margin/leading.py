"""A preconditioner for a large fold: the Hessian along its leading axes, and one curvature for all others.

Recordings mix far fewer sources than they have features, so a few axes hold most of what slows an iteration.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from megdask.numerics.cholesky import shifted_factor, solve
from megdask.numerics.jit import part

_AXES = 95  # with the intercept's; more than the 64 to 80 that Maxwell filtering leaves of MEG
_ROWS = 4  # for each axis, from which the axes are found
_FLATTEST = 1e-4  # of the leading curvature: the least for the other axes, which float32 can tell apart
_F = np.float32


class Leading(NamedTuple):
    """(axis, coefficient) `axes`, the last of them the intercept's, and the samples' `scores` along them.

    `rest` is the mean square that they leave of a feature.
    """

    axes: np.ndarray
    scores: np.ndarray
    rest: float


def _spread_rows(design: np.ndarray, count: int) -> np.ndarray:
    """The features of evenly spaced samples."""
    return design[np.linspace(0, len(design) - 1, min(count, len(design))).astype(int), :-1]


def rough_spectrum(design: np.ndarray) -> tuple[float, float]:
    """The scatter's greatest eigenvalue, and its greatest beyond the leading axes, from a few samples."""
    rows = _spread_rows(design, _AXES)
    values = np.linalg.eigvalsh(rows @ rows.T)
    rest = max(values[0], 0) / rows.shape[1]
    return float(values[-1]) * len(design) / len(rows), float(rest * np.sqrt(design.shape).sum() ** 2)


def leading_axes(design: np.ndarray, trace: float, wanted: bool) -> Leading:
    """Some samples after one turn of the power method. Unless they are `wanted`, only the intercept's."""
    axes = np.zeros((_AXES * wanted + 1, design.shape[1]), _F)
    axes[-1, -1] = 1
    if wanted:
        rows = _spread_rows(design, _ROWS * _AXES)
        turned = (_spread_rows(design, _AXES) @ rows.T @ rows).astype(float)
        products = turned @ turned.T
        lower = np.linalg.cholesky(products + (1e-12 * np.trace(products) + 1e-100) * np.eye(_AXES))
        axes[:-1, :-1] = solve_triangular(lower, np.eye(_AXES), lower=True, check_finite=False) @ turned
    scores = design @ axes.T
    left = max(trace + len(design) - float(np.square(scores).sum(dtype=float)), 0)
    return Leading(axes, scores, left / design.size)


@part
def factor_along(leading: Leading, curvature: np.ndarray) -> tuple[np.ndarray, float]:
    """The factor of the Hessian along the axes, and the curvature of all other directions."""
    weighted = leading.scores * np.sqrt(curvature).reshape(-1, 1)
    hessian = np.dot(weighted.T, weighted)
    level = max(1 + leading.rest * curvature.sum(), _FLATTEST * np.diag(hessian).max())
    shift = np.full(len(hessian), level + 1e-6 * np.trace(hessian))
    shift[-1] = 1e-6 * np.trace(hessian) + 1e-3  # the intercept may have no penalty
    return shifted_factor(hessian, shift), level


@part
def precondition(leading: Leading, factor: np.ndarray, level: float, gradient: np.ndarray) -> np.ndarray:
    along = np.dot(leading.axes, gradient)
    return gradient / _F(level) + np.dot(solve(factor, along) - along / _F(level), leading.axes)
