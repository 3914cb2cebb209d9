"""Linear discriminant analysis with equal priors; `discriminant` has the algebra."""

from collections.abc import Iterator

import numpy as np

from megdask.numerics.discriminant.covariance import solve_directly
from megdask.numerics.discriminant.fixed import FixedShrinkage
from megdask.numerics.discriminant.ledoit_wolf import LedoitWolf
from megdask.numerics.fold import Fold
from megdask.numerics.models.contract import Shape, count_outputs
from megdask.numerics.slices import batches

_BATCH_VALUES, _CACHED_VALUES, _FEWEST_LANES = 2**19, 2**16, 128
_MOST_TO_SHARE = 100  # classes; more make a labelling's update of a shared factorisation slower than its own


def decide(fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray) -> np.ndarray:
    """See `contract.Decide`. A penalty is the shrinkage, and NaN is Ledoit-Wolf.

    The batched solvers tell which of their answers rounding may have spoilt, and those are solved again.
    """
    decisions = np.empty((len(penalties), fold.rows, count_outputs(classes), labels.shape[1]), np.float32)
    for out, shrinkage in zip(decisions, penalties, strict=True):
        with np.errstate(all="ignore"):
            unsolved = (
                np.ones(len(shrinkage), bool)
                if fold.exact or classes > _MOST_TO_SHARE
                else _in_batches(fold, labels, classes, shrinkage, out)
            )
        for each in np.flatnonzero(unsolved):
            out[..., each] = solve_directly(fold, labels[:, each], classes, shrinkage[each])
    return decisions


def _in_batches(
    fold: Fold, labels: np.ndarray, classes: int, shrinkage: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Fill `out`, and return which labellings are still unsolved."""
    unsolved, estimated = np.ones(len(shrinkage), bool), np.isnan(shrinkage)
    if estimated.any():
        adaptive = LedoitWolf(fold, classes)
        for part in _parts(estimated, max(*fold.shape, fold.rows // 8) * classes, _BATCH_VALUES):
            out[..., part], sound = adaptive.decide(labels[:, part])
            unsolved[part] = ~sound
    # A fixed shrinkage has one answer to float64's rounding, so a lone labelling needs no principal axes.
    if not estimated.all() and len(shrinkage) > 1:
        fixed = FixedShrinkage(fold.basis(free_intercept=True), fold.shape[1], classes)
        values_each = max(len(labels), fold.rows // 8) * classes
        # Its passes over the values are quick only within the cache, and its products only with many lanes.
        most = min(max(_CACHED_VALUES, _FEWEST_LANES * values_each), _BATCH_VALUES)
        for part in _parts(~estimated, values_each, most):
            out[..., part], sound = fixed.decide(labels[:, part], shrinkage[part])
            unsolved[part] = ~sound
    return unsolved


def _parts(chosen: np.ndarray, values_each: int, most: int) -> Iterator[slice | np.ndarray]:
    """Batches of the chosen labellings; slices where possible, since they copy nothing."""
    indices = np.flatnonzero(chosen)
    return (batch if chosen.all() else indices[batch] for batch in batches(len(indices), values_each, most))


def seconds(shape: Shape) -> float:
    """See `contract.Model`."""
    size, values = min(shape.samples, shape.features), shape.samples * shape.features
    if shape.labellings == 1 or shape.outputs > _MOST_TO_SHARE:
        direct = (
            2e-4
            + values * (1e-8 + 3e-11 * size)
            + shape.outputs * (2e-5 + 4e-11 * shape.rows * shape.features)
        )
        return shape.steps * shape.labellings * direct
    if np.isnan(shape.penalty):
        each = (
            2e-5
            + 5e-12 * size * values
            + shape.outputs * (1e-9 * values + 4e-11 * shape.rows * shape.features)
        )
    else:
        each = shape.outputs * (2e-6 + 2e-11 * size * (4 * shape.samples + shape.rows))
    eigen = 4e-10 * size**3
    return 5e-4 + 5e-11 * size * values + eigen + shape.steps * shape.labellings * each
