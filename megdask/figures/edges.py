"""Shade the windows that a filter's padding reaches."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from megdask.figures import canvas
from megdask.numerics.slices import true_spans

NAME = "near the epoch's edge"
_LOOK: dict[str, Any] = {
    "facecolor": (0.5, 0.5, 0.5, 0.15),
    "edgecolor": (0.4, 0.4, 0.4, 0.45),
    "hatch": "////",
    "linewidth": 0,
    "zorder": 1.2,
    "gid": "near_edge",
}


def shade_rows(ax: Axes, near_edge: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """The (row, window) cells between the borders `x` and `y`."""
    for row, bottom, top in zip(near_edge, y, y[1:], strict=False):
        for start, stop in x[true_spans(row)]:
            ax.fill_between([start, stop], bottom, top, **_LOOK)


def shade_times(
    ax: Axes, *results: xr.Dataset, name: str = "near_edge", rows: bool = False
) -> dict[str, Any]:
    """The windows that are near the edge in any result at any frequency, and their entry in a legend."""
    dim = "test_time" if name.startswith("test") else "time"
    spans = set()
    for result in results:
        if name in result.coords and dim in result[name].dims:
            near_edge = (result[name] == 1).any([other for other in result[name].dims if other != dim])
            spans |= set(map(tuple, canvas.edges(result[dim].values)[true_spans(near_edge.values)]))
    patches = [(ax.axhspan if rows else ax.axvspan)(*span, **_LOOK) for span in sorted(spans)]
    return {NAME: patches[0]} if patches else {}
