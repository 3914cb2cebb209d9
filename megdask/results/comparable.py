"""Checks that come before subjects' scores are resampled, or set against others."""

from collections.abc import Collection

import numpy as np
import xarray as xr

from megdask.errors import InputError, listing
from megdask.results.curves import pair_names
from megdask.results.sweeps import specs_of


def check_independent(result: xr.Dataset, fix: str) -> None:
    if any(spec.get("subjects") == "across" for spec in specs_of(result)):
        raise InputError(
            "Under 'subjects: across' the held-out subjects share their training data, so their scores are "
            f"not independent. {fix}"
        )


def check_same_cells(first: xr.DataArray, second: xr.DataArray, apart_from: Collection[str] = ()) -> None:
    """Both sides have the same dimensions and labels, and one metric."""
    metrics = [np.atleast_1d(side.metric).tolist() for side in (first, second) if "metric" in side.coords]
    if len(metrics) == 2 and metrics[0] != metrics[1]:
        raise InputError(
            f"The sides have different metrics, {listing(metrics[0])} and {listing(metrics[1])}. Select one "
            "that both have, as in result.sel(metric=...), or score them alike."
        )
    for dim in sorted(map(str, set(first.dims) ^ set(second.dims))):
        raise InputError(f"Only one side has the dimension {dim!r}. Select one {dim} of it.")
    for dim in map(str, first.dims):
        if dim not in apart_from and not _same_labels(first[dim].values, second[dim].values):
            fix = "Give them the same 'times' and 'window'" if dim.endswith("time") else "Analyse them alike"
            raise InputError(
                f"The sides differ in {dim}: {_extent(first[dim].values)} against "
                f"{_extent(second[dim].values)}. {fix}, or select what both have."
            )
    has_pairs = "pair" in first.dims and all("stimulus_a" in side.coords for side in (first, second))
    if has_pairs and pair_names(first) != pair_names(second):
        raise InputError("The sides have different pairs of classes. Select one pair of each.")


def _same_labels(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=0, atol=1e-6, equal_nan=True)
    return first.tolist() == second.tolist()


def _extent(labels: np.ndarray) -> str:
    if labels.dtype.kind == "f" and len(labels) > 1:
        return f"{len(labels):,} from {labels[0]:g} to {labels[-1]:g}"
    return listing(labels, 6)
