"""Scores over time."""

from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy.special import stdtrit

from megdask.errors import InputError, unknown
from megdask.figures import canvas
from megdask.figures.canvas import GREY, Colours, Onsets
from megdask.figures.edges import shade_times
from megdask.figures.names import score_name, time_name
from megdask.figures.scales import is_comparable, score_range
from megdask.figures.scores import cells, courses, first_metric, only, other_dims
from megdask.results.curves import OneOrNamed, is_contrast, named, with_scores
from megdask.results.sweeps import spec_of, unpadded

MAX_LINES = 16
_BAND_PERMUTATIONS = 1000
_LINES_WITH_SUBJECTS = 2
_BANDS = {"sem": "standard error", "ci": "95% confidence interval"}
_ROW = 0.028
"""The share of the axes' height that one line's significant spans take."""


class Line(NamedTuple):
    """A time course, and the (time, subject) scores whose mean it is, if it is one."""

    view: xr.Dataset
    subjects: xr.DataArray | None


def time_course(
    result: OneOrNamed,
    *,
    onsets: Onsets = (),
    subjects: bool = True,
    band: Literal["sem", "ci"] | None = "sem",
    colours: Colours = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw scores over time, with chance, the null's band, significant spans and any noise ceiling.

    There is a line per analysis, RSA model, ROI, pair of classes and sweep combination. Of a generalization
    matrix the diagonal is drawn, of several subjects the group, and of several metrics the first.

    Parameters
    ----------
    result : xarray.Dataset, or mapping of name to xarray.Dataset
    onsets : list of float, or mapping of word to float
        Times to mark, in seconds.
    subjects : bool
        Draw each subject behind one or two group lines.
    band : "sem", "ci" or None
        Around a mean over subjects, its standard error or its 95% confidence interval. A contrast, and
        an RSA with `intervals`, draw theirs. Under `subjects: across` there is none, since those scores are
        not independent.
    colours : colour, list of colours, or mapping of a line's name to its colour, optional
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.figures.time_course(md.decode(study, target="verb"), onsets=[0, 0.5, 1]).get_ylabel()
    'Rank accuracy'
    """
    if band and band not in _BANDS:
        raise unknown("band", band, _BANDS)
    results = {name: with_scores(analysis) for name, analysis in named(result).items()}
    lines, first = lines_of(results), next(iter(results.values()))
    styles = canvas.line_styles(list(lines), colours)
    ax = canvas.panel(ax, 3.2 + canvas.legend_height(list(lines)))
    entries, keys = {}, _ceiling(ax, first) if len(results) == 1 else {}
    for (name, line), style in zip(lines.items(), styles, strict=True):
        (entries[name],) = ax.plot(line.view.time, line.view.score, **style, **_dots(line.view), zorder=3)
        keys |= _chance(ax, line.view, len(lines))
    for line, style in zip(lines.values(), styles, strict=True):
        keys |= _band(ax, line, band, style["color"]) if band else {}
        if subjects and len(lines) <= _LINES_WITH_SUBJECTS:
            keys |= _subjects(ax, line, style["color"])
    if "noise ceiling" in keys and "score_half" in first:
        keys |= _halves(ax, first, styles)
    keys |= _spans(ax, [line.view for line in lines.values()], styles)
    keys |= shade_times(ax, *results.values())
    names = dict.fromkeys(map(score_name, results.values()))
    ax.set(xlabel=time_name(first), ylabel=next(iter(names)) if len(names) == 1 else "Score")
    finish(ax, entries | keys, onsets)
    return ax


def lines_of(results: dict[str, xr.Dataset]) -> dict[str, Line]:
    views = {name: courses(result) for name, result in results.items()}
    count = sum(view.score.size // view.sizes["time"] for view in views.values())
    if count > MAX_LINES:
        raise InputError(f"{count} lines are too many to tell apart. Select some, or draw `region_map`.")
    lines = {}
    for name, view in views.items():
        view = view.isel(permutation=slice(_BAND_PERMUTATIONS), missing_dims="ignore")
        by_subject, dims = courses(results[name][["score"]], group=False), other_dims(view.score, "time")
        for cell_name, cell in cells(view, dims):
            label = ", ".join(filter(None, (name, cell_name))) or view.attrs.get("title", "score")
            lines[label] = Line(unpadded(cell), _subjects_of(by_subject, cell, dims))
    return lines


def _subjects_of(by_subject: xr.Dataset, cell: xr.Dataset, dims: list[str]) -> xr.DataArray | None:
    scores = unpadded(by_subject.sel({dim: cell[dim] for dim in dims})).score
    return scores.transpose("time", "subject") if scores.sizes.get("subject", 1) > 1 else None


def _subjects(ax: Axes, line: Line, colour: Any) -> dict[str, Any]:
    if line.subjects is None:
        return {}
    faintness = min(0.3, 1 / np.sqrt(line.subjects.sizes["subject"]))
    ax.plot(line.subjects.time, line.subjects, color=colour, alpha=faintness, linewidth=0.5, gid="subject")
    return {"subjects": ax.plot([], [], color=GREY, alpha=0.5, linewidth=0.5)[0]}


def _band(ax: Axes, line: Line, band: str, colour: Any) -> dict[str, Any]:
    view, spec = line.view, spec_of(line.view)
    if is_contrast(view):
        name, low, high = f"{100 * spec['confidence']:g}% confidence interval", view.low, view.high
    elif "low" in view and view.low.notnull().any():
        name, low, high = "95% interval over subjects and stimuli", view.low, view.high
    elif line.subjects is None or spec.get("subjects") == "across":
        return {}
    else:
        name, (low, high) = _BANDS[band], _around_mean(line.subjects, band)
    low, high = np.clip([low, high], *score_range(view))
    ax.fill_between(view.time, low, high, color=colour, alpha=0.25, linewidth=0, zorder=2.5, gid="band")
    return {name: Patch(color=GREY, alpha=0.4, linewidth=0)}


def _around_mean(scores: xr.DataArray, band: str) -> tuple[xr.DataArray, xr.DataArray]:
    count, mean = scores.count("subject"), scores.mean("subject")
    freedom = (count - 1).where(count > 1)
    error = np.sqrt(((scores - mean) ** 2).sum("subject") / freedom / count)
    reach = error * stdtrit(freedom, 0.975) if band == "ci" else error
    return mean - reach, mean + reach


def _dots(line: xr.Dataset) -> dict[str, Any]:
    sparse = line.sizes["time"] < 4 or bool(line.score.isnull().any())
    return {"marker": "o" if sparse else "", "markersize": 2.5, "linewidth": 1.4}


def _chance(ax: Axes, line: xr.Dataset, among: int) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if line.sizes["time"] == 1:
        line = line.isel(time=[0, 0]).assign_coords(time=canvas.edges(line.time.values))
    if "chance" in line and line.chance.notnull().any():
        is_nominal = line.chance.attrs.get("source") == "nominal"
        name = "no effect" if is_contrast(line) else "nominal chance" if is_nominal else "chance"
        level = line.chance if is_comparable(line) else 0 * line.chance
        (keys[name],) = ax.plot(line.time, level, color=GREY, linewidth=0.8, linestyle=(0, (4, 2)))
    if "null" in line and is_comparable(line):
        low, high = np.quantile(line.null.transpose("permutation", "time").values, [0.025, 0.975], axis=0)
        if np.isfinite(low).any():
            shade = {"color": GREY, "alpha": 0.2 / among**0.7, "linewidth": 0}
            keys["95% of the null"] = ax.fill_between(line.time, low, high, **shade)
    return keys


def _ceiling(ax: Axes, result: xr.Dataset) -> dict[str, Any]:
    """It bounds a plain correlation, and not a partial one."""
    if "noise_ceiling" in result:
        return _encoding_ceiling(ax, result)
    if "ceiling_lower" not in result or spec_of(result).get("partial"):
        return {}
    result = unpadded(result[["ceiling_lower", "ceiling_upper"]], "ceiling_lower")
    if result.ceiling_lower.size > result.sizes["time"] or result.ceiling_lower.isnull().all():
        return {}
    low, high = (only(result[f"ceiling_{side}"], "time") for side in ("lower", "upper"))
    shade: dict[str, Any] = {"color": "#E6C875", "alpha": 0.45, "linewidth": 0}
    return {"noise ceiling": ax.fill_between(low.time, low, high, **shade)}


def _encoding_ceiling(ax: Axes, result: xr.Dataset) -> dict[str, Any]:
    ceiling = first_metric(result).noise_ceiling
    ceiling = ceiling.mean("subject") if "subject" in ceiling.dims else ceiling
    if ceiling.size > result.sizes["time"] or ceiling.isnull().all():
        return {}
    return {"noise ceiling": ax.plot(result.time, only(ceiling, "time"), color="#C9A227", linewidth=1)[0]}


def _halves(ax: Axes, result: xr.Dataset, styles: list[dict]) -> dict[str, Any]:
    """The ceiling bounds these, whereas `score` uses all trials and may exceed it."""
    halves = result[["score_half"]].rename(score_half="score")
    for (_, cell), style in zip(cells(halves, other_dims(halves.score, "time")), styles, strict=False):
        half = cell.score.dropna("time")
        ax.plot(half.time, half, color=style["color"], linewidth=1, linestyle=":")
    key = ax.plot([], [], color=GREY, linewidth=1, linestyle=":")[0]
    return {"on half the trials": key} if halves.score.notnull().any() else {}


def _spans(ax: Axes, lines: list[xr.Dataset], styles: list[dict]) -> dict[str, Any]:
    """A row of bars for each line that is significant anywhere, below the data."""
    found = {n: line for n, line in enumerate(lines) if "significant" in line and line.significant.any()}
    if not found:
        has_test = all("significant" in line and line.attrs.get("complete", True) for line in lines)
        return {f"nowhere {significance_name(lines[0])}": ax.plot([], [], " ")[0]} if has_test else {}
    low, high = ax.get_ylim()
    ax.set_ylim(high - (high - low) / (1 - _ROW * (len(found) + 0.5)), high)
    bar: dict[str, Any] = {"linewidth": 3.5, "solid_capstyle": "butt"}
    for row, (number, line) in enumerate(found.items()):
        heights = np.where(line.significant, _ROW * (len(found) - row), np.nan).repeat(2)
        times, colour = canvas.edges(line.time.values).repeat(2)[1:-1], styles[number]["color"]
        ax.plot(times, heights, color=colour, transform=ax.get_xaxis_transform(), gid="significant", **bar)
    key = ax.plot([], [], color=colour if len(lines) == 1 else GREY, **bar)[0]
    return {significance_name(lines[0]): key}


def significance_name(view: xr.Dataset) -> str:
    spec = spec_of(view)
    return (
        f"p ≤ {spec['alpha']:g} ({spec['correction']})"
        if {"alpha", "correction"} <= set(spec)
        else "significant"
    )


def finish(ax: Axes, entries: dict[str, Any], onsets: Onsets) -> None:
    """The frame, onsets and legend of any figure over time."""
    ax.margins(x=0)
    ax.set_xlim(ax.get_xlim())
    canvas.open_frame(ax)
    canvas.mark_onsets(ax, onsets)
    canvas.legend(ax, entries)
