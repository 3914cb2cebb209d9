"""Scores as colours, on a scale centred on chance: time against time, and region against time."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from megdask.errors import InputError
from megdask.figures import canvas
from megdask.figures.canvas import Onsets
from megdask.figures.edges import shade_times
from megdask.figures.names import score_name, time_name
from megdask.figures.scales import chance_level, score_colours
from megdask.figures.scores import (
    cells,
    courses,
    first_metric,
    only,
    other_dims,
    scores,
    value_of,
    without_null,
)
from megdask.results.curves import OneOrNamed, named, need

MAX_ROWS = 2000
_NAMED_ROWS = 80
_NAME_LENGTH = 40


def generalization(result: xr.Dataset, *, onsets: Onsets = (), ax: Axes | None = None) -> Axes:
    """Draw a temporal generalization matrix, with its significant cells outlined.

    Of an RSA with `time_similarity`, draw how alike the RDMs of two windows are.

    Parameters
    ----------
    result : xarray.Dataset
        With one ROI and one sweep combination. Of several subjects the group is drawn.
    onsets : list of float
        Times to mark on both axes, in seconds.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.figures.generalization(md.decode(study, target="verb", generalize=True)).get_xlabel()
    'Test time (s)'
    """
    need(result, "test_time", "'generalize: true'")
    similarity = "time_similarity" in result
    view = scores(
        result[["time_similarity"]].rename(time_similarity="score") if similarity else without_null(result)
    )
    matrix = only(view.score, "time", "test_time")
    ax = canvas.panel(ax, 4.1)
    paint(ax, view, matrix, canvas.edges(matrix.test_time.values), canvas.edges(matrix.time.values))
    shade_times(ax, result, rows=True)
    shade_times(ax, result, name="test_near_edge")
    sides = ("", "") if similarity else ("Test", "Training")
    ax.set(xlabel=time_name(result, sides[0]), ylabel=time_name(result, sides[1]), box_aspect=1)
    canvas.mark_onsets(ax, onsets, rows=True)
    return ax


def region_map(result: OneOrNamed, *, onsets: Onsets = (), ax: Axes | None = None) -> Axes:
    """Draw a row of scores over time for each ROI, with the significant cells outlined.

    Rows may also be analyses, pairs of classes or sweep combinations. The parameters are those of
    `time_course`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=24, sfreq=10, sources=2)
    >>> len(md.figures.region_map(md.decode(study, target="verb", rois="aparc")).get_yticks())
    8
    """
    results = named(result)
    view, first = _rows(results), next(iter(results.values()))
    count, longest = view.sizes["row"], max(map(len, view.names.values))
    height = 1.6 + max(0.125 * min(count, _NAMED_ROWS), 0.2 * min(count, 16), 1)
    ax = canvas.panel(ax, height, max(canvas.WIDTH, 3.8 + 0.06 * longest))
    if len({score_name(result) for result in results.values()}) == 1 and "metric" in first.coords:
        view = view.assign_coords(metric=first_metric(first).metric.item())
    paint(ax, view, view.score, canvas.edges(view.time.values), np.arange(count + 1) - 0.5, score_name(first))
    ax.set(xlabel=time_name(first), ylim=(count - 0.5, -0.5))
    canvas.label_ticks(ax.yaxis, view.names.values, _NAMED_ROWS, longest)
    ax.set_title(canvas.literal(view.attrs["heading"], 48, 2), loc="left", fontsize="small")
    shade_times(ax, *results.values())
    ax.locator_params(axis="x", nbins=5)
    canvas.mark_onsets(ax, list(onsets.values()) if isinstance(onsets, dict) else onsets)
    return ax


def _rows(results: dict[str, xr.Dataset]) -> xr.Dataset:
    """The left hemisphere comes before the right."""
    views = {name: courses(without_null(result)) for name, result in results.items()}
    if sum(view.score.size // view.sizes["time"] for view in views.values()) > MAX_ROWS:
        raise InputError(f"More than {MAX_ROWS:,} rows cannot be drawn. Select some.")
    dims = {name: other_dims(view.score, "time") for name, view in views.items()}
    rows = [(name, *cell) for name, view in views.items() for cell in cells(view, dims[name])]
    rows.sort(key=lambda row: (row[1] or row[0]).endswith("-rh"))
    times = np.unique(np.concatenate([cell.time for *_, cell in rows]))
    joined = xr.concat(
        [_on_times(cell.reset_coords(drop=True), times) for *_, cell in rows], "row", data_vars="all"
    )
    names, heading = _row_names(rows, dims)
    return joined.assign_coords(names=("row", names)).assign_attrs(heading=heading)


def _row_names(rows: list[tuple[str, str, xr.Dataset]], dims: dict[str, list[str]]) -> tuple[list[str], str]:
    """Long names keep just their values, and a heading says once what those are."""
    names = [", ".join(filter(None, row[:2])) for row in rows]
    if max(map(len, names)) <= _NAME_LENGTH:
        return names, ""
    values = [[name, *(value_of(cell, dim) for dim in dims[name])] for name, _, cell in rows]
    keys = ["analysis"] * any(dims) + list(
        dict.fromkeys(dim for row_dims in dims.values() for dim in row_dims)
    )
    names = [", ".join(canvas.shortened(value, _NAME_LENGTH) for value in row if value) for row in values]
    return names, f"Rows: {', '.join(keys)}"


def _on_times(row: xr.Dataset, times: np.ndarray) -> xr.Dataset:
    """Where rows differ in their windows, each cell takes the row's own window that covers it."""
    known = row.score.notnull().values
    if not row.attrs.get("complete", True) or (known.all() and len(known) == len(times)) or known.sum() < 2:
        return row if len(known) == len(times) else row.reindex(time=times)
    windows = row.isel(time=known)
    return windows.reindex(time=times, method="nearest", tolerance=0.501 * np.diff(windows.time).max())


def paint(
    ax: Axes, view: xr.Dataset, matrix: xr.DataArray, x: np.ndarray, y: np.ndarray, name: str | None = None
) -> None:
    """Scores as colours between the edges `x` and `y`, with a colour bar and significant cells outlined."""
    chance, values = chance_level(view), matrix.values
    ax.set_facecolor("#BBBBBB")  # what is unfinished
    image = ax.pcolorfast(x, y, values, **score_colours(view, values))
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    canvas.colour_bar(ax, image, name or score_name(view)).ax.axhline(chance, color="black", linewidth=0.8)
    if "significant" in view:
        significant = only(view.significant, *map(str, matrix.dims)).reindex_like(matrix)
        _outline(ax, significant.values == 1, x, y)


def _outline(ax: Axes, inside: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """Along the cells' own borders: a contour would cut their corners, and miss a single row."""
    if inside.any():
        level, upright = _borders(inside, x, y), _borders(inside.T, y, x)[::-1]
        path = np.concatenate([level, upright], axis=1)
        ax.plot(*path, color="black", linewidth=0.7, solid_capstyle="projecting", gid="significant")


def _borders(inside: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The x and y of the level strokes between rows, with NaN between strokes."""
    border = np.diff(np.pad(inside, 1), axis=0)
    rows, columns = np.diff(border, axis=1).nonzero()
    ends = np.reshape([x[columns], y[rows]], (2, -1, 2))
    return np.pad(ends, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan).reshape(2, -1)
