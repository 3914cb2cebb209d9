"""One-vs-rest fits of a fold: which solver takes which binary problem."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from megdask.numerics.fold import Fold, with_ones
from megdask.numerics.gram import single_gram
from megdask.numerics.lanes import WIDTH
from megdask.numerics.margin import quasi_newton, sketched
from megdask.numerics.margin.batched import solve_together
from megdask.numerics.margin.distinct import MOST_SAMPLES, copy_out, distinct_problems
from megdask.numerics.margin.losses import HINGE, LOGISTIC
from megdask.numerics.margin.newton import solve_exactly
from megdask.numerics.margin.optimality import is_optimal
from megdask.numerics.margin.splitting import Splitting
from megdask.numerics.margin.tall import Tall, is_tall
from megdask.numerics.models.contract import Shape, count_outputs, not_converged, one_vs_rest

_SINGULAR = 1e13  # beyond this C times the trace, the penalty is lost in the data's rounding
_SINGLE = 4e6  # the same for float32 products
_STIFFEST = 1e9  # and for float32 gradients
_STIFFEST_HINGE = 2e4  # the same, for each sample
_FEW_SAMPLES = 128  # whose products are not worth a check
_FAINTEST = 1e-3  # C times the root of the trace
_HARD_MARGIN = 1e9  # the SVM is within 1 / C of its limit, and beyond this C its slack would be rounding


def decide(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray, hinge: bool) -> np.ndarray:
    """See `contract.Decide`. A penalty is C. Each output of each labelling is one binary problem."""
    outputs, steps = count_outputs(classes), len(penalties)
    positive = one_vs_rest(labels, classes).reshape(len(labels), -1)
    penalties = np.concatenate([np.minimum(penalties, _HARD_MARGIN if hinge else np.inf)] * outputs, axis=1)
    one_path = steps > 1 and (penalties == penalties[:, :1]).all()
    if fold.trace == 0:  # only flat features: a tie, which rounding must not break
        decisions = np.zeros((steps, fold.rows, positive.shape[1]), np.float32)
    elif fold.exact and not sketched.suits(fold, outputs, penalties[-1]).any():
        decisions = _exactly(fold, positive, penalties, hinge).astype(np.float32)
    elif len(labels) <= MOST_SAMPLES and positive.shape[1] > WIDTH and one_path:
        first, copies_of = distinct_problems(positive)
        decisions = _together(fold, positive.take(first, 1), penalties.take(first, 1), hinge, outputs)
        decisions = copy_out(np.ascontiguousarray(decisions), copies_of)
    else:
        decisions = _together(fold, positive, penalties, hinge, outputs)
    return decisions.reshape(steps, fold.rows, outputs, -1)


def _together(
    fold: Fold, positive: np.ndarray, penalties: np.ndarray, hinge: bool, outputs: int
) -> np.ndarray:
    """Each problem goes to the solvers that suit it in turn, and at last to Newton's method."""
    # float32 cannot hold a tiny C's decisions beside the intercept, nor a huge C's slack beside the margin.
    usable = penalties[0] * np.sqrt(fold.trace) >= _FAINTEST
    stiffest = _STIFFEST_HINGE * len(positive) if hinge else _STIFFEST
    large = usable & sketched.suits(fold, outputs, penalties[-1])
    shared = usable & ~large & (penalties[-1] * fold.trace <= stiffest) & (not fold.exact)
    solvers: list[tuple[np.ndarray, Callable]] = [(shared, partial(_by_gradients, fold, hinge))]
    if large.any():
        solvers.append((large, sketched.Sketched(fold, hinge).solve))
    elif fold.wide and not hinge:
        splitting = Splitting(fold)
        solvers.insert(0, (usable & splitting.suits(penalties[-1]), splitting.solve))
    if is_tall(fold) and len(penalties) == 1 and not (hinge or fold.exact or large.any()):
        tall = Tall(fold)
        solvers.insert(0, (usable & tall.suits(penalties[0]), tall.solve))
    decisions = np.empty((len(penalties), fold.rows, len(usable)), np.float32)
    unsolved = np.ones(len(usable), bool)
    for suited, solve in solvers:
        if not unsolved.any():
            return decisions
        if len(taken := (suited & unsolved).nonzero()[0]) == len(usable):
            decisions, unsolved = solve(positive, penalties)
        elif len(taken):
            decisions[:, :, taken], unsolved[taken] = solve(positive.take(taken, 1), penalties.take(taken, 1))
    if len(rest := np.flatnonzero(unsolved)):
        decisions[:, :, rest] = _exactly(fold, positive.take(rest, 1), penalties.take(rest, 1), hinge)
    return decisions


def _by_gradients(
    fold: Fold, hinge: bool, positive: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    train, test, squares, penalised = (
        np.ascontiguousarray(part, np.float32) for part in fold.basis(not hinge)
    )
    # Problems side by side take as long as the slowest, and those of equal C take about equally long.
    order, most = np.argsort(penalties[-1], kind="stable"), 60 + len(squares)  # about the cost of Newton's
    solutions, unsolved = solve_together(
        train, squares, penalised, positive.take(order, 1), penalties.take(order, 1), hinge, most
    )
    back = np.argsort(order)
    return test @ solutions.take(back, 2), unsolved[back]


def _exactly(fold: Fold, positive: np.ndarray, penalties: np.ndarray, hinge: bool) -> np.ndarray:
    stiffness = penalties.max() * fold.trace
    quickly = len(penalties) == 1 and stiffness <= _SINGULAR
    if quickly and (decisions := _in_single(fold, positive, penalties, hinge)) is not None:
        return decisions[None]
    # On a singular Gram matrix, rounding can throw large duals so far that all further steps look small.
    if stiffness > _SINGULAR or (stiffness > _SINGLE and fold.wide and fold.has_dependent_samples):
        train, test, _, penalised = fold.basis(not hinge)
        return test @ _by_newton(np.ascontiguousarray(train), penalised, positive, penalties, hinge)
    if fold.wide:
        solutions = _by_newton(fold.gram + 1 if hinge else fold.gram, np.empty(0), positive, penalties, hinge)
    else:
        penalised = np.append(np.ones(fold.shape[1]), hinge)
        solutions = _by_newton(with_ones(fold.train), penalised, positive, penalties, hinge)
    flat = solutions.transpose(1, 0, 2).reshape(solutions.shape[1], -1)
    if fold.wide:
        decisions = fold.combine(flat[:-1]) + (flat[:-1].sum(0) if hinge else flat[-1])
    else:
        decisions = fold.apply(flat[:-1]) + flat[-1]
    return np.ascontiguousarray(decisions.reshape(fold.rows, len(penalties), -1).transpose(1, 0, 2))


def _in_single(fold: Fold, positive: np.ndarray, penalties: np.ndarray, hinge: bool) -> np.ndarray | None:
    """A large problem spends most of its time on products, so it first tries them in float32."""
    if quasi_newton.suits(fold, positive.shape[1]) and positive.any(0).all() and not positive.all(0).any():
        members = np.where(positive, positive.sum(0), (~positive).sum(0))
        costs = penalties * len(positive) / (2 * members)
        decisions = quasi_newton.solve(fold, 2.0 * positive - 1, costs, HINGE if hinge else LOGISTIC)
        if decisions is not None:
            return decisions
    stiff = penalties.max() * fold.trace > 10 * _SINGLE
    if hinge or stiff or not fold.wide or fold.shape[0] <= _FEW_SAMPLES or fold.has_gram:
        return None
    gram = single_gram(fold.single())
    with suppress(np.linalg.LinAlgError):
        (solutions,), converged = solve_exactly(gram, np.empty(0), positive, penalties, hinge)
        duals, intercepts = solutions[:-1], solutions[-1]
        weights = fold.weights(duals)
        fitted = fold.fitted(weights) + intercepts
        if converged.all() and is_optimal(duals, fitted, positive, penalties[0], fold.shape[1]):
            return fold.apply(weights) + intercepts
    return None


def _by_newton(
    matrix: np.ndarray, penalised: np.ndarray, positive: np.ndarray, penalties: np.ndarray, hinge: bool
) -> np.ndarray:
    """The last resort, so a problem that it leaves is an error."""
    solutions, converged = solve_exactly(matrix, penalised, positive, penalties, hinge)
    if not converged.all():
        raise not_converged("svm" if hinge else "logistic", penalties[~converged].min())
    return solutions


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    samples, size = shape.samples, min(shape.samples, shape.features)
    problems = shape.outputs * shape.labellings * (1 + 0.3 * (shape.steps - 1))
    if shape.labellings == 1 and not sketched.is_large_and_tall(samples, shape.features):
        return 1e-4 + problems * (2e-5 + 6e-11 * samples * size**2 + 2e-7 * samples)
    solving = 20 * samples * (4e-11 * size + 1e-9)
    return 3e-4 + 3e-10 * size**3 + problems * (solving + 2e-11 * shape.rows * size)
