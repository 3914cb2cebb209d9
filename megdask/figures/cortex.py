"""ROI scores on the inflated cortex."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from megdask.errors import InputError, listing
from megdask.figures import canvas
from megdask.figures.courses import significance_name
from megdask.figures.names import score_name
from megdask.figures.scales import score_colours
from megdask.figures.scores import courses, nearest, only, peak_time, without_null
from megdask.figures.surfaces import (
    SIDES,
    Parcellation,
    brain_panels,
    draw_brain,
    hemisphere,
    scale_below,
)
from megdask.results.curves import OneOrNamed, named, need
from megdask.results.sweeps import spec_of

When = float | Sequence[float] | None
_MAX_OVERLAID = 3


def cortex(
    result: OneOrNamed,
    parcellation: Parcellation,
    *,
    time: When = None,
    threshold: float | None = None,
    ax: Any = None,
) -> Figure:
    """Draw each ROI's score on the inflated cortex, from the side and from the middle.

    Parameters
    ----------
    result : xarray.Dataset, or mapping of name to xarray.Dataset
        With an atlas as `rois`. Up to three analyses are overlaid: a region's colour then says which of
        them reach `threshold` there.
    parcellation : path, or list of mne.Label
        A FreeSurfer subject's folder with the atlas in `label/`, or labels on fsaverage.
    time : float or (float, float), optional
        The window at this time, or the maximum over this period; by default the window of the highest score,
        and with a `threshold` the maximum over all windows.
    threshold : float, optional
        Regions that score less stay grey. Without it, so do those that were tested and are not significant.
    ax : Axes or array of Axes, optional
        One subplot to divide, or four axes.

    Examples
    --------
    >>> import megdask as md, mne
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=24, sfreq=10, sources=2)
    >>> result = md.decode(study, target="verb", rois="aparc")
    >>> labels = [mne.Label(range(500), hemi="lh", name="superiortemporal-lh")]
    >>> md.figures.cortex(result, labels, time=[1, 2]).axes[0].get_title()
    'Left'
    """
    results = named(result)
    first = next(iter(results.values()))
    time = peak_time(first) if time is None and threshold is None else time
    table = pd.DataFrame({name: _by_region(analysis, time, threshold) for name, analysis in results.items()})
    if len(results) > 1 and (threshold is None or len(results) > _MAX_OVERLAID):
        raise InputError(f"An overlay takes up to {_MAX_OVERLAID} analyses, and needs a `threshold`.")
    brains = [hemisphere(parcellation, spec_of(first).get("rois", ""), side) for side in SIDES]
    if not any(table.index.isin(list(brain.regions)).any() for brain in brains):
        raise InputError(
            f"The parcellation has none of the ROIs {listing(table.index, 4)}. Give their atlas."
        )
    axes = brain_panels(ax)
    if len(results) > 1:
        colours = _overlay(axes, table >= threshold, f"{score_name(first)} ≥ {threshold:g}{_when(time)}")
    else:
        colours = _scale(axes, first, table.iloc[:, 0], threshold, time)
    draw_brain(axes, brains, colours)
    return axes[0, 0].figure


def _by_region(result: xr.Dataset, time: When, threshold: float | None) -> pd.Series:
    need(result, "roi", "an atlas as 'rois'")
    view = courses(without_null(result))
    shown = view.score.where(view.significant) if _shows_test(view, threshold) else view.score
    score = only(shown, "roi", "time")
    if time is not None and np.ndim(time) == 0:
        return nearest(score, time).to_series()  # type: ignore[arg-type]
    period = score if time is None else score.sel(time=slice(*time))  # type: ignore[misc]
    if not period.size:
        raise InputError(f"No window's centre lies in {time}. Give [start, stop] in seconds.")
    return period.max("time").to_series()


def _shows_test(view: xr.Dataset, threshold: float | None) -> bool:
    return threshold is None and "significant" in view and view.attrs.get("complete", True)


def _when(time: When) -> str:
    if time is None:
        return ", maximum over time"
    return f" at {time:g} s" if np.ndim(time) == 0 else ", maximum from {:g} to {:g} s".format(*time)  # type: ignore[misc]


def _scale(
    axes: np.ndarray, result: xr.Dataset, values: pd.Series, threshold: float | None, time: When
) -> dict:
    """The scale spans all windows, so that figures of different times compare."""
    view = courses(without_null(result))
    scale = ScalarMappable(**score_colours(view, view.score.values))
    test = f"\nwhere {significance_name(view)}" if _shows_test(view, threshold) else ""
    scale_below(axes, scale, score_name(result) + _when(time) + test)
    shown = values[values >= (-np.inf if threshold is None else threshold)]
    return {region: scale.to_rgba(value) for region, value in shown.items()}


def _overlay(axes: np.ndarray, reached: pd.DataFrame, title: str) -> dict:
    """Each overlap has a colour of its own: mixed colours cannot all be told apart."""
    found = {region: tuple(reached.columns[row]) for region, row in reached.iterrows() if row.any()}
    sets = dict.fromkeys([*((name,) for name in reached), *sorted(found.values(), key=len)])
    palette = dict(zip(sets, map(to_rgb, canvas.COLOURS), strict=False))
    keys = [Patch(color=colour) for colour in palette.values()]
    names = [" + ".join(canvas.literal(name, 16) for name in names) for names in palette]
    look = {"frameon": False, "fontsize": "small", "title_fontsize": "small"}
    columns = 1 if max(map(len, names)) > 34 else 2
    axes[0, 0].figure.legend(keys, names, loc="outside lower center", ncols=columns, title=title, **look)
    return {region: palette[names] for region, names in found.items()}
