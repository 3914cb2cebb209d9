"""When an effect starts and peaks, with intervals from resampling the subjects."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from megdask.errors import InputError
from megdask.results.curves import diagonal, tested
from megdask.results.sweeps import over_sweep

MAX_RESAMPLES = 100_000


def latency(
    result: xr.Dataset, fraction: float = 0.5, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
) -> xr.Dataset:
    """Peak and onset latency of the mean score over subjects; under generalization, of its diagonal.

    Parameters
    ----------
    result
        A decoding or RSA result, swept or not. Select its times first to search only those.
    fraction
        The onset is where the rise to the peak passes this share of the peak's height above chance.
    confidence
        The coverage of the percentile intervals.
    resamples, seed
        The number and the seed of the bootstrap's draws.

    Returns
    -------
    xarray.Dataset
        `peak` and `onset` in seconds and, with several subjects, `peak_low`, `peak_high`, `onset_low` and
        `onset_high`. An onset or bound that the selected times do not show is NaN.

    Examples
    --------
    >>> import megdask as md, xarray as xr
    >>> score = xr.DataArray([0.5, 0.5, 0.9, 0.6], coords={"time": [0.0, 0.1, 0.2, 0.3]})
    >>> found = md.latency(xr.Dataset({"score": score, "chance": 0.5}))
    >>> round(float(found.onset), 3), float(found.peak)
    (0.15, 0.2)
    """
    _check(result, fraction, confidence, resamples)
    estimate = partial(_estimate, fraction, confidence, resamples, seed)
    found = over_sweep(result[["score", "chance"]], partial(_latencies, estimate))
    found.attrs = {"units": "s", "fraction": fraction, "confidence": confidence, "resamples": resamples}
    return found


def _latencies(estimate: Callable, part: xr.Dataset) -> xr.Dataset:
    curves = diagonal(tested(part, group=False))
    if "subject" not in curves.dims:
        curves = curves.expand_dims("subject")
    score, chance = xr.broadcast(curves.score.compute(), curves.chance.compute())
    found = xr.apply_ufunc(
        partial(estimate, curves.time.values),
        score,
        chance,
        input_core_dims=[["subject", "time"]] * 2,
        output_core_dims=[["latency"]],
        vectorize=True,
        keep_attrs=False,
    )
    names = ["peak", "onset", "peak_low", "onset_low", "peak_high", "onset_high"]
    latencies = found.assign_coords(latency=names).to_dataset("latency")
    return latencies[names if score.sizes["subject"] > 1 else names[:2]]


def _check(result: xr.Dataset, fraction: float, confidence: float, resamples: int) -> None:
    if not isinstance(result, xr.Dataset) or not {"score", "chance"} <= set(result.data_vars):
        raise InputError(
            "latency needs one analysis's result, with its score and chance: pass results[name]."
        )
    if not result.score.sizes.get("time"):
        raise InputError("This result has no time course. Pass a decoding or RSA result with its windows.")
    if not result.attrs.get("complete", True):
        raise InputError("This result is unfinished. Run its job again to finish it.")
    for name, value in {"fraction": fraction, "confidence": confidence}.items():
        if not 0 < value < 1:
            raise InputError(f"{name}: got {value!r}. Give a number between 0 and 1.")
    if not isinstance(resamples, int | np.integer) or not 1 <= resamples <= MAX_RESAMPLES:
        raise InputError(f"resamples: got {resamples!r}. Give a whole number from 1 to {MAX_RESAMPLES:,}.")


def _estimate(
    fraction: float,
    confidence: float,
    resamples: int,
    seed: int,
    times: np.ndarray,
    scores: np.ndarray,
    chance: np.ndarray,
) -> np.ndarray:
    """Peak and onset of (subject, time) scores, then their lower bounds, then their upper bounds."""
    subjects = np.isfinite(scores).any(axis=1)
    windows = np.isfinite(scores[subjects]).all(axis=0)
    if not subjects.any() or not windows.any():
        return np.full(6, np.nan)
    count, cells = subjects.sum(), np.ix_(subjects, windows)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), resamples)
    shares = np.vstack([np.ones(count), draws]) / count
    heights = scores[cells] - np.nanmean(chance[cells], axis=1, keepdims=True)
    found = _peak_and_onset(shares @ heights, times[windows], fraction)
    # A draw without an onset could lie on either side.
    early, late = (np.where(np.isnan(found[1:]), unknown, found[1:]) for unknown in (-np.inf, np.inf))
    tail = (1 - confidence) / 2
    bounds = np.append(
        np.quantile(early, tail, 0, method="lower"), np.quantile(late, 1 - tail, 0, method="higher")
    )
    return np.append(found[0], np.where(np.isfinite(bounds) & (count > 1), bounds, np.nan))


def _peak_and_onset(heights: np.ndarray, times: np.ndarray, fraction: float) -> np.ndarray:
    """(draw, 2). The onset is interpolated after the last window before the peak below the level."""
    draws, windows, peak = np.arange(len(heights)), np.arange(len(times)), heights.argmax(axis=1)
    level = fraction * heights[draws, peak]
    before = np.where((heights < level[:, None]) & (windows < peak[:, None]), windows, -1).max(axis=1)
    low, high = heights[draws, before], heights[draws, before + 1]
    share = (level - low) / np.where((before >= 0) & (level > 0), high - low, np.nan)
    return np.column_stack([times[peak], times[before] + share * (times[before + 1] - times[before])])
