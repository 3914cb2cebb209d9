"""The way back from `combine`: a swept result, or any selection of one, a combination at a time."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.results.combine import ALL, COMBINATION_FLAGS, COMBINATION_KEYS, combine

SIDES_SWEEP = "sides_sweep"
"""The attribute that lists the dimensions that a contrast has from the sweep of its sides."""


def _sweep_names(result: xr.Dataset) -> list[str]:
    keys = result.attrs.get("sweep", {})
    return [f"sweep_{key}" if f"sweep_{key}" in result.coords else key for key in keys]


def _swept(result: xr.Dataset) -> dict[str, list]:
    """The swept keys that are still dimensions, with their values."""
    names = [*_sweep_names(result), *result.attrs.get(SIDES_SWEEP, ())]
    return {name: result[name].values.tolist() for name in dict.fromkeys(names) if name in result.dims}


def sweep_dims(result: xr.Dataset) -> list[str]:
    return list(_swept(result))


def spec_of(result: xr.Dataset) -> dict[str, Any]:
    """The keys of a result. Those that a sweep varies are known once one combination is selected."""
    return result.attrs.get("spec", {}) | _of_combination(result, COMBINATION_KEYS)


def _of_combination(result: xr.Dataset, attribute: str) -> dict[str, Any]:
    """The entry of the one selected combination, in an attribute that lists one for each."""
    names = _sweep_names(result)
    if attribute not in result.attrs or not all(n in result.coords and result[n].size == 1 for n in names):
        return {}
    number = 0
    for name, values in zip(names, result.attrs["sweep"].values(), strict=True):
        if result[name].item() not in values:
            return {}
        number = number * len(values) + values.index(result[name].item())
    return result.attrs[attribute][number]


def specs_of(result: xr.Dataset) -> list[dict[str, Any]]:
    """The keys of each combination that a result, or a selection of one, holds."""
    return [spec_of(part) for _, part in combinations(result)]


def combinations(result: xr.Dataset) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Each combination's swept values, and its part with its own spec. Without a sweep there is one."""
    swept = _swept(result)
    for index in np.ndindex(*map(len, swept.values())):
        places = dict(zip(swept, index, strict=True))
        part = result.isel(places)
        values = {name: swept[name][place] for name, place in places.items()}
        shared = {
            key: value
            for key, value in result.attrs.items()
            if key not in (COMBINATION_KEYS, COMBINATION_FLAGS)
        }
        shared = _of_combination(part, COMBINATION_FLAGS) | shared
        part.attrs = shared | {"spec": spec_of(part)} | ({"combination": values} if values else {})
        yield values, part.drop_vars(list(swept))


def over_sweep(result: xr.Dataset, summarise: Callable[[xr.Dataset], xr.Dataset]) -> xr.Dataset:
    """Summarise each combination, and put the summaries side by side again."""
    parts, swept = [summarise(part) for _, part in combinations(result)], _swept(result)
    return combine(swept, parts).drop_vars("seconds") if swept else parts[0]


def unpadded(part: xr.Dataset, by: str = "score") -> xr.Dataset:
    """One combination without the labels, dimensions and variables that only the others have.

    Padding is where the variable `by` has no value. In an unfinished result, gaps stay gaps.
    """
    if not {"sweep", SIDES_SWEEP} & set(part.attrs):
        return part
    known, complete = part[by].notnull().compute(), part.attrs.get("complete", True)
    for dim in known.dims:
        part = _without_padded_labels(part, dim, known.any(set(known.dims) - {dim}).values, complete)
    return _without_padded_variables(part) if complete and known.any() else part


def _without_padded_labels(part: xr.Dataset, dim: Hashable, filled: np.ndarray, complete: bool) -> xr.Dataset:
    blank = np.array([label == ALL or pd.isna(label) for label in part[dim].values.tolist()], bool)
    if blank.any() and not filled[~blank].any():
        return part.isel({dim: blank.argmax()}, drop=True)
    kept = filled if complete and filled.any() else filled | ~blank
    return part if kept.all() else part.isel({dim: kept})


def _without_padded_variables(part: xr.Dataset) -> xr.Dataset:
    absent = [str(name) for name, array in part.items() if not array.chunks and array.isnull().all()]
    # A boolean is padded with False, so it goes with its p-value.
    untested = [name.removesuffix("p") + "significant" for name in absent if name.endswith("p")]
    return part.drop_vars(absent + untested, errors="ignore")
