"""Ridge on numbers, or on classes coded -1 and 1. Held-out decisions are one matrix times the targets."""

from functools import partial

import numpy as np

from megdask.numerics.cholesky import factorise, solve_rows, solve_system
from megdask.numerics.classes import MANY_CLASSES, class_moments, class_rows
from megdask.numerics.fold import Fold
from megdask.numerics.gradients import Operator, conjugate_gradients
from megdask.numerics.margin import quasi_newton
from megdask.numerics.margin.losses import SQUARED
from megdask.numerics.models.contract import Shape, one_vs_rest
from megdask.numerics.spectrum import centred, inverse

_DAMPING = 1e-4  # of the mean eigenvalue: above the rounding of float32 products
_SINGLE = 1e-5  # of the trace: an eigenvalue that float32 products give to a few parts in 10,000
_FAINTEST = 1e-11  # of the trace; a smaller penalty is lost in the rounding of the products


def decide(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray) -> np.ndarray:
    """See `contract.Decide`. A penalty is alpha."""
    if classes >= MANY_CLASSES and not fold.wide and penalties.min() >= _FAINTEST * fold.trace:
        return _by_class_means(fold, labels, classes, penalties)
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


def _by_class_means(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray) -> np.ndarray:
    """The centred samples times a class's targets are twice the sum of that class's centred samples."""
    train, mean, scatter = _samples_and_scatter(fold, penalties.min())
    decisions = np.empty((labels.shape[1], len(penalties), fold.rows, classes), np.float32)
    test = fold.single_test(ones=True)
    for each in range(labels.shape[1]):
        rows, starts = class_rows(np.ascontiguousarray(labels[:, [each]]), classes)
        counts, class_means = np.diff(starts[0]), class_moments(train, rows, starts)[0][:, 0]
        sums = 2 * counts * (class_means - mean).T
        for step, penalty in enumerate(penalties[:, each]):
            weights = inverse(scatter + penalty * np.eye(len(mean))) @ sums
            intercepts = 2 * counts / len(labels) - 1 - mean @ weights
            np.matmul(test, np.vstack([weights, intercepts], dtype=np.float32), out=decisions[each, step])
    return np.moveaxis(decisions, 0, -1)


def _samples_and_scatter(fold: Fold, penalty: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The samples, their mean and their scatter: from float32, unless an eigenvalue is near its rounding."""
    train = fold.single()
    mean, scatter = _mean_and_scatter(train)
    try:
        factorise(scatter + (penalty - _SINGLE * fold.trace) * np.eye(len(mean)))
    except np.linalg.LinAlgError:
        return fold.train, *_mean_and_scatter(fold.train)
    return train, mean, scatter


def _mean_and_scatter(train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Z-scores have a mean near 0, so subtracting it afterwards cancels no digits."""
    mean = (np.ones(len(train), train.dtype) @ train).astype(float) / len(train)
    return mean, train.T @ train - len(train) * np.outer(mean, mean)


def _deviations(fold: Fold, penalty: float, targets: np.ndarray) -> np.ndarray:
    """The predictions less the targets' mean. For many targets, the matrix that multiplies them is formed."""
    if penalty < _FAINTEST * fold.trace:
        train, test, squares, _ = fold.basis(free_intercept=True)
        return test[:, :-1] / (squares[:-1] + penalty) @ (train[:, :-1].T @ targets)
    if quasi_newton.suits(fold, targets.shape[1]):
        deviations = targets - targets.mean(0)
        unit = np.abs(deviations).max(0) + np.finfo(float).tiny
        for solve in (_descend, _iterate):
            if (fitted := solve(fold, penalty, deviations / unit)) is not None:
                return fitted * unit
    if fold.wide:
        system, means = centred(fold.gram), fold.gram.mean(0)
        system.flat[:: len(system) + 1] += penalty
        if fold.exact:
            duals = solve_system(system, targets - targets.mean(0))
            duals -= duals.mean(0)
            return fold.combine(duals) - means @ duals
        left = fold.cross - means
        hat = solve_system(system, (left - left.mean(1, keepdims=True)).T).T
        return (hat - hat.mean(1, keepdims=True)).astype(np.float32) @ targets
    mean, system = _mean_and_scatter(fold.train)
    system.flat[:: len(system) + 1] += penalty
    if fold.exact:
        weights = solve_system(system, fold.train.T @ (targets - targets.mean(0)))
        return fold.apply(weights) - mean @ weights
    weights = solve_system(system, (fold.train - mean).T).astype(np.float32) @ targets
    return (fold.test - mean).astype(np.float32) @ weights


def _descend(fold: Fold, penalty: float, targets: np.ndarray) -> np.ndarray | None:
    return quasi_newton.solve(fold, targets, np.full(targets.shape, 0.5 / penalty), SQUARED)


def _iterate(fold: Fold, penalty: float, targets: np.ndarray) -> np.ndarray | None:
    """`_deviations` of centred targets by conjugate gradients, with a factor from float32 products."""
    train = fold.train

    def centre(rows: np.ndarray) -> np.ndarray:
        return rows - rows.mean(1, keepdims=True)

    def multiply(x: np.ndarray) -> np.ndarray:
        return penalty * x + (
            centre(centre(x) @ train @ train.T) if fold.wide else centre(x @ train.T) @ train
        )

    try:
        precondition = _rough_inverse(fold.single() if fold.wide else fold.single().T, penalty)
    except np.linalg.LinAlgError:
        return None
    x, _, solved = conjugate_gradients(
        multiply, precondition, targets.T if fold.wide else targets.T @ train, 1e-6
    )
    weights = (centre(x) @ train if fold.wide else x).T
    return fold.apply(weights) - train.mean(0) @ weights if solved.all() else None


def _rough_inverse(rows: np.ndarray, penalty: float) -> Operator:
    system = rows @ rows.T
    system.flat[:: len(system) + 1] += max(penalty, _DAMPING * system.diagonal().mean())
    return partial(solve_rows, factorise(system))


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    size, columns = min(shape.samples, shape.features), shape.outputs * shape.labellings
    solving = 1e-4 + 3e-11 * size**2 * (size + (2 * shape.rows if shape.labellings > 1 else 0))
    return shape.steps * (solving + columns * (2e-11 * size * (shape.rows + 30) + 1e-9 * shape.rows))
