"""A result in a few rows: each time course's peak, and where it is significant."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.results.combine import ALL
from megdask.results.curves import Results, contrasts, diagonal, has_diagonal, named, need, pair_names, tested
from megdask.results.sweeps import combinations, spec_of

COLUMNS = ("peak", "time", "test_time", "chance", "p", "significant", "spans")
Row = dict[Hashable, Any]


def peaks(result: Results, group: bool = True) -> pd.DataFrame:
    """Tabulate the peak of each time course, and its significant spans.

    Parameters
    ----------
    result : xarray.Dataset, or mapping of name to xarray.Dataset
        The result of any analysis, swept or not. Of a generalization matrix the diagonal is used; where
        there is none, the best test time.
    group : bool
        Where there are several subjects, tabulate their mean in place of each one's score. The mean of a
        selection of the subjects has no test.

    Returns
    -------
    pandas.DataFrame
        A row per analysis, metric, model or contrast, ROI and so on, with those labels; then `peak`, its
        `time`, its `test_time` where that is another, and `chance` and the corrected `p` there; whether any
        window is `significant` (None without a test); and `spans`, the first and last window centre of each
        significant run. Unfinished time courses are left out.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.peaks(md.decode(study, target="verb"))["metric"].tolist()
    ['rank_accuracy']
    """
    rows = [
        ({"analysis": name} if name else {}) | row
        for name, own in named(result).items()
        for row in _rows(own, group)
    ]
    keys = dict.fromkeys(key for row in rows for key in row)
    labels = [key for key in keys if key not in COLUMNS]
    figures = [name for name in COLUMNS if name != "test_time" or name in keys]
    table = pd.DataFrame(rows, columns=[*labels, *figures])
    return table.fillna({dim: ALL for dim in ("subject", "roi", "pair") if dim in table})


def labels_of(row: Row) -> Row:
    """What a row of `peaks` is about."""
    return {key: value for key, value in row.items() if key not in COLUMNS and not pd.isna(value)}


def span_caveat(result: xr.Dataset) -> list[str]:
    """What a reader of this result's significant spans must know, if anything."""
    spec = spec_of(result)
    clustered = spec["permutations"] and spec["correction"] in ("cluster", "tfce") and "time" in result.dims
    caveat = "A cluster test shows that there is an effect; its spans do not locate the onset or the end."
    return [caveat] if clustered else []


def _rows(result: xr.Dataset, group: bool) -> Iterator[Row]:
    need(result, "score", "an analysis with scores")
    result = result.drop_vars("null", errors="ignore")
    for scores in [result, contrasts(result)] if "subject_difference" in result else [result]:
        for swept, part in combinations(scores):
            view = tested(part, group and "group_score" in part).compute()
            yield from (swept | row for row in _part_rows(view))


def _part_rows(view: xr.Dataset) -> Iterator[Row]:
    view = _one_time_axis(view) if "time" in view.dims else view.expand_dims("time").assign(time=[np.nan])
    dims = [dim for dim in view.score.dims if dim != "time"]
    labels = [pair_names(view) if dim == "pair" else view[dim].values.tolist() for dim in dims]
    arrays = {
        "peak" if name == "score" else name: array.broadcast_like(view.score).transpose(*dims, "time").values
        for name, array in view.items()
    }
    for index in np.ndindex(*map(len, labels)):
        if not np.isnan(arrays["peak"][index]).all():
            row = {dim: label[i] for dim, label, i in zip(dims, labels, index, strict=True)}
            yield row | _row({name: array[index] for name, array in arrays.items()}, view.time.values)


def _one_time_axis(view: xr.Dataset) -> xr.Dataset:
    """`test_time` becomes a variable where it is not the training time."""
    if "test_time" in view.dims and not has_diagonal(view):
        best = view.isel(test_time=view.score.fillna(-np.inf).argmax("test_time")).reset_coords("test_time")
        return best.assign(significant=view.significant.any("test_time")) if "significant" in best else best
    if "paired_time" in view.coords and (abs(view.paired_time - view.time) > 1e-9).any():
        return view.assign(test_time=view.paired_time)
    return diagonal(view)


def _row(course: dict[Hashable, np.ndarray], times: np.ndarray) -> Row:
    known = ~np.isnan(course["peak"])
    course, times = {name: values[known] for name, values in course.items()}, times[known]
    best = course["peak"].argmax()
    row: Row = {
        name: float(course[name][best]) for name in ("peak", "test_time", "chance", "p") if name in course
    }
    row |= {"time": float(times[best]), "significant": None, "spans": []}
    if "significant" in course and not np.isnan(row.get("p", 0)):
        edges = np.flatnonzero(np.diff(course["significant"], prepend=False, append=False)).reshape(-1, 2)
        spans = [(float(times[first]), float(times[stop - 1])) for first, stop in edges]
        row |= {"significant": bool(spans), "spans": [span for span in spans if not np.isnan(span[0])]}
    return row
