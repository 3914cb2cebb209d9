"""Ridge on numbers, or on classes coded -1 and 1. Held-out decisions are one matrix times the targets."""

import numpy as np

from megdask.numerics.fold import Fold, centred
from megdask.numerics.gradients import conjugate_gradients
from megdask.numerics.models.contract import Shape, one_vs_rest


def decide(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray) -> np.ndarray:
    """See `contract.Decide`. A penalty is alpha."""
    dtype = np.float64 if fold.exact else np.float32
    if classes:
        targets = (2 * one_vs_rest(labels, classes).view(np.int8) - 1).astype(dtype)
        means = targets.mean(0)
    else:
        means = labels.mean(0)[None]
        targets = (labels - means)[:, None].astype(dtype)
    decisions = np.empty((len(penalties), fold.rows, *targets.shape[1:]), np.float32)
    for step, by_labelling in enumerate(penalties):
        distinct = np.unique(by_labelling)
        for penalty in distinct:
            chosen = slice(None) if len(distinct) == 1 else by_labelling == penalty
            fitted = _deviations(fold, penalty, targets[:, :, chosen].reshape(len(labels), -1))
            decisions[step][:, :, chosen] = fitted.reshape(fold.rows, len(means), -1) + means[:, chosen]
    return decisions


def _deviations(fold: Fold, penalty: float, targets: np.ndarray) -> np.ndarray:
    """The predictions less the targets' mean. For many targets, the matrix that multiplies them is formed."""
    if penalty < 1e-11 * fold.trace:
        train, test, squares, _ = fold.basis(free_intercept=True)
        return test[:, :-1] / (squares[:-1] + penalty) @ (train[:, :-1].T @ targets)
    if fold.exact and targets.shape[1] <= 4 and fold.is_well_conditioned(1 / penalty):
        weights, solved = _iterate(fold.train, penalty, targets - targets.mean(0))
        if solved:
            return fold.apply(weights) - fold.train.mean(0) @ weights
    if fold.wide:
        system, means = centred(fold.gram), fold.gram.mean(0)
        system.flat[:: len(system) + 1] += penalty
        if fold.exact:
            duals = np.linalg.solve(system, targets - targets.mean(0))
            duals -= duals.mean(0)
            return fold.combine(duals) - means @ duals
        left = fold.cross - means
        hat = np.linalg.solve(system, (left - left.mean(1, keepdims=True)).T).T
        return (hat - hat.mean(1, keepdims=True)).astype(np.float32) @ targets
    means = fold.train.mean(0)
    train = fold.train - means
    system = train.T @ train + penalty * np.eye(len(means))
    if fold.exact:
        weights = np.linalg.solve(system, train.T @ targets)
        return fold.apply(weights) - means @ weights
    weights = np.linalg.solve(system, train.T).astype(np.float32) @ targets
    return (fold.test - means).astype(np.float32) @ weights


def _iterate(train: np.ndarray, penalty: float, targets: np.ndarray) -> tuple[np.ndarray, bool]:
    def multiply(weights: np.ndarray) -> np.ndarray:
        fitted = weights @ train.T
        return (fitted - fitted.mean(1, keepdims=True)) @ train + penalty * weights

    weights, _, solved = conjugate_gradients(multiply, np.copy, targets.T @ train, 1e-6)
    return weights.T, bool(solved.all())


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    size, columns = min(shape.samples, shape.features), shape.outputs * shape.labellings
    solving = 1e-4 + 3e-11 * size**2 * (size + (2 * shape.rows if shape.labellings > 1 else 0))
    return shape.steps * (solving + columns * (2e-11 * size * (shape.rows + 30) + 1e-9 * shape.rows))
