"""From a result, or any selection of one, to the scores that a figure draws."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import xarray as xr
from matplotlib.colors import Normalize

from megdask.errors import InputError, listing
from megdask.figures.canvas import literal
from megdask.results.curves import diagonal, has_diagonal, need, pair_names, tested
from megdask.results.sweeps import over_sweep, spec_of, unpadded

METRIC_NAMES = {
    "auc": "ROC AUC",
    "f1": "F1 score",
    "binding": "binding accuracy",
    "r": "Pearson r",
    "r2": "R²",
    "spearman": "Spearman correlation",
    "pearson": "Pearson correlation",
    "kendall": "Kendall's tau-b",
    "tau_a": "Kendall's tau-a",
    "rho_a": "Spearman's rho-a",
}


def first_metric(result: xr.Dataset) -> xr.Dataset:
    return result.isel(metric=0) if "metric" in result.dims else result


def scores(result: xr.Dataset, then: Callable = lambda view: view, group: bool = True) -> xr.Dataset:
    """The first metric's scores and their test, as `tested` picks them; `then` acts on each combination."""
    need(result, "score", "an analysis with scores")

    def pick(part: xr.Dataset) -> xr.Dataset:
        view = tested(part, group)
        return then(view.isel(subject=0, drop=True) if view.score.sizes.get("subject") == 1 else view)

    return over_sweep(first_metric(result), pick)


def courses(result: xr.Dataset, group: bool = True) -> xr.Dataset:
    """The `scores` over one time axis."""
    if "time" not in need(result, "score", "an analysis with scores").dims:
        raise InputError("This figure runs over time, which this result or selection lacks.")
    return scores(result, diagonal, group)


def any_diagonal(view: xr.Dataset) -> xr.Dataset:
    return diagonal(view) if has_diagonal(view) else view


def variable(result: xr.Dataset, name: str, fix: str) -> xr.DataArray:
    """A variable as `need` gives it, without a sweep's padding."""
    need(result, name, fix)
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
    value = value_of(cell, dim)
    speaks = dim == "pair" or (dim in ("roi", "model", "contrast") and isinstance(cell[dim].item(), str))
    return value if speaks else f"{dim} = {value}"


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
    score = scores(result.drop_vars("null", errors="ignore"), any_diagonal).score
    score = score.mean("pair") if "pair" in score.dims else score
    course = score.fillna(-np.inf).max(other_dims(score, "time"))
    return float(course.time[np.argmax(course.values)])


def at_time(result: xr.Dataset, array: xr.DataArray, time: float | None) -> xr.DataArray:
    """The window nearest to `time`, or that of the highest score."""
    if "time" not in array.dims:
        return array
    return nearest(array, peak_time(result) if time is None else time)


def score_name(result: xr.Dataset, partial: bool = True) -> str:
    """Without `partial`, the name of the plain correlation, as a ceiling or a contrast has it."""
    spec = spec_of(result)
    key = (
        str(first_metric(result).metric.item()) if "metric" in result.coords else spec.get("compare", "score")
    )
    if result.attrs.get("differences"):
        return f"Difference in {metric_name(key)}"
    name = "partial " * (partial and spec.get("partial", False)) + metric_name(key)
    return name[0].upper() + name[1:]


def metric_name(key: str) -> str:
    return METRIC_NAMES.get(key, key.replace("_", " "))


def time_name(result: xr.Dataset, side: str = "") -> str:
    """The label of a time axis; `side` is "Training" or "Test"."""
    spec = spec_of(result)
    spec = spec | (spec.get("test") or {}) if side == "Test" else spec
    origin = "word onset" if spec.get("words") else spec.get("align")
    return f"{side} time".strip().capitalize() + (f" from {literal(origin, 24)}" if origin else "") + " (s)"


def is_comparable(view: xr.Dataset) -> bool:
    """Whether `null` and `chance` are on the scale of `score`. Partial RSA tests another statistic."""
    return not spec_of(view).get("partial", view.attrs.get("kind") == "rsa")


def chance_level(view: xr.Dataset) -> float:
    """One number for all cells; the scores' median while the statistics are unfinished."""
    if view.attrs.get("kind") == "rsa":
        return 0.0
    if "chance" in view and view.chance.notnull().any():
        return float(view.chance.mean())
    return float(view.score.median()) if view.score.notnull().any() else 0.0


def around(centre: float, values: np.ndarray) -> Normalize:
    """A colour scale that reaches equally far to both sides."""
    reach = np.abs(values[np.isfinite(values)] - centre).max(initial=0) or 1
    return Normalize(centre - reach, centre + reach)
