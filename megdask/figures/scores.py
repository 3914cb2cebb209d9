"""From a result, or any selection of one, to the scores that a figure draws."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.colors import Normalize

from megdask.errors import InputError, listing
from megdask.figures.canvas import literal

Results = xr.Dataset | Mapping[str, xr.Dataset]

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
_TESTED = ("score", "chance", "significant", "null")


def named(results: Results) -> dict[str, xr.Dataset]:
    if isinstance(results, xr.Dataset):
        return {"": results}
    if not isinstance(results, Mapping) or not results:
        raise InputError(f"Give a result, or {{name: result}}; got {type(results).__name__}.")
    return dict(results)  # type: ignore[arg-type]


def need(result: xr.Dataset, name: str, fix: str) -> xr.DataArray:
    """A variable or coordinate of a result. `fix` names the key that makes it."""
    if not isinstance(result, xr.Dataset):
        raise InputError(f"Give one analysis's result, an xarray.Dataset; got {type(result).__name__}.")
    if name not in result.variables:
        raise InputError(f"This result has no {name!r}. It needs {fix}.")
    return result[name]


def first_metric(result: xr.Dataset) -> xr.Dataset:
    return result.isel(metric=0) if "metric" in result.dims else result


def scores(result: xr.Dataset) -> xr.Dataset:
    """The first metric's `score`, `chance`, `significant` and `null`; of several subjects, the group's."""
    need(result, "score", "an analysis with scores")
    result = first_metric(result)
    own = result[[name for name in _TESTED if name in result]]
    if "subject" not in own.score.dims:
        return own
    if own.sizes["subject"] == 1:
        return own.isel(subject=0)
    if "sweep" in own.attrs and "all" in own.subject:
        # In a sweep, the combinations that pool the subjects lie under this label.
        pooled, apart = own.sel(subject="all", drop=True), _group(result, own.drop_sel(subject="all"))
        return pooled[list(apart)].where(pooled.score.notnull(), apart)
    return _group(result, own)


def _group(result: xr.Dataset, own: xr.Dataset) -> xr.Dataset:
    group = own.drop_vars("significant", errors="ignore").mean("subject", skipna=False, keep_attrs=True)
    if "group_significant" in result and _is_whole_group(result.sel(subject=own.subject)):
        group["significant"] = result.group_significant
    return group


def _is_whole_group(result: xr.Dataset) -> bool:
    """The group's test holds for all its subjects, not for a selection of them."""
    matches = result.group_score.isnull()
    for name in {"score", "partial_statistic"} & set(result):
        matches = matches | (abs(result[name].mean("subject") - result.group_score) < 1e-5)
    return bool(matches.all())


def has_diagonal(result: xr.Dataset) -> bool:
    return "test_time" not in result.dims or np.array_equal(result.time, result.test_time)


def diagonal(result: xr.Dataset) -> xr.Dataset:
    """Of a generalization matrix, the cells that train and test at one time."""
    if "time" not in result.dims:
        raise InputError("This figure runs over time, which this result or selection lacks.")
    if not has_diagonal(result):
        raise InputError("Training and test times differ. Draw `generalization`, or select one test_time.")
    if "test_time" not in result.dims:
        return result
    places = xr.DataArray(np.arange(result.sizes["time"]), dims="place")
    along = result.drop_vars(["time", "test_time"]).isel(time=places, test_time=places)
    return along.rename(place="time").assign_coords(time=result.time.values)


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
    if dim == "pair":
        return f"{cell.stimulus_a.item()} vs {cell.stimulus_b.item()}"
    value = cell[dim].item()
    return value if isinstance(value, str) and dim in ("roi", "model") else f"{dim} = {value}"


def nearest(array: xr.DataArray, time: float) -> xr.DataArray:
    times = array.time.values
    slack = np.ptp(times) / (len(times) - 1) if len(times) > 1 else 0.05
    if not times.min() - slack <= time <= times.max() + slack:
        raise InputError(f"No window lies at {time:g} s. Choose from {times.min():g} to {times.max():g} s.")
    return array.sel(time=time, method="nearest")


def peak_time(result: xr.Dataset) -> float:
    """The training time of the highest score."""
    score = scores(result.drop_vars("null", errors="ignore"))
    score = (diagonal(score) if has_diagonal(score) else score).score
    course = score.fillna(-np.inf).max(other_dims(score, "time"))
    return float(course.time[np.argmax(course.values)])


def at_time(result: xr.Dataset, array: xr.DataArray, time: float | None) -> xr.DataArray:
    """The window nearest to `time`, or that of the highest score."""
    if "time" not in array.dims:
        return array
    return nearest(array, peak_time(result) if time is None else time)


def score_name(result: xr.Dataset) -> str:
    spec = result.attrs.get("spec", {})
    key = (
        str(first_metric(result).metric.item()) if "metric" in result.coords else spec.get("compare", "score")
    )
    name = "partial " * spec.get("partial", False) + metric_name(key)
    return name[0].upper() + name[1:]


def metric_name(key: str) -> str:
    return METRIC_NAMES.get(key, key.replace("_", " "))


def time_name(result: xr.Dataset, side: str = "") -> str:
    """The label of a time axis; `side` is "Training" or "Test"."""
    spec = result.attrs.get("spec", {})
    spec = spec | (spec.get("test") or {}) if side == "Test" else spec
    origin = "word onset" if spec.get("words") else spec.get("align")
    return f"{side} time".strip().capitalize() + (f" from {literal(origin, 24)}" if origin else "") + " (s)"


def is_comparable(view: xr.Dataset) -> bool:
    """Whether `null` and `chance` are on the scale of `score`. Partial RSA tests another statistic."""
    return not view.attrs.get("spec", {}).get("partial", view.attrs.get("kind") == "rsa")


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
