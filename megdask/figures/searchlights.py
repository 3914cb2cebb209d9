"""Scores of each sensor or source, on the scalp and on the cortex."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from megdask.errors import InputError
from megdask.figures import canvas, head
from megdask.figures.names import score_name
from megdask.figures.scales import score_colours
from megdask.figures.scores import courses, nearest, only, peak_time, without_null
from megdask.figures.surfaces import (
    SIDES,
    Hemisphere,
    brain_panels,
    draw_brain,
    scale_below,
    surface,
)
from megdask.results.curves import need

_MOST_COLUMNS = 5


def scalp(result: xr.Dataset, times: float | Sequence[float] | None = None, *, ax: Any = None) -> Figure:
    """Draw the scores of a searchlight or an encoding model on the head. Significant sensors are ringed.

    Subjects are averaged. Of sensors of one type at one place, the higher score is shown.

    Parameters
    ----------
    result : xarray.Dataset
        With the dimension `centre` or `channel`.
    times : float or list of float, optional
        Window centres in seconds; by default where the score peaks.
    ax : Axes or array of Axes, optional
        One subplot to divide, or axes for each sensor type and time.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=48, sfreq=10)
    >>> result = md.decode(study, target="verb", times=[1, 1.2], searchlight={"neighbours": 3})
    >>> md.figures.scalp(result, 1.2).axes[0].get_title()
    '1.2 s'
    """
    view = courses(without_null(result))
    dim = "centre" if "centre" in view.dims else "channel"
    need(view, f"{dim}_type", "a 'searchlight' over sensors, or an encoding model of channels")
    chosen = np.atleast_1d(peak_time(result) if times is None else times)
    types = _placed_types(view, dim)
    if len(types) == 1 or len(chosen) == 1:
        shape = -(-len(types) * len(chosen) // _MOST_COLUMNS), min(len(types) * len(chosen), _MOST_COLUMNS)
    else:
        shape = len(types), len(chosen)
    axes = canvas.panels(ax, *shape, (1.9 * shape[1] + 1, 2.1 * shape[0]))
    colours = ScalarMappable(**score_colours(view, view.score.values))
    maps = [(kind, part, time) for kind, part in types.items() for time in chosen]
    for panel, (kind, part, time) in zip(axes.flat, maps, strict=False):
        scores, significant = _window(part, dim, time)
        _draw_sensors(panel, head.positions(part, dim), scores.values, significant, colours)
        panel.set_title(f"{kind}, " * (len(types) > 1) + f"{float(scores.time):.4g} s", fontsize="medium")
    for panel in axes.flat[len(maps) :]:
        panel.set_axis_off()
    axes[0, 0].figure.colorbar(colours, ax=axes, shrink=0.8, aspect=15, label=score_name(result))
    return axes[0, 0].figure


def _placed_types(view: xr.Dataset, dim: str) -> dict[str, xr.Dataset]:
    """A searchlight's MEG centres are one map, whichever channel names them."""
    types = view[f"{dim}_type"].values
    types = np.where(np.isin(types, ["mag", "grad"]), "MEG", types) if dim == "centre" else types
    members = head.mappable_types(head.positions(view, dim), types)
    if not members:
        raise InputError(
            f"A scalp map needs {head.FEWEST} or more sensors of one type with positions. Give the study "
            "a montage."
        )
    return {kind: view.isel({dim: mask}) for kind, mask in members.items()}


def _window(view: xr.Dataset, dim: str, time: float) -> tuple[xr.DataArray, np.ndarray]:
    """The scores along `dim` at one time, and which are significant."""
    scores = nearest(only(view.score, dim, "time"), time)
    if "significant" not in view:
        return scores, np.zeros(scores.size, bool)
    return scores, nearest(only(view.significant, dim, "time"), time).values == 1


def _draw_sensors(
    ax: Axes, positions: np.ndarray, scores: np.ndarray, significant: np.ndarray, colours: ScalarMappable
) -> None:
    places, place_of = np.unique(positions, axis=0, return_inverse=True)
    best, points = np.full(len(places), np.nan), head.flattened(places)
    np.fmax.at(best, place_of, scores)
    if (known := ~np.isnan(best)).sum() < head.FEWEST:
        raise InputError("Too few sensors have a score at this time to draw a map. Is the run finished?")
    head.draw_head(ax, best[known], points[known], colours)
    ringed = points[np.unique(place_of[significant])]
    ax.scatter(
        ringed[:, 0],
        ringed[:, 1],
        11,
        "white",
        edgecolors="black",
        linewidths=0.7,
        zorder=4,
        label="significant",
    )


def source_map(
    result: xr.Dataset, anatomy: Any = None, *, time: float | None = None, ax: Any = None
) -> Figure:
    """Draw the scores of a searchlight over sources on the inflated cortex, from the side and the middle.

    Subjects are averaged. With a test, only significant sources are coloured.

    Parameters
    ----------
    result : xarray.Dataset
        With ``searchlight={..., "over": "sources"}``.
    anatomy : path, optional
        The FreeSurfer subject's folder. It is not needed for fsaverage with a spacing of ico5 or less.
    time : float, optional
        A window's centre in seconds; by default where the score peaks.
    ax : Axes or array of Axes, optional
        One subplot to divide, or four axes.

    Examples
    --------
    >>> import megdask as md
    >>> md.figures.source_map(md.open_results("results.zarr")["sources"], time=0.17)  # doctest: +SKIP
    """
    view = courses(without_null(result))
    vertices = need(view, "centre_vertex", "a 'searchlight' over sources")
    scores, significant = _window(view, "centre", peak_time(result) if time is None else time)
    shown = significant if "significant" in view else scores.notnull().values
    colours = ScalarMappable(**score_colours(view, view.score.values))
    paint = dict(zip(view.centre.values[shown], colours.to_rgba(scores.values[shown]), strict=True))
    brains = [_with_sources(anatomy, side, vertices) for side in SIDES]
    axes = brain_panels(ax)
    draw_brain(axes, brains, paint)
    tested = ", where significant" * ("significant" in view)
    scale_below(axes, colours, f"{score_name(result)} at {float(scores.time):.4g} s{tested}")
    return axes[0, 0].figure


def _with_sources(anatomy: Any, side: str, vertices: xr.DataArray) -> Hemisphere:
    sources = vertices[vertices.centre_hemisphere.values == side]
    return _with_patches(surface(anatomy, side, vertices.attrs[f"{side}_size"], sources.values), sources)


def _with_patches(brain: Hemisphere, sources: xr.DataArray) -> Hemisphere:
    """Each source's region is the vertices nearest to it, unless they lie far from all sources."""
    from scipy.spatial import KDTree

    if sources.size < 2:
        return brain._replace(regions=dict(zip(sources.centre.values, sources.values[:, None], strict=True)))
    tree = KDTree(brain.points[sources.values])
    spacing = np.median(tree.query(tree.data, 2)[0][:, 1])
    owner = tree.query(brain.points, distance_upper_bound=2 * spacing)[1]
    patches = np.split(np.argsort(owner), np.cumsum(np.bincount(owner, minlength=sources.size)))
    return brain._replace(regions=dict(zip(sources.centre.values, patches, strict=False)))
