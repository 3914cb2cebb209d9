"""One number for each combination of a sweep."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from megdask.errors import InputError, unknown
from megdask.figures import canvas
from megdask.figures.courses import MAX_LINES, significance_name
from megdask.figures.names import score_name
from megdask.figures.scores import any_diagonal, cells, other_dims, scores, without_null
from megdask.plan.axes import family_dims
from megdask.results.curves import at_peak, need
from megdask.results.subjects import of_selected_subjects

_MAX_ROWS = 40
_SECONDS = ("window.width", "window.stride", "word_duration")


def sweep(result: xr.Dataset, value: str = "score", *, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Compare the combinations of a sweep, the models of an RSA, or the numbers of states.

    Parameters
    ----------
    result : xarray.Dataset
    value : "score", "seconds" or "ceiling"
        The highest score over time, ROIs and so on, the run time, or the middle of the noise ceiling
        averaged over time. A score's marker is hollow where that peak was tested and is not significant.
    by : str, optional
        The dimension along the axis; by default the longest. The others get a colour each.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.decode(study, target="verb", sweep={"model": ["ridge", "logistic"]})
    >>> md.figures.sweep(result, "seconds").get_xlabel()
    'Run time on one core (s)'
    """
    view, name = _summary(result, value)
    dim = _axis_dim(view, by)
    series = dict(cells(view, [other for other in view.score.dims if other != dim]))
    numeric = view[dim].dtype.kind in "iuf" and view.sizes[dim] > 6
    if len(series) > MAX_LINES or (view.sizes[dim] > _MAX_ROWS and not numeric):
        raise InputError(f"{view.score.size:,} combinations are too many to tell apart. Select some.")
    height = 3.2 if numeric else 1.3 + view.sizes[dim] * min(0.3 + 0.05 * len(series), 0.6)
    ax = canvas.panel(ax, height + canvas.legend_height(list(series)))
    entries = (_curves if numeric else _rows)(ax, series, dim, name)
    entries = {label: handle for label, handle in entries.items() if label}
    if "chance" in view:
        entries["chance"] = ax.plot([], [], "_" if numeric else "|", color=canvas.GREY)[0]
    if value == "seconds":
        (ax.set_ylim if numeric else ax.set_xlim)(0, None)
    if "significant" in view:
        entries[significance_name(view)] = ax.plot([], [], "o", color=canvas.GREY)[0]
    if entries:
        canvas.legend(ax, entries)
    canvas.open_frame(ax)
    return ax


def _summary(result: xr.Dataset, value: str) -> tuple[xr.Dataset, str]:
    if value == "seconds":
        return need(result, "seconds", "a 'sweep'").to_dataset(name="score"), "Run time on one core (s)"
    if value == "ceiling":
        lower = need(of_selected_subjects(result), "ceiling_lower", "an RSA with a noise ceiling")
        middle = (lower + result.ceiling_upper) / 2
        name = f"Mean noise ceiling ({score_name(result, partial=False)})"
        return middle.mean("time").to_dataset(name="score"), name
    if value != "score":
        raise unknown("value", value, ("score", "seconds", "ceiling"))
    result = without_null(result)
    return scores(result, _peak), score_name(result) + ", at its peak" * bool(_searched_dims(result))


def _searched_dims(view: xr.Dataset) -> list[str]:
    """Those of a test's family, the last first. Numbers of states are compared like swept values."""
    return [dim for dim in reversed(family_dims(view.score.dims)) if dim != "n_states"]


def _peak(view: xr.Dataset) -> xr.Dataset:
    view = any_diagonal(view).drop_vars("p", errors="ignore")
    peak = at_peak(view, _searched_dims(view))
    return peak.drop_vars([name for name in peak.coords if name not in (*peak.dims, "metric")])


def _axis_dim(view: xr.Dataset, by: str | None) -> Hashable:
    if not (dims := other_dims(view.score)):
        raise InputError("There is nothing to compare. Give the analysis a 'sweep'.")
    if by is not None and by not in dims:
        raise unknown("dimension", by, dims)
    return by or max(dims, key=lambda dim: view.sizes[dim])


def _axis_name(dim: Hashable) -> str:
    return canvas.literal(dim, 24) + " (s)" * (dim in _SECONDS)


def _markers(ax: Axes, x: np.ndarray, y: np.ndarray, cell: xr.Dataset, number: int) -> object:
    colour = canvas.line_style(number)["color"]
    filled = cell.significant.values == 1 if "significant" in cell else np.ones(len(x), bool)
    look = {
        "marker": "osD^v<>P"[(number + number // 8) % 8],
        "color": colour,
        "linestyle": "",
        "markersize": 5,
    }
    ax.plot(x[~filled], y[~filled], markerfacecolor="white", **look)  # type: ignore[arg-type]
    return ax.plot(x[filled], y[filled], **look)[0]  # type: ignore[arg-type]


def _curves(ax: Axes, series: dict[str, xr.Dataset], dim: Hashable, name: str) -> dict[str, object]:
    entries = {}
    for number, (label, cell) in enumerate(series.items()):
        cell = cell.sortby(dim)
        x, y = cell[dim].values, cell.score.values
        ax.plot(x, y, linewidth=1, **canvas.line_style(number))
        if "chance" in cell:
            ax.plot(x, cell.chance, "_", color=canvas.GREY)
        entries[label] = _markers(ax, x, y, cell, number)
    ax.set(xlabel=_axis_name(dim), ylabel=name, xscale="log" if 0 < 100 * x[0] <= x[-1] else "linear")
    return entries


def _rows(ax: Axes, series: dict[str, xr.Dataset], dim: Hashable, name: str) -> dict[str, object]:
    """Dots, not bars: a score's axis need not start at zero."""
    entries = {}
    for number, (label, cell) in enumerate(series.items()):
        rows = np.arange(cell.sizes[dim])
        shift = 0.7 * ((number + 0.5) / len(series) - 0.5)
        if "chance" in cell:
            ax.plot(cell.chance, rows + shift, "|", color=canvas.GREY)
        entries[label] = _markers(ax, cell.score.values, rows + shift, cell, number)
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="#F2F2F2", linewidth=0, zorder=0)
    ax.set_yticks(rows, [canvas.literal(value, 30, 2) for value in cell[dim].values], fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel=name, ylabel=_axis_name(dim), ylim=(len(rows) - 0.5, -0.5))
    return entries
