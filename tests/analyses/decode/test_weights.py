"""Weights, predictions from them, and the unit of a regression's pattern."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import megdask as md
from tests.analyses.decode.designs import SFREQ, decoded, signal, study_of
from tests.references import decoding as slow


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    rng, recordings = np.random.default_rng(0), {}
    for name, count in (("a", 45), ("b", 36)):
        y = rng.permutation(np.arange(count) % 3)
        table = pd.DataFrame(
            {"y": y, "size": y + rng.normal(size=count), "onset": rng.integers(0, 2, count) / SFREQ}
        )
        recordings[name] = 1e-6 * (5 + signal(rng, y, 7, 6)), table.assign(millimetres=1000 * table["size"])
    return study_of(tmp_path_factory.mktemp("weights"), recordings), recordings


@pytest.mark.parametrize(("model", "average"), [("logistic", True), ("ridge", False), ("lda", True)])
def test_predictions_are_those_of_one_fit_to_all_trials(trials, model, average):
    study, recordings = trials
    window = {"width": 0.2, "stride": 0.2, "average": average}
    result = md.decode(study, target="y", model=model, window=window, align="onset", weights=True)
    found = md.predict(result, study, subject="a")

    def features(name):
        data, table = recordings[name]
        starts = (table["onset"] * SFREQ).round().astype(int) + 2
        windows = np.stack([trial[:, start : start + 2] for trial, start in zip(data, starts, strict=True)])
        return windows.mean(2, dtype=float) if average else windows.reshape(len(data), -1).astype(float)

    value = np.nan if model == "lda" else 1.0
    expected = slow.fit_fold(
        model, [value], features("a"), recordings["a"][1]["y"].values, features("b")[None]
    )[0]
    other = found.sel(subject="b").isel(time=1)
    assert slow.disagreement(other.decision.values[:36], expected) < 1e-3
    assert other.prediction.values.tolist() == [*map(str, expected.argmax(1)), *[""] * 9]


def test_a_regressions_weights_are_in_the_recordings_units(trials):
    study, recordings = trials
    result = md.decode(study, target="size", model="ridge", metrics="r", weights=True)
    data, table = recordings["b"]
    X = data[:, :, 3].astype(float)
    scaler = StandardScaler().fit(X)
    ridge = Ridge().fit(scaler.transform(X), table["size"])
    np.testing.assert_allclose(result.weight[1, 0, :, 3], ridge.coef_ / scaler.scale_, rtol=1e-4)
    found = md.predict(result, study).prediction[1, :36, 3]
    np.testing.assert_allclose(found, ridge.predict(scaler.transform(X)), atol=1e-4)


def test_a_regressions_pattern_is_per_standard_deviation_of_the_prediction(trials):
    study, recordings = trials
    keys = {"model": "ridge", "metrics": "r", "patterns": True}
    metres, millimetres = (decoded(study, target=name, **keys).pattern for name in ("size", "millimetres"))
    np.testing.assert_allclose(millimetres, metres, rtol=1e-3, atol=1e-11)
    X = recordings["a"][0][:, :, 0].astype(float)
    scaled = StandardScaler().fit_transform(X)
    predicted = Ridge().fit(scaled, recordings["a"][1]["size"]).predict(scaled)
    slopes = np.polyfit(predicted / predicted.std(ddof=1), X, 1)[0]
    np.testing.assert_allclose(metres[0, 0, :, 0], slopes, rtol=1e-3)


def test_refusals(trials, tmp_path):
    study, recordings = trials
    result, (data, table) = md.decode(study, target="y", model="ridge", weights=True), recordings["a"]
    for cause, model, others in [
        ("weights: true", result.drop_vars("weight"), study),
        ("Name a model with subject=", result, {"c": md.from_array(data, table, SFREQ)}),
        ("lacks or has as bad", result, {"a": md.from_array(data[:, :5], table, SFREQ)}),
        ("do not cover", result, {"a": md.from_array(data[..., :3], table, SFREQ)}),
    ]:
        with pytest.raises(md.InputError, match=cause):
            md.predict(model, others)
