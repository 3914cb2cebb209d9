"""Scores over time."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from megdask.errors import InputError
from megdask.figures import canvas
from megdask.figures.canvas import GREY, Onsets
from megdask.figures.scores import (
    cells,
    courses,
    first_metric,
    is_comparable,
    only,
    other_dims,
    score_name,
    time_name,
    variable,
)
from megdask.results.curves import Results, named
from megdask.results.sweeps import spec_of, unpadded

MAX_LINES = 16
_BAND_PERMUTATIONS = 1000
_ROW = 0.028
"""The share of the axes' height that one line's significant spans take."""


def time_course(
    result: Results, *, onsets: Onsets = (), subjects: bool = True, ax: Axes | None = None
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
        Draw each subject behind a single group line.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.figures.time_course(md.decode(study, target="verb"), onsets=[0, 0.5, 1]).get_ylabel()
    'Rank accuracy'
    """
    results = named(result)
    lines, first = _lines(results), next(iter(results.values()))
    ax = canvas.panel(ax, 3.2 + canvas.legend_height(list(lines)))
    entries, keys = {}, _ceiling(ax, first) if len(results) == 1 else {}
    for number, (name, line) in enumerate(lines.items()):
        (entries[name],) = ax.plot(
            line.time, line.score, **canvas.line_style(number), **_dots(line), zorder=3
        )
        keys |= _chance(ax, line, len(lines))
    if len(lines) == 1 and subjects:
        keys |= _subjects(ax, first)
    if "noise ceiling" in keys and "score_half" in first:
        keys |= _halves(ax, first)
    keys |= _spans(ax, list(lines.values()))
    names = dict.fromkeys(map(score_name, results.values()))
    ax.set(xlabel=time_name(first), ylabel=next(iter(names)) if len(names) == 1 else "Score")
    _finish(ax, {name or "score": handle for name, handle in entries.items()} | keys, onsets)
    return ax


def _lines(results: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    views = {name: courses(result) for name, result in results.items()}
    count = sum(view.score.size // view.sizes["time"] for view in views.values())
    if count > MAX_LINES:
        raise InputError(f"{count} lines are too many to tell apart. Select some, or draw `region_map`.")
    lines = {}
    for name, view in views.items():
        view = view.isel(permutation=slice(_BAND_PERMUTATIONS), missing_dims="ignore")
        for cell_name, cell in cells(view, other_dims(view.score, "time")):
            lines[", ".join(filter(None, (name, cell_name)))] = unpadded(cell)
    return lines


def _dots(line: xr.Dataset) -> dict[str, Any]:
    sparse = line.sizes["time"] < 4 or bool(line.score.isnull().any())
    return {"marker": "o" if sparse else "", "markersize": 2.5, "linewidth": 1.4}


def _chance(ax: Axes, line: xr.Dataset, among: int) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if line.sizes["time"] == 1:
        line = line.isel(time=[0, 0]).assign_coords(time=canvas.edges(line.time.values))
    if "chance" in line and line.chance.notnull().any():
        name = "nominal chance" if line.chance.attrs.get("source") == "nominal" else "chance"
        level = line.chance if is_comparable(line) else 0 * line.chance
        (keys[name],) = ax.plot(line.time, level, color=GREY, linewidth=0.8, linestyle=(0, (4, 2)))
    if "null" in line and is_comparable(line):
        low, high = np.quantile(line.null.transpose("permutation", "time").values, [0.025, 0.975], axis=0)
        if np.isfinite(low).any():
            shade = {"color": GREY, "alpha": 0.2 / among**0.7, "linewidth": 0}
            keys["95% of the null"] = ax.fill_between(line.time, low, high, **shade)
    return keys


def _subjects(ax: Axes, result: xr.Dataset) -> dict[str, Any]:
    view = courses(result[["score"]], group=False)
    own = unpadded(next(cells(view, other_dims(view.score, "time", "subject")))[1]).score
    if "subject" not in own.dims:
        return {}
    own = own.transpose("time", "subject")
    return {"subjects": ax.plot(own.time, own, color=canvas.COLOURS[0], alpha=0.3, linewidth=0.6)[0]}


def _ceiling(ax: Axes, result: xr.Dataset) -> dict[str, Any]:
    """It bounds a plain correlation, and not a partial one."""
    if "ceiling_lower" not in result or spec_of(result).get("partial"):
        return {}
    result = unpadded(result[["ceiling_lower", "ceiling_upper"]], "ceiling_lower")
    if result.ceiling_lower.size > result.sizes["time"] or result.ceiling_lower.isnull().all():
        return {}
    low, high = (only(result[f"ceiling_{side}"], "time") for side in ("lower", "upper"))
    shade: dict[str, Any] = {"color": "#E6C875", "alpha": 0.45, "linewidth": 0}
    return {"noise ceiling": ax.fill_between(low.time, low, high, **shade)}


def _halves(ax: Axes, result: xr.Dataset) -> dict[str, Any]:
    """The ceiling bounds these, whereas `score` uses all trials and may exceed it."""
    halves = result[["score_half"]].rename(score_half="score")
    for number, (_, cell) in enumerate(cells(halves, other_dims(halves.score, "time"))):
        half, colour = cell.score.dropna("time"), canvas.line_style(number)["color"]
        ax.plot(half.time, half, color=colour, linewidth=1, linestyle=":")
    key = ax.plot([], [], color=GREY, linewidth=1, linestyle=":")[0]
    return {"on half the trials": key} if halves.score.notnull().any() else {}


def _spans(ax: Axes, lines: list[xr.Dataset]) -> dict[str, Any]:
    """A row of bars for each line that is significant anywhere, below the data."""
    found = {n: line for n, line in enumerate(lines) if "significant" in line and line.significant.any()}
    if not found:
        tested = all("significant" in line and line.attrs.get("complete", True) for line in lines)
        return {f"nowhere {significance_name(lines[0])}": ax.plot([], [], " ")[0]} if tested else {}
    low, high = ax.get_ylim()
    ax.set_ylim(high - (high - low) / (1 - _ROW * (len(found) + 0.5)), high)
    bar: dict[str, Any] = {"linewidth": 3.5, "solid_capstyle": "butt"}
    for row, (number, line) in enumerate(found.items()):
        heights = np.where(line.significant, _ROW * (len(found) - row), np.nan).repeat(2)
        times, colour = canvas.edges(line.time.values).repeat(2)[1:-1], canvas.line_style(number)["color"]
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


def _finish(ax: Axes, entries: dict[str, Any], onsets: Onsets) -> None:
    ax.margins(x=0)
    ax.set_xlim(ax.get_xlim())
    canvas.open_frame(ax)
    canvas.mark_onsets(ax, onsets)
    canvas.legend(ax, entries)


def subject_folds(result: Results, *, onsets: Onsets = (), ax: Axes | None = None) -> Axes:
    """Draw the share of the leave-one-subject-out folds that score above chance, over time.

    The parameters are those of `time_course`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=3, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.decode(study, target="verb", subjects="concatenate", instances=1, subject_folds=True)
    >>> md.figures.subject_folds(result).get_ylabel()
    'Subject folds above chance (%)'
    """
    results = named(result)
    shares = {name or "subject folds": _share_above_chance(own) for name, own in results.items()}
    ax, entries = canvas.panel(ax, 2.8 + canvas.legend_height(list(shares))), {}
    for number, (name, share) in enumerate(shares.items()):
        (entries[name],) = ax.plot(
            share.time, 100 * share, drawstyle="steps-mid", **canvas.line_style(number)
        )
    xlabel = time_name(next(iter(results.values())))
    ax.set(xlabel=xlabel, ylabel="Subject folds above chance (%)", ylim=(-3, 103))
    _finish(ax, entries, onsets)
    return ax


def _share_above_chance(result: xr.Dataset) -> xr.DataArray:
    folds = variable(first_metric(result), "subject_fold_score", "'subject_folds: true'")
    folds, chance = only(folds, "left_out", "time"), only(courses(result[["score", "chance"]]).chance, "time")
    return (folds > chance).where(folds.notnull() & chance.notnull()).mean("left_out", skipna=False)
