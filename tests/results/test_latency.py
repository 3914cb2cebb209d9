"""Latencies of made-up time courses whose onset and peak are known."""

import os

import numpy as np
import pytest
import xarray as xr
from scipy.stats import binom

import megdask as md
from tests.analyses.contrast.scores import noise

TIMES = np.arange(60) / 100
RAMP = np.interp(TIMES, [0.1, 0.3, 0.5], [0, 0.2, 0])  # half its height at 0.2 s
WIDTH, JITTER = 0.06, 0.02
COUNT = int(os.environ.get("MEGDASK_NOISE_TESTS", 100))


def result(heights, dims=("subject", "time")):
    score = xr.DataArray(0.5 + heights, dims=dims).assign_coords(time=TIMES)
    return xr.Dataset({"score": score, "chance": xr.full_like(score, 0.5)})


def test_finds_the_peak_and_interpolates_the_onset():
    found = md.latency(result(RAMP, ["time"]), fraction=0.33)
    assert {name: float(value) for name, value in found.items()} == pytest.approx(
        {"peak": 0.3, "onset": 0.166}
    )


def people(rng, count, delay=0.0):
    """(test, subject, time) bumps of unequal height and latency in smooth noise, whose mean is known."""
    centres = 0.28 + delay + rng.normal(0, JITTER, (COUNT, count, 1))
    bumps = rng.uniform(0.1, 0.3, (COUNT, count, 1)) * np.exp(-((TIMES - centres) ** 2) / (2 * WIDTH**2))
    return bumps + 0.03 * noise(rng, COUNT, count, len(TIMES))


def named(heights, first=0):
    scores = result(heights, ["metric", "subject", "time"])
    return scores.assign_coords(subject=np.arange(heights.shape[1]) + first)


def coverage(found, name, truth):
    """An open bound, which is NaN, excludes nothing."""
    return float((~(found[f"{name}_low"] > truth + 1e-9) & ~(found[f"{name}_high"] < truth - 1e-9)).mean())


@pytest.mark.parametrize("count", [8, 20])
def test_intervals_cover_the_true_latencies_and_their_differences(count):
    rng, resamples = np.random.default_rng(count), 500
    early, late = named(people(rng, count)), people(rng, count, 0.05)
    onset = 0.28 - np.hypot(WIDTH, JITTER) * np.sqrt(2 * np.log(2))
    cases = {
        "alone": (md.latency(early, resamples=resamples), 0.28, onset),
        "paired": (md.latency(named(late), against=early, resamples=resamples), 0.05, 0.05),
        "groups": (md.latency(named(late, count), against=early, resamples=resamples), 0.05, 0.05),
    }
    for case, (found, *truths) in cases.items():
        covered = [
            coverage(found, name, truth) for name, truth in zip(("peak", "onset"), truths, strict=True)
        ]
        power = [float((found[f"{name}_low"] > 1e-9).mean()) for name in ("peak", "onset")]
        print(f"\n{count} subjects, {case}: peak and onset covered {covered}, above 0 {power}, of {COUNT}")
        assert min(covered) >= binom.ppf(0.001, COUNT, 0.945) / COUNT
        assert power[1] >= binom.ppf(0.001, COUNT, 0.75) / COUNT


def test_paired_subjects_are_resampled_together():
    heights = np.array([np.roll(RAMP, shift) for shift in range(-6, 7)])
    early, late = (result(np.roll(heights, by, 1)).assign_coords(subject=range(13)) for by in (0, 2))
    found = md.latency(late.isel(subject=slice(None, None, -1)), against=early)
    np.testing.assert_allclose(found.to_dataarray(), 0.02)
    apart = md.latency(late.assign_coords(subject=range(13, 26)), against=early)
    assert apart.onset_low < 0 < apart.onset_high
    with pytest.raises(md.InputError, match="Only one side has the subjects '0'"):
        md.latency(late.drop_sel(subject=0), against=early)
    with pytest.raises(md.InputError, match="different metrics"):
        md.latency(late.assign_coords(metric="auc"), against=early.assign_coords(metric="f1"))


def test_held_out_subjects_have_no_intervals():
    across = result(np.tile(RAMP, (3, 1))).assign_attrs(spec={"subjects": "across"})
    with pytest.raises(md.InputError, match="resamples=0"):
        md.latency(across)
    assert list(md.latency(across, resamples=0)) == ["peak", "onset"]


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
