"""A contrast's estimates and tests, one family of cells at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from megdask.analyses.contrast.comparison import Comparison
from megdask.analyses.contrast.sides import Side
from megdask.errors import InputError
from megdask.inference.neighbours import find_neighbours
from megdask.numerics import t_maps
from megdask.numerics.bayes import bayes_factors
from megdask.numerics.contrasts import Estimate, Statistic, t_of_sums
from megdask.numerics.slices import in_steps
from megdask.numerics.welch import Groups, Rotations
from megdask.plan.stages import Arrays

Cells = Mapping[str, Any]
"""Dimension -> a position, or several."""
_NULL_VALUES = 2**22  # in memory at once


def compute(comparison: Comparison) -> Arrays:
    """Every variable of the contrast, whole."""
    differences = _differences(comparison)
    sizes, family = differences.sizes, comparison.family
    found = {
        name: xr.Variable(
            variable.dims, np.full([sizes[dim] for dim in variable.dims], np.nan, variable.dtype)
        )
        for name, variable in comparison.variables().items()
        if name != "significant"
    }
    found["subject_difference"][...] = differences.variable
    apart = [dim for dim in comparison.dims if dim not in family]
    for index in np.ndindex(*(sizes[dim] for dim in apart)):
        cells: dict[str, Any] = dict(zip(apart, index, strict=True))
        if comparison.sides[0].swept:
            cells |= _without_padding(differences.isel(cells), family)
        for name, values in _family_results(comparison, differences, cells).items():
            found[name][cells] = values
    arrays = {name: variable.values for name, variable in found.items()}
    arrays["significant"] = np.array(arrays[f"p_{comparison.spec.correction}"] <= comparison.spec.alpha)
    return arrays


def _differences(comparison: Comparison) -> xr.DataArray:
    """By position: the sides' times may differ by rounding."""
    first, *others = (side.heights() for side in comparison.sides)
    values = first.variable - others[0].variable if others else first.variable
    if np.isinf(values).any() or values.isnull().all():
        raise InputError(
            "These scores are infinite, or all missing. Give numbers, and NaN for a missing one."
        )
    return xr.DataArray(values, first.coords).transpose("subject", *comparison.dims)


def _without_padding(differences: xr.DataArray, family: tuple[str, ...]) -> dict[str, np.ndarray]:
    """A sweep's other combinations must not put gaps between this one's windows."""
    known = differences.notnull()
    return {dim: np.flatnonzero(known.any([other for other in known.dims if other != dim])) for dim in family}


def _family_results(
    comparison: Comparison, differences: xr.DataArray, cells: Cells
) -> dict[str, xr.Variable]:
    spec, maps = comparison.spec, differences.isel(cells).transpose("subject", *comparison.family)
    if maps.isnull().all():
        return {}
    values = maps.values.reshape(len(maps), -1)
    present = np.isfinite(values).any(axis=1)
    statistic = comparison.statistic(values[present], present)
    estimate = statistic.estimate(spec.confidence)
    t = np.where(np.isfinite(estimate.value), statistic.t(statistic.observed[None])[0], np.nan)
    if np.isnan(t).all():
        return {}
    threshold = t_maps.cluster_threshold(statistic.freedom, spec.tail)
    neighbours = find_neighbours(maps, comparison.family)
    clustering = t_maps.Clustering(neighbours, threshold, spec.tail, with_tfce=spec.correction == "tfce")
    nulls = _nulls(comparison, statistic, t, values[present], cells)
    tests = [t_maps.p_values(t, null, clustering) for null in nulls]
    found = {name: np.max([test[name] for test in tests], axis=0) for name in tests[0]}
    found |= {"difference": estimate.value, "low": estimate.low, "high": estimate.high, "t": t}
    found["cluster_mass"] = np.where(np.isnan(t), np.nan, clustering.masses(t))
    found["bayes_factor"] = _bayes_factors(estimate, spec.effects)
    return {
        name: xr.Variable(comparison.family, flat.reshape(maps.shape[1:])) for name, flat in found.items()
    }


def _nulls(
    comparison: Comparison, statistic: Statistic, t: np.ndarray, values: np.ndarray, cells: Cells
) -> Iterator[Iterator[np.ndarray]]:
    """The subjects rearranged; and, where that alone would reject too often, a second null."""
    spec = comparison.spec
    yield t_maps.rearranged(statistic, t, spec.permutations, spec.seed)
    if comparison.uses_stored_nulls:
        yield _stored_null(comparison, t, cells)
    if (
        isinstance(statistic, Groups)
        and (rotations := Rotations(values, statistic.observed == 1)).is_needed()
    ):
        yield t_maps.drawn(rotations, t, spec.permutations, spec.seed)


def _stored_null(comparison: Comparison, t: np.ndarray, cells: Cells) -> Iterator[np.ndarray]:
    """The same t in each permutation of the sides' labels, which moves a shared stimulus in all subjects."""
    yield t[None]
    for permutations in _parts(comparison.stored_permutations, t.size):
        sums = np.zeros((3, permutations.stop - permutations.start, t.size))
        # Subject by subject where they are large, as they are stored.
        for subjects in _parts(len(comparison.sides[0].subjects), sums[0].size):
            part = {**cells, "permutation": permutations, "subject": subjects}
            first, *others = (_null_heights(side, part, comparison.family) for side in comparison.sides)
            differences = first - others[0] if others else first
            sums += np.isfinite(differences).sum(0), np.nansum(differences, 0), np.nansum(differences**2, 0)
        yield t_of_sums(*sums)


def _parts(count: int, values_each: int) -> list[slice]:
    return in_steps(count, max(1, _NULL_VALUES // values_each))


def _null_heights(side: Side, cells: Cells, family: tuple[str, ...]) -> np.ndarray:
    """(subject, permutation, cell)."""
    assert side.null is not None
    null = side.null.variable.isel(cells).compute(scheduler="synchronous")
    heights = null - side.chance.variable.isel(cells, missing_dims="ignore").astype(float)
    values = heights.transpose("subject", "permutation", *family).values
    return values.reshape(*values.shape[:2], -1)


def _bayes_factors(estimate: Estimate, effects: tuple[float, float]) -> np.ndarray:
    """Cells that as many subjects have share one table."""
    factors = np.full(estimate.value.shape, np.nan)
    known = np.isfinite(estimate.value)
    for freedom, size in np.unique(np.column_stack([estimate.freedom, estimate.size])[known], axis=0):
        alike = known & (estimate.freedom == freedom) & (estimate.size == size)
        factors[alike] = bayes_factors(estimate.student[alike], int(freedom), size, effects)
    return factors
