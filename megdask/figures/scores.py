"""From a result, or any selection of one, to the scores that a figure draws."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import xarray as xr

from megdask.errors import InputError, listing
from megdask.plan.axes import AXES
from megdask.results.curves import (
    at_peak,
    diagonal,
    has_diagonal,
    is_contrast,
    need,
    pair_names,
    score_view,
    with_scores,
)
from megdask.results.subjects import ANALYSED, of_selected_subjects
from megdask.results.sweeps import over_sweep, unpadded

_UNITS = {"frequency": "Hz"}


def first_metric(result: xr.Dataset) -> xr.Dataset:
    return result.isel(metric=0) if "metric" in result.dims else result


def scores(result: xr.Dataset, then: Callable = lambda view: view, group: bool = True) -> xr.Dataset:
    """The first metric's `score_view`; `then` acts on each combination."""

    def pick(part: xr.Dataset) -> xr.Dataset:
        view = score_view(part, group).drop_vars(["p_cluster", "cluster_mass"], errors="ignore")
        return then(view.isel(subject=0, drop=True) if view.score.sizes.get("subject") == 1 else view)

    return over_sweep(first_metric(with_scores(result)), pick)


def without_null(result: xr.Dataset) -> xr.Dataset:
    return with_scores(result).drop_vars(["null", "group_null"], errors="ignore")


def courses(result: xr.Dataset, group: bool = True) -> xr.Dataset:
    """The `scores` over one time axis."""
    if "time" not in with_scores(result).score.dims:
        raise InputError("This figure runs over time, which this result or selection lacks.")
    return scores(result, diagonal, group)


def any_diagonal(view: xr.Dataset) -> xr.Dataset:
    return diagonal(view) if has_diagonal(view) else view


def variable(result: xr.Dataset, name: str, fix: str) -> xr.DataArray:
    """A variable as `need` gives it, without a sweep's padding."""
    need(of_selected_subjects(result) if isinstance(result, xr.Dataset) else result, name, fix)
    return unpadded(result[[name]], name)[name]


def only(array: xr.DataArray, *dims: str) -> xr.DataArray:
    """The array on just these dimensions."""
    for dim in dims:
        if dim not in array.dims:
            raise InputError(
                f"This figure needs the dimension {dim!r}; the result has {listing(array.dims)}."
            )
    for dim in other_dims(array, *dims):
        if array.sizes[dim] > 1:
            choices = array[dim].values.tolist()
            raise InputError(
                f"This figure shows one {dim}. Choose it, as in result.sel({{{dim!r}: {choices[0]!r}}}), "
                f"from {listing(choices)}."
            )
    return array.squeeze(other_dims(array, *dims)).transpose(*dims)


def other_dims(array: xr.DataArray, *dims: str) -> list[str]:
    return [str(dim) for dim in array.dims if dim not in dims]


def cells(view: xr.Dataset, dims: Sequence[Hashable]) -> Iterator[tuple[str, xr.Dataset]]:
    """Each combination of these dimensions' values, with a name for it; none that only pads a sweep."""
    for index in np.ndindex(*(view.sizes[dim] for dim in dims)):
        cell = view.isel(dict(zip(dims, index, strict=True)))
        if not dims or cell.score.notnull().any() or not view.attrs.get("complete", True):
            yield ", ".join(value_name(cell, dim) for dim in dims), cell


def value_name(cell: xr.Dataset, dim: Hashable) -> str:
    """A name, such as an ROI's, stands alone. A number, a subject or a swept value says what it is."""
    value, is_name = value_of(cell, dim), isinstance(cell[dim].item(), str)
    if dim == "pair" or (is_name and dim in AXES and dim != "subject"):
        return value
    return f"{float(value):g} {_UNITS[str(dim)]}" if dim in _UNITS else f"{dim} = {value}"


def value_of(cell: xr.Dataset, dim: Hashable) -> str:
    if dim != "pair":
        return str(cell[dim].item())
    return "all classes" if np.isnan(cell.pair.item()) else pair_names(cell)[0]


def nearest(array: xr.DataArray, time: float) -> xr.DataArray:
    times = array.time.values
    slack = np.ptp(times) / (len(times) - 1) if len(times) > 1 else 0.05
    if not times.min() - slack <= time <= times.max() + slack:
        raise InputError(f"No window lies at {time:g} s. Choose from {times.min():g} to {times.max():g} s.")
    return array.sel(time=time, method="nearest")


def peak_time(result: xr.Dataset) -> float:
    """The training time of the highest score; of pairs of classes, that of their mean."""
    # One subject's pattern or RDM may be drawn at the peak of a score that all subjects share.
    shared = result.drop_vars(["null", "group_null"], errors="ignore")
    shared.attrs = {key: value for key, value in result.attrs.items() if key != ANALYSED}
    view = scores(shared, any_diagonal)[["score"]]
    view = view.mean("pair", keep_attrs=True) if "pair" in view.dims else view
    return float(at_peak(view, ["time", *other_dims(view.score, "time")]).time)


def at_time(result: xr.Dataset, array: xr.DataArray, time: float | None) -> xr.DataArray:
    """The window nearest to `time`, or that of the highest score."""
    if "time" not in array.dims:
        return array
    return nearest(array, peak_time(result) if time is None else time)


def is_difference(result: xr.Dataset) -> bool:
    return is_contrast(result) or "measure" in result.attrs
