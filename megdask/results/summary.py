"""A result in a few rows: each time course's peak, and where it is significant."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.numerics.peaks import peak_positions
from megdask.numerics.slices import true_spans
from megdask.plan.axes import separate_dims
from megdask.results.combine import ALL
from megdask.results.curves import (
    OneOrNamed,
    at_peak,
    cell_labels,
    diagonal,
    has_diagonal,
    heights,
    score_views,
)

COLUMNS = ("peak", "time", "test_time", "low", "high", "chance", "p", "bayes_factor", "significant", "spans")
_OPTIONAL = ("test_time", "low", "high", "bayes_factor")
Row = dict[Hashable, Any]


def peaks(result: OneOrNamed, group: bool = True) -> pd.DataFrame:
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
        `time`, its `test_time` where that is another, and `chance` and the corrected `p` there; whether the
        peak is `significant` (None without a test); and `spans`, the first and last window centre of each
        significant run. Of tied peaks, the middle of the longest run is taken. A contrast peaks where it is
        largest in a tested direction, and adds its `low`, `high` and `bayes_factor` there; an RSA with
        `intervals` adds `low` and `high`. Unfinished time courses are left out.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.peaks(md.decode(study, target="verb"))["metric"].tolist()
    ['rank_accuracy']
    """
    rows = [labels | row for labels, view in score_views(result, group) for row in _rows(view)]
    absent = [name for name in _OPTIONAL if not any(name in row for row in rows)]
    return as_frame(rows, [name for name in COLUMNS if name not in absent])


def as_frame(rows: Sequence[Row], figures: Sequence[Hashable]) -> pd.DataFrame:
    """The rows' labels, then their `figures`. A row without a subject or ROI is about `all` of them."""
    labels = [key for key in dict.fromkeys(key for row in rows for key in row) if key not in figures]
    table = pd.DataFrame(rows, columns=[*labels, *figures])
    named = [dim for dim in separate_dims(labels) if not pd.api.types.is_numeric_dtype(table[dim])]
    return table.fillna(dict.fromkeys(named, ALL))


def labels_of(row: Row) -> Row:
    """What a row of `peaks` is about."""
    return {key: value for key, value in row.items() if key not in COLUMNS and not pd.isna(value)}


def each_map(view: xr.Dataset, dims: Sequence[str]) -> Iterator[tuple[Row, dict[Hashable, np.ndarray]]]:
    """For each cell of the score's other dimensions: its labels, and every variable over `dims`."""
    outer = [dim for dim in view.score.dims if dim not in dims]
    labels = [cell_labels(view, dim) for dim in outer]
    arrays = {
        name: array.broadcast_like(view.score).transpose(*outer, *dims).values for name, array in view.items()
    }
    for index in np.ndindex(*map(len, labels)):
        if not np.isnan(arrays["score"][index]).all():
            row = {dim: names[position] for dim, names, position in zip(outer, labels, index, strict=True)}
            yield row, {name: array[index] for name, array in arrays.items()}


def _rows(view: xr.Dataset) -> Iterator[Row]:
    view = view.drop_vars("null", errors="ignore").compute()
    if "significant" in view:
        view = view.assign(in_span=view.significant)
    view = _one_time_axis(view) if "time" in view.dims else view.expand_dims("time").assign(time=[np.nan])
    for labels, course in each_map(view.assign(height=heights(view)), ["time"]):
        yield labels | _row(course, view.time.values)


def _one_time_axis(view: xr.Dataset) -> xr.Dataset:
    """`test_time` becomes a variable where it is not the training time."""
    if "test_time" in view.dims and not has_diagonal(view):
        best = at_peak(view, ["test_time"]).reset_coords("test_time")
        return best.assign(in_span=view.in_span.any("test_time")) if "in_span" in best else best
    if "paired_time" in view.coords and not np.allclose(view.paired_time, view.time, rtol=0):
        return view.assign(test_time=view.paired_time)
    return diagonal(view)


def _row(course: dict[Hashable, np.ndarray], times: np.ndarray) -> Row:
    known = ~np.isnan(course["score"])
    course, times = {name: values[known] for name, values in course.items()}, times[known]
    best = peak_positions(course["height"])
    row: Row = {name: float(course[name][best]) for name in (*_OPTIONAL, "chance", "p") if name in course}
    row |= {"peak": float(course["score"][best]), "time": float(times[best])}
    if "significant" not in course or np.isnan(row.get("p", 0)):
        return row | {"significant": None, "spans": []}
    return row | {"significant": bool(course["significant"][best]), "spans": _spans(course["in_span"], times)}


def _spans(significant: np.ndarray, times: np.ndarray) -> list[tuple[float, float]]:
    spans = [(float(times[first]), float(times[stop - 1])) for first, stop in true_spans(significant)]
    return [span for span in spans if not np.isnan(span[0])]
