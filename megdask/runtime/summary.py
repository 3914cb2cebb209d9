"""A result in a few rows: each time course's peak, and where it is significant."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

COLUMNS = ("peak", "time", "chance", "p", "significant", "spans")


def peaks(result: xr.Dataset, group: bool = True) -> pd.DataFrame:
    """Tabulate the peak of each time course, and its significant spans.

    Parameters
    ----------
    result : xarray.Dataset
        The result of any analysis, swept or not. Of a generalization matrix the diagonal is used; where
        the two time axes differ, the best test time.
    group : bool
        Where there are several subjects, tabulate the group's score in place of each subject's.

    Returns
    -------
    pandas.DataFrame
        A row per metric or model, ROI and so on, with those labels; then `peak`, its `time`, and `chance`
        and the corrected `p` there; whether any window is `significant` (None without a test); and `spans`,
        the first and last window centre of each significant run. Unfinished time courses are left out.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.peaks(md.decode(study, target="verb"))["metric"].tolist()
    ['rank_accuracy']
    """
    prefix = "group_" if group and "group_score" in result and result.sizes.get("subject", 1) > 1 else ""
    correction = result.attrs.get("spec", {}).get("correction")
    names = {"peak": "score", "chance": "chance", "p": f"p_{correction}", "significant": "significant"}
    found = {column: result[prefix + name] for column, name in names.items() if prefix + name in result}
    courses = xr.Dataset(found).reset_coords(drop=True).compute()
    courses = _one_time_axis(courses) if "time" in courses.dims else courses.expand_dims(time=[np.nan])
    dims = [dim for dim in courses.peak.dims if dim != "time"]
    arrays = {
        name: array.broadcast_like(courses.peak).transpose(*dims, "time").values
        for name, array in courses.items()
    }
    labels, times = [courses[dim].values.tolist() for dim in dims], courses.time.values
    rows = [
        {dim: label[i] for dim, label, i in zip(dims, labels, index, strict=True)}
        | _row({name: array[index] for name, array in arrays.items()}, times)
        for index in np.ndindex(*map(len, labels))
        if not np.isnan(arrays["peak"][index]).all()
    ]
    return pd.DataFrame(rows, columns=[*dims, *COLUMNS])


def _one_time_axis(courses: xr.Dataset) -> xr.Dataset:
    if "test_time" not in courses.dims:
        return courses
    times, tested = courses.time.values, courses.test_time.values
    if len(times) == len(tested) and np.allclose(times, tested):
        return courses.isel(test_time=xr.DataArray(np.arange(len(times)), dims="time"), drop=True)
    best = courses.isel(test_time=courses.peak.fillna(-np.inf).argmax("test_time"), drop=True)
    return best.assign(significant=courses.significant.any("test_time")) if "significant" in best else best


def _row(course: dict[Hashable, np.ndarray], times: np.ndarray) -> dict[Hashable, Any]:
    # In a sweep, the times that only other combinations have must not break a span.
    known = ~np.isnan(course["peak"])
    course, times = {name: values[known] for name, values in course.items()}, times[known]
    best = course["peak"].argmax()
    row: dict[Hashable, Any] = {
        name: float(course[name][best]) for name in ("peak", "chance", "p") if name in course
    }
    row |= {"time": float(times[best]), "significant": None, "spans": []}
    if "significant" in course and not np.isnan(row.get("p", 0)):
        edges = np.flatnonzero(np.diff(course["significant"], prepend=False, append=False)).reshape(-1, 2)
        spans = [(float(times[first]), float(times[stop - 1])) for first, stop in edges]
        row |= {"significant": bool(spans), "spans": [span for span in spans if not np.isnan(span[0])]}
    return row
