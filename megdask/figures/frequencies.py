"""Scores as colours, over time and frequency."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from megdask.figures import canvas
from megdask.figures.canvas import Onsets
from megdask.figures.edges import shade_rows
from megdask.figures.maps import paint
from megdask.figures.names import time_name
from megdask.figures.scores import courses, only, without_null
from megdask.results.curves import need
from megdask.results.sweeps import unpadded

_NAMED_ROWS = 16


def time_frequency(result: xr.Dataset, *, onsets: Onsets = (), ax: Axes | None = None) -> Axes:
    """Draw a row of scores over time for each frequency or band.

    Significant cells are outlined, and those that the padding of the epoch reaches are hatched.

    Parameters
    ----------
    result : xarray.Dataset
        With the dimension `frequency`, and one place, model and sweep combination. Of several subjects the
        group is drawn, and of a generalization matrix the diagonal.
    onsets : list of float, or mapping of word to float
        Times to mark, in seconds.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=40, times=[0, 1])
    >>> result = md.decode(study, target="voice", signal="power", frequencies=[6, 12])
    >>> md.figures.time_frequency(result).get_ylabel()
    'Frequency (Hz)'
    """
    need(result, "frequency", "'signal: power' and 'frequencies'")
    view = unpadded(courses(without_null(result)))
    view = (
        view.sortby("frequency_low") if "frequency_low" in view.coords and "frequency" in view.dims else view
    )
    matrix = only(view.score, "frequency", "time")
    x, y = canvas.edges(matrix.time.values), np.arange(len(matrix) + 1) - 0.5
    ax = canvas.panel(ax, 3.2)
    paint(ax, view, matrix, x, y)
    if "near_edge" in result.coords:
        near_edge = only(result.near_edge, "frequency", "time").sel(
            frequency=matrix.frequency, time=matrix.time
        )
        shade_rows(ax, near_edge.values == 1, x, y)
    canvas.label_ticks(ax.yaxis, _row_names(matrix), _NAMED_ROWS)
    ax.set(
        xlabel=time_name(result),
        ylabel="Band (Hz)" if matrix.frequency.dtype.kind in "OUT" else "Frequency (Hz)",
    )
    if matrix.sizes["time"] == 1:
        ax.set_xticks(matrix.time.values)
    canvas.mark_onsets(ax, onsets)
    return ax


def _row_names(matrix: xr.DataArray) -> list[str]:
    names = matrix.frequency.values.tolist()
    if "frequency_low" not in matrix.coords:
        return [name if isinstance(name, str) else f"{name:.3g}" for name in names]
    edges = zip(names, matrix.frequency_low.values, matrix.frequency_high.values, strict=True)
    return [f"{canvas.shortened(name, 16)} {low:g} to {high:g}" for name, low, high in edges]
