"""The peak and onset of time courses, and their intervals over resampled subjects."""

import numpy as np
from scipy import special

from megdask.numerics.peaks import peak_positions


def bootstrap_shares(subjects: int, resamples: int, seed: int | tuple[int, ...]) -> np.ndarray:
    """(draw, subject) weights of a mean. The first draw has every subject once."""
    counts = np.random.default_rng(seed).multinomial(subjects, np.full(subjects, 1 / subjects), resamples)
    return np.vstack([np.ones(subjects), counts]) / subjects


def peak_and_onset(heights: np.ndarray, times: np.ndarray, fraction: float) -> np.ndarray:
    """(draw, 2). The onset is interpolated after the last window before the peak below the level."""
    draws, windows, peak = np.arange(len(heights)), np.arange(len(times)), peak_positions(heights)
    level = fraction * heights[draws, peak]
    before = np.where((heights < level[:, None]) & (windows < peak[:, None]), windows, -1).max(axis=1)
    low, high = heights[draws, before], heights[draws, before + 1]
    share = (level - low) / np.where((before >= 0) & (level > 0), high - low, np.nan)
    return np.column_stack([times[peak], times[before] + share * (times[before + 1] - times[before])])


def interval(draws: np.ndarray, confidence: float, subjects: int) -> np.ndarray:
    """The lower and the upper bounds of each column of draws; NaN where one is open.

    Plain percentiles are too narrow for few subjects, as a z interval is beside a t interval. These are
    widened by that ratio.
    """
    if subjects < 2 or not len(draws):
        return np.full((2, draws.shape[1]), np.nan)
    reach = special.stdtrit(subjects - 1, (1 + confidence) / 2) * np.sqrt(subjects / (subjects - 1))
    tail = special.ndtr(-reach)
    # A draw without an onset could lie on either side.
    low = np.quantile(np.where(np.isnan(draws), -np.inf, draws), tail, 0, method="lower")
    high = np.quantile(np.where(np.isnan(draws), np.inf, draws), 1 - tail, 0, method="higher")
    return np.where(np.isfinite([low, high]), [low, high], np.nan)


def with_mirror_image(bounds: np.ndarray, estimate: float) -> np.ndarray:
    """An interval that reaches as far to both sides of the estimate.

    Noise raises a peak, and so delays the onset. The draws repeat that bias, where they should undo it.
    """
    low, high = bounds
    reach = np.fmax(estimate - low, high - estimate)
    return np.where(np.isnan(bounds), np.nan, [estimate - reach, estimate + reach])
