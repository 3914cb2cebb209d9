"""Power and phase equal MNE's, and combine with the other keys."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import megdask as md
from megdask.features import spectral
from megdask.features.frequencies import Band, Wavelet
from megdask.numerics.filters import response_at
from tests.analyses.decode.designs import decoded, plan_of, repeated
from tests.analyses.signals.recordings import SFREQ, assert_decides_as, hard_study, ingested, rhythmic
from tests.in_memory import evaluate
from tests.references import decoding, signals

WINDOW = {"width": 0.3, "stride": 0.45}
POWER = {"signal": "power", "frequencies": [20, 11], "window": WINDOW, "cv": 3}


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    return hard_study(tmp_path_factory.mktemp("hard"))


def reference(features, labels, folds):
    return [signals.held_out(signals.then_logistic(), window, labels, folds) for window in features]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(30, 90),
    st.floats(12, 45),
    st.floats(2.3, 3),
    st.sampled_from(["morlet", "multitaper", "band"]),
    st.booleans(),
)
def test_both_ways_of_filtering_give_mnes_power(length, frequency, cycles, taper, by_matrix):
    length += 10 * (taper == "morlet")
    data = (1e-13 * (np.random.default_rng(length).normal(size=(2, 2, length)) + 300)).astype(np.float32)
    band = frequency - 12, frequency
    rhythm = Band("", *np.round(band)) if taper == "band" else Wavelet(frequency, cycles, taper)
    expected = signals.spectrum(
        data, SFREQ, np.round(band) if taper == "band" else frequency, "power", cycles, taper
    )
    samples = np.arange(0, length, 3)
    respond = response_at(rhythm.filter(SFREQ, True), samples, length, 1000 if by_matrix else 1)
    power = np.sum(respond(data.reshape(4, -1)).astype(float) ** 2, axis=(0, 1)).T
    np.testing.assert_allclose(power, expected.reshape(4, -1)[:, samples], rtol=1e-3)
    if taper != "band":
        assert rhythm.length(SFREQ) == rhythm.filter(SFREQ, True).kernels.shape[1]


@pytest.mark.parametrize("signal", ["power", "phase"])
@pytest.mark.parametrize(
    ("keys", "label", "frequency", "cycles"),
    [
        ({"frequencies": [20, 8]}, 20, 20, None),
        ({"frequencies": [20, 8], "cycles": [7, 3], "taper": "multitaper"}, 8, 8, 3),
        ({"frequencies": {"beta": [15, 25], "alpha": [8, 12]}}, "beta", (15, 25), None),
    ],
)
def test_decisions_equal_the_references(hard, signal, keys, label, frequency, cycles):
    study, good = hard
    result = decoded(study, signal=signal, window=WINDOW, cv=3, **keys)
    assert result["score"].dims == ("metric", "subject", "frequency", "time")
    for name, (data, labels, _, _) in good.items():
        values = signals.spectrum(data, SFREQ, frequency, signal, cycles, keys.get("taper", "morlet"))
        expected = reference(
            signals.features(signal, values, 30, 45), labels, result["fold"].sel(subject=name).values
        )
        assert_decides_as(result, expected, subject=name, frequency=label)


def test_joined_frequencies_and_unaveraged_windows_are_features(hard):
    study, good = hard
    window = {"width": 0.02, "stride": 0.5, "average": False}
    result = decoded(study, **POWER | {"window": window, "join_frequencies": True, "rois": {"meg": ["meg"]}})
    data, labels = good["b"][:2]
    power = np.log(
        np.concatenate([signals.spectrum(data[:, :4], SFREQ, each, "power") for each in (11, 20)], 1)
    )
    features = [power[..., start : start + 2].reshape(len(data), -1) for start in (0, 50, 100)]
    assert_decides_as(
        result, reference(features, labels, result["fold"].sel(subject="b").values), subject="b"
    )
    assert result["near_edge"].values.tolist() == [True, False, True]


def test_whole_epochs_are_filtered_then_aligned_then_averaged(tmp_path, monkeypatch):
    monkeypatch.setattr(spectral, "_SUM_BYTES", 1)  # a pass for each window
    rng = np.random.default_rng(0)
    table = repeated(rng, np.arange(12) % 2, rng.integers(2, 5, 12))
    shifts = rng.integers(20, 50, len(table))
    data = rhythmic(rng, table["y"].to_numpy(), 4)
    study = ingested(tmp_path, {"a": (data, table.assign(onset=shifts / SFREQ))}, stimulus="stimulus")
    window = {"width": 0.1, "stride": 0.2}
    result = decoded(
        study, **POWER | {"window": window}, align="onset", times=[0, 0.3], instances=1, equalize=False
    )
    power = signals.spectrum(data, SFREQ, 20, "power")
    aligned = np.stack([trial[..., shift : shift + 31] for trial, shift in zip(power, shifts, strict=True)])
    means = decoding.averages(signals.features("power", aligned, 10, 20), table["stimulus"].to_numpy(), 1)
    assert_decides_as(result, reference(means, np.arange(12) % 2, result["fold"].values[0]), frequency=20)
    assert result["near_edge"].sel(frequency=20).values.tolist() == [True, False]


def test_near_edge_marks_the_windows_that_a_longer_epoch_would_change(hard):
    study, good = hard
    near_edge = plan_of(study, signal="power", frequencies=[10, 30], cycles=5, taper="multitaper").labels[
        "near_edge"
    ]
    data = good["a"][0][:1, -1:]
    longer = np.pad(data, [(0, 0), (0, 0), (50, 50)], constant_values=1.0)
    for frequency in 10, 30:
        short, long = (
            signals.spectrum(x, SFREQ, frequency, "power", 5, "multitaper") for x in (data, longer)
        )
        changed = ~np.isclose(short, long[..., 50:-50], rtol=1e-6, atol=0).ravel()
        np.testing.assert_array_equal(near_edge.sel(frequency=frequency), changed)


def test_generalization_and_patterns_do_not_depend_on_the_blocks(hard):
    study, good = hard
    plan = plan_of(study, **POWER, generalize=True, patterns=True, permutations=3, metrics="auc")
    result, cut = evaluate(plan), evaluate(plan, block=1)
    for name in "score", "null", "pattern", "p_cluster":
        np.testing.assert_allclose(cut[name], result[name], atol=1e-6)
    data, labels = good["a"][:2]
    features = signals.features("power", signals.spectrum(data, SFREQ, 20, "power"), 30, 45)[1]
    decisions = signals.then_logistic().fit(features, labels).decision_function(features)
    pattern = result["pattern"].sel(subject="a", label="1", frequency=20).isel(time=1)
    np.testing.assert_allclose(pattern, np.cov(decisions, features.T)[0, 1:], atol=1e-3)


def test_a_window_that_cancels_the_phase_is_told(hard):
    def notes(width):
        return " ".join(
            plan_of(hard[0], signal="phase", frequencies=[10], window={"width": width}).labels.notes
        )

    assert "cancels the phase above 5 Hz" in notes(0.1)
    assert "cancels" not in notes(0.05)


def test_wavelets_do_not_tell_subjects_by_their_sampling_rate(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.permutation(np.arange(20) % 2)})
    arrays = {str(rate): md.from_array(rng.normal(size=(20, 2, rate)), table, rate) for rate in (100, 200)}
    study = md.ingest(arrays, tmp_path / "study.zarr")
    assert decoded(study, **POWER)["score"].notnull().all()
    with pytest.raises(md.InputError, match="one sampling rate"):
        plan_of(study, signal="power", frequencies=[20], subjects="across")


def test_a_flat_channel_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.permutation(np.arange(45) % 2)})
    data = np.pad(rhythmic(rng, table["y"].to_numpy(), 3), [(0, 0), (0, 2), (0, 0)])
    data[:, 4] = 0.37
    study = ingested(tmp_path, {"a": (data, table)})
    for signal in "power", "phase":
        keys = POWER | {"signal": signal}
        np.testing.assert_allclose(
            decoded(study, **keys)["decision"],
            decoded(study, **keys, channels=[0, 1, 2])["decision"],
            atol=1e-4,
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frequencies": [60]}, "60 Hz is not below the Nyquist frequency of subject 'a', 50 Hz"),
        ({"frequencies": {"gamma": [30, 50]}}, "Nyquist"),
        ({"frequencies": [4], "cycles": 7}, "lasts 2.79 s.*lowest frequency that fits is 9.3.? Hz"),
        ({"frequencies": [1e-9], "cycles": 7}, "longer than the epoch"),
        ({"frequencies": [40], "cycles": 1, "taper": "multitaper"}, "more 'cycles'"),
        ({"frequencies": None}, "needs 'frequencies'"),
        ({"frequencies": [10, 10]}, "twice"),
        ({"frequencies": [-1]}, "frequencies: got -1"),
        ({"frequencies": {"alpha": [13, 8]}}, "frequencies.alpha: the start 13"),
        ({"frequencies": {"alpha": 8}}, "frequencies.alpha: got 8"),
        ({"frequencies": {"alpha": [8, 13]}, "cycles": 3}, "shape wavelets"),
        ({"cycles": [1, 2, 3]}, "3 'cycles' for 2"),
        ({"signal": "amplitude"}, "takes no 'frequencies'"),
        ({"signal": "Powr"}, "Did you mean 'power'"),
        ({"signal": "phase", "patterns": True}, "no map"),
        ({"signal": "csp"}, "as bands"),
        ({"signal": "covariance", "frequencies": None, "window": {}}, "window.width"),
    ],
)
def test_what_cannot_be_measured_is_refused(hard, keys, message):
    with pytest.raises(md.InputError, match=message):
        plan_of(hard[0], **POWER | keys)


@pytest.mark.parametrize("taper", ["morlet", "multitaper"])
def test_the_advice_on_a_long_wavelet_works(hard, taper):
    keys = {"signal": "power", "taper": taper}
    with pytest.raises(md.InputError) as refusal:
        plan_of(hard[0], **keys, frequencies=[2], cycles=7)
    message = str(refusal.value)
    plan_of(hard[0], **keys, frequencies=[message.split("fits is ")[1].split()[0]], cycles=7)
    plan_of(hard[0], **keys, frequencies=[2], cycles=message.split("fits with 'cycles: ")[1].split("'")[0])
