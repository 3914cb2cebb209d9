"""Latencies of made-up time courses whose onset and peak are known."""

import numpy as np
import pytest
import xarray as xr

import megdask as md

TIMES = np.arange(60) / 100
RAMP = np.interp(TIMES, [0.1, 0.3, 0.5], [0, 0.2, 0])  # half its height at 0.2 s


def result(heights, dims=("subject", "time")):
    score = xr.DataArray(0.5 + heights, dims=dims).assign_coords(time=TIMES)
    return xr.Dataset({"score": score, "chance": xr.full_like(score, 0.5)})


def test_finds_the_peak_and_interpolates_the_onset():
    found = md.latency(result(RAMP, ["time"]), fraction=0.33)
    assert {name: float(value) for name, value in found.items()} == pytest.approx(
        {"peak": 0.3, "onset": 0.166}
    )


def test_intervals_cover_the_true_latencies():
    rng = np.random.default_rng(0)
    heights = RAMP * rng.uniform(0.5, 1.5, (200, 20, 1)) + rng.normal(0, 0.03, (200, 20, 60))
    found = md.latency(result(heights, ["metric", "subject", "time"]), resamples=300)
    assert ((found.peak_low <= 0.3) & (found.peak_high >= 0.3)).mean() > 0.9
    assert ((found.onset_low <= 0.2) & (found.onset_high >= 0.2)).mean() > 0.9
    assert (found.onset_high - found.onset_low).median() < 0.03


def test_generalization_uses_the_diagonal():
    matrices = result(np.diag(RAMP) + np.eye(60, k=5), ["time", "test_time"]).assign_coords(test_time=TIMES)
    assert float(md.latency(matrices).onset) == pytest.approx(0.2)
    assert float(md.latency(matrices.sel(time=slice(0.05, None))).onset) == pytest.approx(0.2)


def test_missing_subjects_windows_and_rois_are_left_out():
    heights = np.tile(RAMP, (3, 3, 1))
    heights[0, 0] = heights[0, :, 1::2] = heights[1, 1:] = heights[2] = np.nan
    found = md.latency(result(heights, ["roi", "subject", "time"]))
    np.testing.assert_allclose(found.onset, [0.2, 0.2, np.nan])
    np.testing.assert_allclose(found.peak_low, [0.3, np.nan, np.nan])


@pytest.mark.parametrize("heights", [RAMP + 1, RAMP - 1])
def test_no_onset_without_a_rise_from_chance(heights):
    found = md.latency(result(np.tile(heights, (3, 1))))
    assert np.isnan([found.onset, found.onset_low, found.onset_high]).all()


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda r: {"verb": r}, {}, "results\\[name\\]"),
        (lambda r: r.isel(time=0), {}, "no time course"),
        (lambda r: r.assign_attrs(complete=False), {}, "unfinished"),
        (lambda r: r, {"confidence": 95}, "between 0 and 1"),
        (lambda r: r, {"resamples": -1}, "whole number"),
    ],
)
def test_bad_input_is_refused(change, keys, message):
    with pytest.raises(md.InputError, match=message):
        md.latency(change(result(RAMP, ["time"])), **keys)
