"""Encoding against scikit-learn, on simulated and on real recordings."""

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from tests.analyses.decode.designs import study_of
from tests.analyses.decode.test_sources import REGION, planted  # noqa: F401
from tests.analyses.encode.encodings import design_of, encoded, encoding_plan
from tests.in_memory import evaluate
from tests.references import encoding as slow

NAMES = np.array([f"s{number:02}" for number in range(30)])
PENALTIES = {"alpha": [0.1, 10, 1000]}


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """30 stimuli with 1 to 4 trials. `wide` has more predictors than that; one is constant and one a copy."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("words")
    wide = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 50)) + 0.3 * rng.normal(size=(30, 50))
    wide = pd.DataFrame(np.column_stack([wide, np.ones(30), wide[:, 0]]), NAMES)
    wide.to_csv(folder / "wide.csv", index_label="stimulus")
    wide.to_csv(folder / "vectors.txt", sep=" ", header=False)
    index = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 5, 30)))
    table = pd.DataFrame({"stimulus": NAMES[index], "kind": np.array(list("abc"))[index % 3], "index": index})
    table["letters"] = 1e6 + np.round(wide[0].values + rng.normal(size=30))[index]
    drive = np.column_stack([zscore(table["letters"]), zscore(wide.values[index, :2])])
    data = np.einsum("ip,pct->ict", drive, rng.normal(size=(3, 5, 3)) * [0, 0.5, 2])
    data = (1e-6 * (data + 50 + rng.normal(size=data.shape))).astype(np.float32)
    return study_of(folder, {"a": (data, table)}), data.astype(float), table, wide, folder


def reference(design, X, Y, penalties, sets=None):
    """r, r2 and each fold's predictions of (trial, target) values."""
    predicted, weights, folds = np.empty(Y.shape), design.test.weights, []
    splits = list(design.splits(design.scheme.partition))
    for _, train, test, inner, *_ in splits:
        predicted[test] = slow.ridge(X[train], Y[train], X[test], penalties, inner, weights[train], sets)[0]
        folds.append(slow.correlations(predicted[test], Y[test], weights[test]))
    r2 = r2_score(Y, predicted, sample_weight=weights, multioutput="raw_values")
    return np.mean(folds, axis=0), r2, predicted


@pytest.mark.parametrize("kind", ["columns", "table", "frame", "words", "banded"])
def test_scores_and_null_are_scikit_learns(words, kind):
    study, data, table, wide, folder = words
    meaning = {
        "columns": "kind",
        "table": folder / "wide.csv",
        "words": {"words": "stimulus", "vectors": folder / "vectors.txt"},
    }.get(kind, wide)
    keys = {
        "predictors": {"length": "letters", "meaning": meaning},
        "model": PENALTIES,
        "banded": kind == "banded",
    }
    plan = encoding_plan(study, **keys, metrics=["r", "r2"], permutations=2)
    result, design = evaluate(plan, block=2).squeeze("subject"), design_of(plan)
    second = pd.get_dummies(table["kind"]).values if kind == "columns" else wide.values[table["index"]]
    X = np.column_stack([table["letters"], second]).astype(float)
    sets = np.minimum(np.arange(X.shape[1]), 1) if kind == "banded" else None
    true, moved = design.labellings(None)[0][:, 0], design.labellings(range(2))[0][:, 1]
    taken_from = np.array([np.flatnonzero(true == row)[0] for row in moved])
    assert pd.Series(moved).groupby(table["stimulus"]).nunique().max() == 1 and (moved != true).any()
    for ours, predictors in ((result.score, X), (result.null[1], X[taken_from])):
        r, r2, _ = reference(design, predictors, data.reshape(len(data), -1), PENALTIES["alpha"], sets)
        np.testing.assert_allclose(ours.values.reshape(2, -1), [r, r2], atol=2e-4)
    for split in design.splits(design.scheme.partition):
        assert not set(table["stimulus"][split.train]) & set(table["stimulus"][split.test])


def test_unique_is_the_difference_of_two_fits_and_its_null_moves_residuals(words):
    study, data, table, wide, _ = words
    keys = {"predictors": {"length": "letters", "meaning": wide[[0, 1]]}, "model": PENALTIES}
    plan = encoding_plan(study, **keys, unique=True, permutations=1)
    result, design = evaluate(plan).squeeze("subject"), design_of(plan)
    X, Y = np.column_stack([table["letters"], wide.values[table["index"], :2]]), data.reshape(len(data), -1)
    whole, length, meaning = (
        reference(design, each, Y, PENALTIES["alpha"])[1] for each in (X, X[:, :1], X[:, 1:])
    )
    np.testing.assert_allclose(
        result.unique.values.reshape(2, -1), [whole - meaning, whole - length], atol=2e-4
    )
    true, moved = design.labellings(None)[0][:, 0], design.labellings(range(1))[0][:, 0]
    fitted = LinearRegression().fit(X[:, :1], X[:, 1:], design.train.weights).predict(X[:, :1])
    residuals = (X[:, 1:] - fitted)[[np.flatnonzero(true == row)[0] for row in moved]]
    permuted = reference(design, np.column_stack([X[:, 0], fitted + residuals]), Y, PENALTIES["alpha"])[1]
    np.testing.assert_allclose(result.unique_null[0, 1].values.ravel(), permuted - length, atol=2e-4)


def test_pooled_scores_match_the_patterns_of_each_roi(words):
    study, data, table, wide, _ = words
    keys = {
        "predictors": {"meaning": wide},
        "pool": True,
        "rois": {"one": ["ch0", "ch1", "ch2"], "two": ["ch2", "ch4"]},
    }
    plan = encoding_plan(study, **keys, metrics=["r", "two_vs_two", "retrieval"])
    result, design = evaluate(plan).isel(subject=0, time=1), design_of(plan)
    for roi, channels in (("one", [0, 1, 2]), ("two", [2, 4])):
        Y, pairs, ranks = data[:, channels, 1], [], []
        r, _, predicted = reference(design, wide.values[table["index"]], Y, [1.0])
        for _, train, test, *_ in design.splits(design.scheme.partition):
            scaler = StandardScaler().fit(Y[train] * 1e6)
            sides = [pd.DataFrame(scaler.transform(side[test] * 1e6)) for side in (predicted, Y)]
            sides = [side.groupby(table["index"].values[test]).mean().values for side in sides]
            pairs, ranks = pairs + slow.two_vs_two(*sides), ranks + slow.retrieval(*sides)
        np.testing.assert_allclose(
            result.score.sel(roi=roi), [r.mean(), np.mean(pairs), np.mean(ranks)], atol=1e-4
        )


def test_weights_are_in_the_units_of_signal_and_predictors(words):
    study, data, table, _, _ = words
    result = encoded(study, predictors=["letters", "kind"], weights=True).isel(subject=0, time=2)
    X = np.column_stack([table["letters"], pd.get_dummies(table["kind"])]).astype(float)
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, data[:, :, 2])
    assert result.feature.values.tolist() == ["letters", "kind=a", "kind=b", "kind=c"]
    np.testing.assert_allclose(result.weight.T, model[1].coef_ / model[0].scale_, rtol=1e-3, atol=1e-11)
    np.testing.assert_allclose(
        X @ result.weight.values + result.intercept.values, model.predict(X), rtol=1e-4
    )


def test_confounds_leave_the_signal_within_each_fold(words):
    study, data, table, wide, _ = words
    plan = encoding_plan(study, predictors={"meaning": wide[[0, 1]]}, confounds="letters")
    X, Y, confound, folds = wide.values[table["index"], :2], data[:, :, 2], table[["letters"]].values, []
    design = design_of(plan)
    for _, train, test, *_ in design.splits(design.scheme.partition):
        clean = Y - LinearRegression().fit(confound[train], Y[train]).predict(confound)
        predicted = slow.ridge(X[train], clean[train], X[test], [1.0])[0]
        folds.append(slow.correlations(predicted, clean[test], design.test.weights[test]))
    np.testing.assert_allclose(evaluate(plan).score[0, 0, :, 2], np.mean(folds, axis=0), atol=1e-4)


@pytest.mark.parametrize("instances", [None, 1, 2])
def test_a_perfect_model_reaches_the_noise_ceiling(tmp_path, instances):
    rng = np.random.default_rng(0)
    index = rng.permutation(np.repeat(np.arange(300), rng.integers(2, 6, 300)))
    table = pd.DataFrame({"stimulus": 1000 + index, "x": rng.normal(size=300)[index]})
    data = table["x"].values[:, None, None] * np.array([0.3, 1, 3]) + rng.normal(size=(len(index), 20, 3))
    study = study_of(tmp_path, {"a": (data, table)})
    result = encoded(study, predictors="x", metrics=["r", "r2"], instances=instances).mean("channel")
    np.testing.assert_allclose(result.noise_ceiling, result.score, atol=0.03)
    assert np.ptp(result.score.values) > 0.6


def test_subjects_keep_their_own_channels_and_signals_their_dimensions(tmp_path):
    rng, recordings = np.random.default_rng(0), {}
    for name, bads in (("a", ["Cz"]), ("b", [])):
        x, times = rng.uniform(0.5, 2, 40), np.arange(100) / 100
        data = rng.normal(size=(40, 4, 100))
        data[:, 0] += 2 * x[:, None] * np.sin(2 * np.pi * (20 * times + rng.random((40, 1))))
        info = mne.create_info(["Oz", "Cz", "Pz", "C3"], 100, "eeg").set_montage("biosemi32")
        recordings[name] = mne.EpochsArray(data, info, metadata=pd.DataFrame({"x": x}), verbose="error")
        recordings[name].info["bads"] = bads
    study = md.ingest(recordings, tmp_path / "study.zarr")
    keys = {"predictors": "x", "window": {"width": 0.4, "stride": 0.2}, "times": [0.2, 0.8]}
    power = md.encode(
        study, **keys, signal="power", frequencies=[8, 20], permutations=19, correction="cluster"
    )
    assert power.score.dims == ("metric", "subject", "channel", "frequency", "time")
    assert power.score.sel(channel="Cz").isnull().all(["metric", "frequency", "time"]).values.tolist() == [
        True,
        False,
    ]
    assert power.group_significant.sel(channel="Oz", frequency=20).all()
    assert (
        power.group_score.sel(frequency=20, channel="Oz").min()
        > 0.8
        > power.group_score.sel(frequency=8).max()
    )
    phase = encoded(study, **keys, signal="phase", frequencies=[20], pool=True, searchlight={"neighbours": 2})
    assert phase.score.sizes["centre"] == 4 and abs(phase.score).max() < 0.4
    rois = {"back": ["Oz", "Pz"], "side": ["C3", "Pz"]}
    covariance = encoded(study, **keys, signal="covariance", pool=True, rois=rois).group_score
    assert covariance.sel(roi="back").min() > covariance.sel(roi="side").max()


def test_each_source_has_a_score_and_regions_their_mean(planted):  # noqa: F811
    keys = {"predictors": "y", "rois": "aparc", "where": {"subject": "a"}}
    each, pooled = (encoded(planted[0], **keys, pool=pool).score.squeeze() for pool in (False, True))
    np.testing.assert_allclose(
        each.groupby("source_roi").mean().sel(source_roi=pooled.roi), pooled, atol=1e-6
    )
    assert pooled.idxmax("roi") == REGION or pooled.sel(roi=REGION) > pooled.quantile(0.95)


def test_regions_that_a_dropped_subject_lacked_are_not_left_empty(planted, real_data, tmp_path):  # noqa: F811
    _, recordings, inverse, _, _ = planted
    folder, path = real_data / "source_space", tmp_path / "study.zarr"
    regions = mne.read_labels_from_annot("fsaverage5", subjects_dir=folder, verbose="error")[:2]
    md.ingest({name: recordings[name] for name in "ab"}, path)
    md.attach_sources(path, {"a": inverse}, folder, "fsaverage5", labels=regions)
    study = md.attach_sources(path, {"b": inverse}, folder, "fsaverage5", labels=regions[:1])
    keys = {"predictors": "y", "rois": "aparc", "output": tmp_path / "results.zarr"}
    md.encode(study, **keys)
    with pytest.raises(md.InputError, match="dimension 'source' changed"):
        md.encode(study, where={"subject": "a"}, **keys)


def test_association_strength_in_a_real_reader(real_data):
    (file,) = real_data.glob("priming_n400/*-epo.fif")
    epochs = mne.read_epochs(file, verbose="error")
    result = md.encode(epochs, predictors="FAS", blocks=None).squeeze()
    X, Y = epochs.metadata[["FAS"]].values, epochs.get_data(result.channel.values.tolist()).reshape(200, -1)
    folds = [
        slow.correlations(
            make_pipeline(StandardScaler(), Ridge()).fit(X[train], Y[train]).predict(X[test]), Y[test]
        )
        for train, test in KFold(5).split(X)
    ]
    np.testing.assert_allclose(result.score.values.ravel(), np.mean(folds, axis=0), atol=1e-4)
    best = result.score.isel(result.score.argmax(...))
    print(f"\nFAS fits best at {best.channel.item()}, {best.time.item()} s: r = {best.item():.3f}")
    assert 0.3 <= best.time <= 0.5


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (lambda wide: {"predictors": {"a": wide[1:]}}, "no row for the stimuli 's00'"),
        (
            lambda wide: {"predictors": {"a": wide.assign(b=["x", *range(29)])}},
            "'s00' has 'x' in the column 'b'",
        ),
        (lambda wide: {"predictors": {"a": wide}, "stimulus": None}, "Name the column"),
        (lambda _: {"predictors": "letters", "confounds": "letters"}, "follows wholly from the confounds"),
        (lambda _: {"predictors": "kind", "where": {"kind": "a"}}, "same predictors"),
        (lambda _: {"predictors": "letters", "metrics": "two_vs_two"}, "pool: true"),
        (
            lambda _: {"predictors": "letters", "metrics": "two_vs_two", "pool": True, "cv": "leave-one-out"},
            "held out together",
        ),
        (lambda _: {"predictors": "letters", "unique": True}, "two or more"),
        (lambda _: {"predictors": "letters", "signal": "csp"}, "contrasts classes"),
        (lambda _: {"predictors": "leters"}, "Did you mean 'letters'"),
    ],
)
def test_refusals(words, keys, cause):
    with pytest.raises(md.InputError, match=cause):
        md.encode(words[0], **keys(words[3]))


def test_a_stored_encoding_is_extended_swept_and_reported(words, tmp_path):
    keys = {"predictors": ["letters", "kind"], "unique": True, "sweep": {"model.alpha": [1, 100]}}
    md.encode(words[0], **keys, permutations=3, output=tmp_path / "results.zarr")
    extended = md.encode(words[0], **keys, permutations=6, output=tmp_path / "results.zarr")
    fresh = md.encode(words[0], **keys, permutations=6)
    for name in ("score", "null", "unique_null", "unique_p", "p_cluster"):
        np.testing.assert_allclose(extended[name], fresh[name], atol=1e-6)
    assert "Ridge regression predicted" in md.report(tmp_path / "results.zarr").read_text()
