"""When an effect starts and peaks, alone or against another, with intervals over subjects."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from megdask.errors import InputError, listing
from megdask.numerics.latencies import bootstrap_shares, interval, peak_and_onset, with_mirror_image
from megdask.results.comparable import check_independent, check_same_cells
from megdask.results.curves import diagonal, score_view
from megdask.results.sweeps import combinations, over_sweep

MAX_RESAMPLES = 100_000
_NAMES = ["peak", "onset", "peak_low", "onset_low", "peak_high", "onset_high"]


def latency(
    result: xr.Dataset,
    fraction: float = 0.5,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    *,
    against: xr.Dataset | None = None,
) -> xr.Dataset:
    """Peak and onset latency of the mean score over subjects; under generalization, of its diagonal.

    Parameters
    ----------
    result
        A result with time courses, swept or not. Select its times first to search only those.
    fraction
        The onset is where the rise to the peak passes this share of the peak's height above chance.
    confidence
        The coverage of the intervals.
    resamples, seed
        The number and the seed of the bootstrap's draws. With 0 there are no intervals.
    against
        Another result, whose latencies are subtracted: a positive difference means that `result` is later.
        It has the same subjects, who are resampled in pairs, or wholly others, who are resampled apart.

    Returns
    -------
    xarray.Dataset
        `peak` and `onset` in seconds and, with several subjects, `peak_low`, `peak_high`, `onset_low` and
        `onset_high`. An onset or bound that the selected times do not show is NaN.

    Examples
    --------
    >>> import megdask as md, xarray as xr
    >>> score = xr.DataArray([0.5, 0.5, 0.9, 0.6], coords={"time": [0.0, 0.1, 0.2, 0.3]})
    >>> late = xr.Dataset({"score": score, "chance": 0.5})
    >>> found = md.latency(late)
    >>> round(float(found.onset), 3), float(found.peak)
    (0.15, 0.2)
    >>> float(md.latency(late, against=late.roll(time=-1)).peak)
    0.1
    """
    bootstrap = _Bootstrap(fraction, confidence, resamples, seed)
    scores = _checked(result, resamples)
    if against is None:
        found = over_sweep(scores, lambda part: _latencies(bootstrap, [_heights(part)]))
    else:
        found = over_sweep(scores, partial(_differences, bootstrap, _checked(against, resamples)))
    found.attrs = {"units": "s", "fraction": fraction, "confidence": confidence, "resamples": resamples}
    return found


def _checked(result: xr.Dataset, resamples: int) -> xr.Dataset:
    if not isinstance(result, xr.Dataset) or not {"score", "chance"} <= set(result.data_vars):
        raise InputError(
            "latency needs one analysis's result, with its score and chance: pass results[name]."
        )
    if not result.score.sizes.get("time"):
        raise InputError("This result has no time course. Pass a decoding or RSA result with its windows.")
    if not result.attrs.get("complete", True):
        raise InputError("This result is unfinished. Run its job again to finish it.")
    if resamples and result.score.sizes.get("subject", 1) > 1:
        check_independent(result, "Pass resamples=0 for the latencies without intervals.")
    return result.drop_vars([name for name in result.data_vars if name not in ("score", "chance")])


@dataclass(frozen=True)
class _Bootstrap:
    fraction: float
    confidence: float
    resamples: int
    seed: int

    def __post_init__(self) -> None:
        for name, value in {"fraction": self.fraction, "confidence": self.confidence}.items():
            if not isinstance(value, float | np.floating) or not 0 < value < 1:
                hint = " Pass a second result as against=." * isinstance(value, xr.Dataset)
                raise InputError(f"{name}: got {value!r:.40}. Give a number between 0 and 1.{hint}")
        if not isinstance(self.resamples, int | np.integer) or not 0 <= self.resamples <= MAX_RESAMPLES:
            raise InputError(
                f"resamples: got {self.resamples!r}. Give a whole number from 0 to {MAX_RESAMPLES:,}."
            )

    def estimate(self, times: list[np.ndarray], paired: bool, *sides: np.ndarray) -> np.ndarray:
        """Peak and onset of (subject, time) heights, less a second side's; then their bounds, as `_NAMES`."""
        present = [np.isfinite(heights).any(axis=1) for heights in sides]
        present = [np.all(present, axis=0)] * len(sides) if paired else present
        seeds = [self.seed if paired else (self.seed, number) for number in range(len(sides))]
        draws = [
            self._draws(heights[has], centres, seed)
            for heights, has, centres, seed in zip(sides, present, times, seeds, strict=True)
        ]
        found = draws[0] if len(draws) == 1 else draws[0] - draws[1]
        fewest = min(has.sum() for has in present)
        bounds = interval(found[1:], self.confidence, fewest)
        bounds[:, 1] = with_mirror_image(bounds[:, 1], found[0, 1])
        return np.append(found[0], bounds)

    def _draws(self, heights: np.ndarray, times: np.ndarray, seed: int | tuple[int, int]) -> np.ndarray:
        """(draw, 2), of which the first is the subjects as they are."""
        windows = np.isfinite(heights).all(axis=0)
        if not len(heights) or not windows.any():
            return np.full((1 + self.resamples, 2), np.nan)
        shares = bootstrap_shares(len(heights), self.resamples, seed)
        return peak_and_onset(shares @ heights[:, windows], times[windows], self.fraction)


def _heights(part: xr.Dataset) -> xr.DataArray:
    """Each subject's time courses, less their mean chance level."""
    curves = diagonal(score_view(part, group=False)).compute()
    score, chance = xr.broadcast(curves.score, curves.chance)
    heights = score.astype(float) - chance.mean("time")
    return heights if "subject" in heights.dims else heights.expand_dims("subject")


def _differences(bootstrap: _Bootstrap, against: xr.Dataset, part: xr.Dataset) -> xr.Dataset:
    first, second = _heights(part), _heights(_same_combination(against, part))
    check_same_cells(first, second, apart_from=("subject", "time"))
    subjects, others = (set(side.subject.values.tolist()) for side in (first, second))
    if subjects != others and subjects & others:
        raise InputError(
            f"Only one side has the subjects {listing(sorted(subjects ^ others))}. Select the same subjects "
            "on both sides, or two groups that share none."
        )
    paired = subjects == others
    return _latencies(bootstrap, [first, second.sel(subject=first.subject) if paired else second], paired)


def _same_combination(against: xr.Dataset, part: xr.Dataset) -> xr.Dataset:
    """Of a swept result, the combination with the swept values of `part`."""
    values = part.attrs.get("combination", {})
    for swept, other in combinations(against):
        if swept.items() <= values.items():
            return other
    raise InputError("`against` is a sweep that `result` does not share. Select one of its combinations.")


def _latencies(bootstrap: _Bootstrap, sides: list[xr.DataArray], paired: bool = True) -> xr.Dataset:
    found = xr.apply_ufunc(
        partial(bootstrap.estimate, [side.time.values for side in sides], paired),
        *sides,
        input_core_dims=[["subject", "time"]] * len(sides),
        output_core_dims=[["latency"]],
        exclude_dims={"subject", "time"},
        vectorize=True,
        keep_attrs=False,
    )
    latencies = found.assign_coords(latency=_NAMES).to_dataset("latency")
    has_intervals = bootstrap.resamples and min(side.sizes["subject"] for side in sides) > 1
    return latencies[_NAMES if has_intervals else _NAMES[:2]]
