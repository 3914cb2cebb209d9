"""Preconditioned conjugate gradients on many systems at once; the last axis holds one vector."""

from collections.abc import Callable

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]

MAX_ITERATIONS = 60


def conjugate_gradients(
    multiply: Operator, precondition: Operator, right: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The solutions, their residuals, and whether each met the relative tolerance in the energy norm.

    A system that has converged stands still, so its solution does not depend on the others.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    energy = np.vecdot(residual, direction)
    goal = tolerance**2 * energy
    for _ in range(MAX_ITERATIONS):
        moving = energy > goal
        if not moving.any():
            break
        image = multiply(direction)
        step = np.where(moving, energy / np.vecdot(direction, image), 0)[..., None]
        solution += step * direction
        residual -= step * image
        descent = precondition(residual)
        previous, energy = energy, np.vecdot(residual, descent)
        direction = descent + np.where(moving, energy / previous, 0)[..., None] * direction
    return solution, residual, energy <= goal


def product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(output, labelling, n) @ (n, m) as one product."""
    outputs, labellings, length = stack.shape
    return (stack.reshape(outputs * labellings, length) @ matrix).reshape(
        outputs, labellings, matrix.shape[1]
    )
