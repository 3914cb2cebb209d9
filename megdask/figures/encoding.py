"""What each set of predictors explains of its own."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from megdask.figures.courses import time_course
from megdask.figures.scores import scores
from megdask.plan.axes import family_dims
from megdask.results.curves import at_peak, need, prefixed


def unique_shares(result: xr.Dataset, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw each set of predictors' unique R² over time, with its significant spans.

    Of several channels, places or frequencies, each set is drawn where its own share peaks.

    Parameters
    ----------
    result : xarray.Dataset
        An encoding with `unique: true`.
    ax : matplotlib.axes.Axes, optional
    **options
        Those of `time_course`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.encode(study, predictors=["verb", "voice"], unique=True, pool=True)
    >>> md.figures.unique_shares(result).get_ylabel()
    'Unique R²'
    """
    need(result, "unique", "an encoding with 'unique: true'")
    shares, lines = prefixed(result, "unique"), {}
    places = [dim for dim in family_dims(shares.score.dims) if dim != "time"]
    for name in shares.predictor.values.ravel().tolist():
        share = shares.sel(predictor=name, drop=True) if "predictor" in shares.dims else shares
        view = scores(share.drop_vars("null", errors="ignore"))[["score"]]
        peak = at_peak(view, [*(dim for dim in view.dims if dim not in places), *places])
        best = {dim: peak[dim].item() for dim in places}
        lines[" at ".join([name, *map(str, best.values())])] = share.sel(best)
    return time_course(lines, ax=ax, **options)
