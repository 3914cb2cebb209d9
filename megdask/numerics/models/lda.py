"""Linear discriminant analysis with equal priors; `discriminant` has the algebra."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from megdask.numerics.classes import batches
from megdask.numerics.discriminant.covariance import solve_directly
from megdask.numerics.discriminant.fixed import FixedShrinkage
from megdask.numerics.discriminant.ledoit_wolf import LedoitWolf
from megdask.numerics.fold import Fold
from megdask.numerics.models.contract import Model, Shape


def decide(fold: Fold, labels: np.ndarray, classes: int, values: np.ndarray) -> np.ndarray:
    """See `contract.Decide`. `values` is the shrinkage, and NaN is Ledoit-Wolf.

    The batched solvers tell which of their answers rounding may have spoilt, and those are solved again.
    """
    decisions = np.empty(
        (len(values), fold.rows, 1 if classes == 2 else classes, labels.shape[1]), np.float32
    )
    fixed, adaptive = cache(lambda: FixedShrinkage(fold, classes)), cache(lambda: LedoitWolf(fold, classes))
    for out, shrinkage in zip(decisions, values, strict=True):
        unsolved, estimated = np.ones(len(shrinkage), bool), np.isnan(shrinkage)
        if not fold.exact:
            with np.errstate(all="ignore"):
                for part in _parts(estimated, max(*fold.shape, fold.rows // 8) * classes):
                    out[..., part], sound = adaptive().decide(labels[:, part])
                    unsolved[part] = ~sound
                for real in (np.float32, np.float64):
                    for part in _parts(unsolved & ~estimated, max(len(labels), fold.rows // 8) * classes):
                        out[..., part], sound = fixed().decide(labels[:, part], shrinkage[part], real)
                        unsolved[part] = ~sound
        for each in np.flatnonzero(unsolved):
            out[..., each] = solve_directly(fold, labels[:, each], classes, shrinkage[each])
    return decisions


def _parts(chosen: np.ndarray, values_each: int) -> Iterator[slice | np.ndarray]:
    """Batches of the chosen labellings; slices where possible, since they copy nothing."""
    indices = np.flatnonzero(chosen)
    return (batch if chosen.all() else indices[batch] for batch in batches(len(indices), values_each, 2**19))


def seconds(shape: Shape) -> float:
    """See `contract.Model`. This is for Ledoit-Wolf; a fixed shrinkage takes less."""
    size, values = min(shape.samples, shape.features), shape.samples * shape.features
    each = (
        values * (5e-12 * size + 1e-9 * shape.outputs) + 4e-11 * shape.rows * shape.features * shape.outputs
    )
    return 5e-4 + 1e-10 * size * (values + 4 * size**2) + shape.steps * shape.labellings * (2e-5 + each)


MODEL = Model(decide, seconds)
