"""An RSA's regression: how well the models' weighted sum predicts, and their weights."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from megdask.figures.courses import time_course
from megdask.results.curves import regression_scores, regression_weights


def regression(result: xr.Dataset, *, weights: bool = False, **keys: Any) -> Axes:
    """Draw the held-out correlation of the models' weighted sum over time, with its test.

    Parameters
    ----------
    result : xarray.Dataset
        An RSA with `regression`.
    weights : bool
        Draw each model's `standard_weight` instead.
    **keys
        Those of `time_course`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.rsa(study, models={"voice": "voice", "verb": "verb"}, regression=True)
    >>> md.figures.regression(result, weights=True).get_ylabel()
    'Standardised weight'
    """
    return time_course(regression_weights(result) if weights else regression_scores(result), **keys)
