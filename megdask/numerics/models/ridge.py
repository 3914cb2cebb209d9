"""Ridge regression on numbers, or on classes coded -1 and 1. Held-out decisions are one matrix times the targets."""

import numpy as np

from megdask.numerics.fold import Fold, centred
from megdask.numerics.models.contract import Model, Shape, one_vs_rest


def decide(fold: Fold, labels: np.ndarray, classes: int, values: np.ndarray) -> np.ndarray:
    """See `contract.Decide`."""
    dtype = np.float64 if fold.exact else np.float32
    targets = (one_vs_rest(labels, classes) if classes else labels[:, None]).astype(dtype)
    decisions = np.empty((len(values), fold.rows, *targets.shape[1:]), np.float32)
    for step, alphas in enumerate(values):
        distinct = np.unique(alphas)
        for alpha in distinct:
            chosen = slice(None) if len(distinct) == 1 else alphas == alpha
            fitted = _predict(fold, alpha, targets[:, :, chosen].reshape(len(labels), -1))
            # The intercept is free, so targets of 0 and 1 map linearly to those of -1 and 1.
            fitted = 2 * fitted - 1 if classes else fitted
            decisions[step][:, :, chosen] = fitted.reshape(fold.rows, targets.shape[1], -1)
    return decisions


def _predict(fold: Fold, alpha: float, targets: np.ndarray) -> np.ndarray:
    """The test rows are `left @ inverse(system) @ right @ targets`, plus the targets' mean."""
    samples = len(targets)
    if alpha < 1e-11 * fold.trace:
        train, test, squares, penalised = fold.basis(free_intercept=True)
        return test / (squares + alpha * penalised) @ (train.T @ targets)
    if fold.wide:
        system, means = centred(fold.gram), fold.gram.mean(0)
        system.flat[:: samples + 1] += alpha
        if fold.exact:
            duals = np.linalg.solve(system, targets - targets.mean(0))
            duals -= duals.mean(0)
            return fold.combine(duals) - means @ duals + targets.mean(0)
        left = fold.cross - means
        hat = np.linalg.solve(system, (left - left.mean(1, keepdims=True)).T).T
        return (hat - hat.mean(1, keepdims=True) + 1 / samples).astype(np.float32) @ targets
    means = fold.train.mean(0)
    train = fold.train - means
    system = train.T @ train + alpha * np.eye(len(means))
    if fold.exact:
        weights = np.linalg.solve(system, train.T @ targets)
        return fold.apply(weights) - means @ weights + targets.mean(0)
    weights = np.linalg.solve(system, train.T).astype(np.float32) @ targets
    return (fold.test - means).astype(np.float32) @ weights + targets.mean(0)


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    size, columns = min(shape.samples, shape.features), shape.outputs * shape.labellings
    solving = 1e-4 + 3e-11 * size**2 * (size + (2 * shape.rows if shape.labellings > 1 else 0))
    return shape.steps * (solving + columns * (2e-11 * size * (shape.rows + 30) + 1e-9 * shape.rows))


MODEL = Model(decide, seconds)
