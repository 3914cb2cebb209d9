"""A contrast's difference with its clusters, its Bayes factors, and its subjects against a covariate."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from megdask.errors import InputError
from megdask.figures import canvas
from megdask.figures.canvas import GREY, Colours, Onsets
from megdask.figures.courses import finish, lines_of, time_course
from megdask.figures.maps import generalization
from megdask.figures.names import capitalised, metric_key, metric_name, time_name
from megdask.figures.scores import at_time, first_metric, only
from megdask.results.clusters import cited_clusters
from megdask.results.curves import OneOrNamed, diagonal, is_contrast, named, need, with_scores
from megdask.results.sweeps import spec_of

_LABELLED_CLUSTERS = 4
_WEAK_EVIDENCE = 3
"""By convention, a Bayes factor between this and its inverse favours neither side."""


def difference(
    contrast: OneOrNamed, *, onsets: Onsets = (), colours: Colours = None, ax: Axes | None = None
) -> Axes:
    """Draw a contrast over time with its interval. Behind one line, significant clusters are shaded.

    A contrast of generalization matrices is drawn as a matrix. The parameters are those of `time_course`.

    Examples
    --------
    >>> import megdask as md, numpy as np, xarray as xr
    >>> scores = xr.DataArray(np.random.default_rng(0).normal(size=(12, 20)), dims=("subject", "time"))
    >>> md.figures.difference(md.contrast(scores, scores**2)).get_ylabel()
    'Difference in score'
    """
    first, *others = (first_metric(_checked(each)) for each in named(contrast).values())
    if "test_time" in first.dims and not others:
        ax = generalization(first, onsets=onsets, ax=ax)
        ax.set_title(canvas.literal(first.attrs["title"], 48), loc="left", fontsize="small")
        return ax
    ax = time_course(contrast, onsets=onsets, colours=colours, ax=ax)
    if not others and first.difference.size == first.sizes["time"]:
        _shade_clusters(ax, first)
    return ax


def _checked(contrast: xr.Dataset) -> xr.Dataset:
    if not is_contrast(contrast):
        raise InputError("This figure draws a contrast. Make one with md.contrast, or 'kind: contrast'.")
    return with_scores(contrast)


def _shade_clusters(ax: Axes, contrast: xr.Dataset) -> None:
    times = contrast.time.values
    edges, (low, high) = canvas.edges(times), ax.get_ylim()
    significant = [cluster for _, cluster in cited_clusters(contrast) if cluster["significant"]]
    for number, cluster in enumerate(significant):
        first, last = np.searchsorted(times, [cluster["start"], cluster["stop"]])
        start, stop = edges[first], edges[last + 1]
        ax.axvspan(start, stop, color="#EEEEEE", linewidth=0, zorder=0, gid="cluster")
        if number < _LABELLED_CLUSTERS:
            _label_cluster(ax, start, stop, f"p = {cluster['p']:.2g}", number)
    headroom = 0.07 * min(len(significant), _LABELLED_CLUSTERS)
    ax.set_ylim(low, high + headroom * (high - low))


def _label_cluster(ax: Axes, start: float, stop: float, text: str, row: int) -> None:
    """Each has a row of its own, and starts at the side of its cluster that has room."""
    is_early = start + stop < sum(ax.get_xlim())
    place: dict[str, Any] = {"ha": "left" if is_early else "right", "va": "top", "fontsize": "small"}
    ax.text(
        start if is_early else stop,
        0.99 - 0.06 * row,
        f" {text} ",
        transform=ax.get_xaxis_transform(),
        **place,
    )


def bayes_factors(
    contrast: OneOrNamed, *, onsets: Onsets = (), colours: Colours = None, ax: Axes | None = None
) -> Axes:
    """Draw a contrast's Bayes factors over time. Above 1 they favour an effect, and below 1 none.

    The parameters are those of `time_course`.

    Examples
    --------
    >>> import megdask as md, numpy as np, xarray as xr
    >>> scores = xr.DataArray(np.random.default_rng(0).normal(size=(12, 20)), dims=("subject", "time"))
    >>> md.figures.bayes_factors(md.contrast(scores, chance=0)).get_yscale()
    'log'
    """
    contrasts = {name: _checked(each) for name, each in named(contrast).items()}
    lines = lines_of({name: each.assign(score=each.bayes_factor) for name, each in contrasts.items()})
    ax = canvas.panel(ax, 2.8 + canvas.legend_height(list(lines)))
    entries: dict[str, Any] = {}
    for (name, (view, _)), style in zip(lines.items(), canvas.line_styles(list(lines), colours), strict=True):
        (entries[name],) = ax.plot(view.time, view.score, marker="o", markersize=2.5, linewidth=1, **style)
    shade: dict[str, Any] = {"color": GREY, "alpha": 0.15, "linewidth": 0}
    entries["weak evidence (1/3 to 3)"] = ax.axhspan(1 / _WEAK_EVIDENCE, _WEAK_EVIDENCE, **shade)
    ax.axhline(1, color=GREY, linewidth=0.8, linestyle=(0, (4, 2)))
    ax.set(
        xlabel=time_name(next(iter(contrasts.values()))), ylabel="Bayes factor for an effect", yscale="log"
    )
    ax.set_ylim(min(ax.get_ylim()[0], 0.08), max(ax.get_ylim()[1], 12))
    ax.yaxis.set_minor_locator(NullLocator())
    finish(ax, entries, onsets)
    return ax


def covariate(
    contrast: xr.Dataset, *, time: float | None = None, colours: Colours = None, ax: Axes | None = None
) -> Axes:
    """Draw each subject's score in one window against the covariate, with their line and its corrected p.

    Parameters
    ----------
    contrast : xarray.Dataset
        A contrast with a `covariate`. Of a generalization matrix the diagonal is used.
    time : float, optional
        In seconds; by default the peak of any significant windows, or else of all. A peak overstates r.
    colours : colour, optional
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md, numpy as np, xarray as xr
    >>> scores = xr.DataArray(np.random.default_rng(0).normal(size=(12, 20)), dims=("subject", "time"))
    >>> ageing = md.contrast(scores.assign_coords(age=scores.subject + 20), covariate="age")
    >>> md.figures.covariate(ageing).get_xlabel()
    'age'
    """
    contrast = _checked(contrast)
    x = need(contrast, "covariate", "a contrast with 'covariate'").values
    cells = diagonal(first_metric(contrast))
    if cells.significant.any():
        contrast = contrast.assign(score=contrast.score.where(contrast.significant))
    y = only(at_time(contrast, cells.subject_difference, time), "subject")
    cell = cells.sel(time=y.time) if "time" in cells.dims else cells
    (style,), known = canvas.line_styles([""], colours), y.notnull().values
    ax = canvas.panel(ax, 3.2, 3.8)
    ax.scatter(x, y, 22, color=style["color"], linewidths=0, zorder=3)
    ends = np.array([x[known].min(), x[known].max()])
    ax.plot(ends, np.polyval(np.polyfit(x[known], y[known], 1), ends), linewidth=1.2, **style)
    when = f"{float(y.time):.4g} s: " if "time" in y.coords else ""
    p = cell[f"p_{spec_of(contrast)['correction']}"].item()
    ax.set_title(
        f"{when}r = {cell.difference.item():.2f}, corrected p = {p:.2g}", loc="left", fontsize="small"
    )
    ax.set(xlabel=canvas.literal(contrast.attrs["covariate"], 40), ylabel=_subject_value_name(contrast))
    canvas.open_frame(ax)
    return ax


def _subject_value_name(contrast: xr.Dataset) -> str:
    name = metric_name(metric_key(contrast))
    if len(contrast.attrs["sides"]) == 2:
        return f"Difference in {name}"
    has_chance = contrast.attrs["shared_keys"] or spec_of(contrast)["chance"]
    return capitalised(name) + " less chance" * bool(has_chance)
