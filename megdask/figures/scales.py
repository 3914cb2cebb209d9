"""Where a figure's scale is centred, and how far it reaches."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize

from megdask.figures.canvas import DIVERGING
from megdask.figures.names import RDM_CORRELATIONS, metric_key
from megdask.figures.scores import is_difference
from megdask.numerics.metrics import CORRELATION, METRICS
from megdask.results.curves import (
    is_contrast,
)
from megdask.results.sweeps import spec_of


def is_comparable(view: xr.Dataset) -> bool:
    """Whether `null` and `chance` are on the scale of `score`. Partial RSA tests another statistic."""
    if view.attrs.get("measure") == "regression":
        return True
    return not spec_of(view).get("partial", view.attrs.get("kind") == "rsa")


def chance_level(view: xr.Dataset) -> float:
    """One number for all cells; the scores' median while the statistics are unfinished."""
    if view.attrs.get("kind") == "rsa" or is_difference(view):
        return 0.0
    if "chance" in view and view.chance.notnull().any():
        return float(view.chance.mean())
    return float(view.score.median()) if view.score.notnull().any() else 0.0


def around(centre: float, values: np.ndarray) -> Normalize:
    """A colour scale that reaches equally far to both sides."""
    reach = np.abs(values[np.isfinite(values)] - centre).max(initial=0) or 1
    return Normalize(centre - reach, centre + reach)


def score_colours(view: xr.Dataset, values: np.ndarray) -> dict[str, Any]:
    """The `norm` and `cmap` of scores: white at chance, alike to both sides, within the metric's range."""
    whole = around(chance_level(view), values)
    lowest, highest = score_range(view)
    ends = np.clip([whole.vmin, whole.vmax], lowest, highest)  # type: ignore[arg-type]
    start, stop = whole(ends)
    colours = colormaps[DIVERGING](np.linspace(start, stop, 256))
    return {"norm": Normalize(*ends), "cmap": ListedColormap(colours)}


def score_range(view: xr.Dataset) -> tuple[float, float]:
    """The values that a score can take."""
    if is_contrast(view) and spec_of(view).get("covariate"):
        return CORRELATION
    key = None if is_difference(view) else metric_key(view)
    if key in RDM_CORRELATIONS:
        return CORRELATION
    return METRICS[key].limits if key in METRICS else (-np.inf, np.inf)
