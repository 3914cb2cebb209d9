"""Confounds, whitening and components equal scikit-learn's steps, fitted in each training fold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from scipy.linalg import fractional_matrix_power
from sklearn.covariance import ledoit_wolf
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import megdask as md
from megdask.fitting.confounds import confound_strata
from megdask.numerics import projections
from megdask.numerics.fold import Fold
from tests.analyses.decode.designs import decoded, plan_of, problems_of, repeated, signal, study_of
from tests.analyses.signals.recordings import assert_decides_as
from tests.in_memory import evaluate
from tests.references import decoding
from tests.references.models import reference_decisions

CONFOUNDS = ["length", "font", "twice"]
CHAINS = [
    {"confounds": CONFOUNDS},
    {"whiten": True},
    {"components": 3},
    {"confounds": CONFOUNDS, "whiten": True, "components": 0.8},
]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(60) % 3)
    length = labels + rng.normal(size=60)
    table = pd.DataFrame(
        {"y": labels, "length": length, "twice": 2e6 * length, "font": rng.choice([*"abc"], 60)}
    )
    table = table.assign(name=np.array([*"xyz"])[labels], code=labels**2 + 0.5, half=np.arange(60) % 2)
    table = table.assign(slip=[*length[1:].astype(str), "n.a"], gaps=np.where(table["half"], length, np.nan))
    data = signal(rng, labels, 8, 3) + length[:, None, None] * rng.normal(size=(8, 3))
    data -= data.mean(1, keepdims=True)
    return study_of(tmp_path_factory.mktemp("chain"), {"a": (data, table)}), data, table


def regressors(table):
    return pd.get_dummies(table[["length", "font"]]).to_numpy(float)


def through_chain(windows, nuisance, train, confounds=None, whiten=False, components=None):
    """(window, sample, feature) -> for each training window, (test window, sample, feature)."""
    if confounds:
        windows = np.stack(
            [X - LinearRegression().fit(nuisance[train], X[train]).predict(nuisance) for X in windows]
        )
    scalers = [StandardScaler().fit(X[train]) for X in windows]
    scaled = [np.stack([scaler.transform(X) for X in windows]) for scaler in scalers]
    if whiten:
        covariance = np.mean([ledoit_wolf(X[time, train])[0] for time, X in enumerate(scaled)], axis=0)
        scaled = [X @ fractional_matrix_power(covariance, -0.5) for X in scaled]
    if components:
        fits = [PCA(components, svd_solver="full").fit(X[time, train]) for time, X in enumerate(scaled)]
        scaled = [np.stack([pca.transform(rows) for rows in X]) for pca, X in zip(fits, scaled, strict=True)]
    return scaled


def reference(windows, nuisance, labels, folds, model="logistic", penalty=1.0, **chain):
    """(window, test window, sample, class)"""
    found = np.empty((len(windows), len(windows), len(labels), labels.max() + 1))
    for fold in np.unique(folds):
        train = folds != fold
        for time, X in enumerate(through_chain(windows, nuisance, train, **chain)):
            test = X[:, ~train].reshape(-1, X.shape[2])
            decisions = decoding.decisions(model, penalty, X[time, train], labels[train], test)
            found[time][:, ~train] = decisions.reshape(len(windows), (~train).sum(), -1)
    return found


def diagonal(decisions):
    return np.einsum("ttsc->tsc", decisions)


@given(st.integers(3, 30), st.integers(1, 30), st.sampled_from([1, 2, 0.5, 0.9]))
def test_the_numerics_equal_scikit_learns(samples, features, components):
    rng = np.random.default_rng(features)
    train, test = (
        rng.normal(size=(samples, features)) @ rng.normal(size=(features,) * 2),
        rng.normal(size=(4, features)),
    )
    train -= train.mean(0)
    np.testing.assert_allclose(projections.ledoit_wolf(train), ledoit_wolf(train)[0], atol=1e-9)
    expected = PCA(min(components, features), svd_solver="full").fit(train).transform(test)
    np.testing.assert_allclose(
        np.abs(projections.ComponentFold(Fold(train, test), components).test), np.abs(expected), atol=1e-8
    )


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("model", "penalty"), [("logistic", 1.0), ("lda", np.nan)])
def test_decisions_equal_the_references(recording, chain, model, penalty):
    study, data, table = recording
    result = decoded(study, cv=3, model=model, **chain)
    windows, folds = data.transpose(2, 0, 1), result["fold"].values[0]
    expected = reference(windows, regressors(table), table["y"].to_numpy(), folds, model, penalty, **chain)
    assert_decides_as(result, diagonal(expected))


@pytest.mark.parametrize("chain", CHAINS)
def test_a_pairs_null_generalizes_as_the_reference_in_any_blocks(recording, chain):
    study, data, table = recording
    keys = {"cv": 3, "pairwise": True, "generalize": True, "permutations": 2, "metrics": "auc", **chain}
    null = evaluate(plan_of(study, **keys), block=2)["null"].isel(pair=1, permutation=1).squeeze()
    design = problems_of(study, **keys)[0].between(0, 2).design
    labels, rows, folds = design.labellings(range(1, 2))[0][:, 0], design.train.rows, np.empty(40, int)
    for split in design.splits(design.scheme.partition):
        folds[split.test] = split.fold
    decisions = reference(data[rows].transpose(2, 0, 1), regressors(table)[rows], labels, folds, **chain)[
        ..., 1
    ]
    by_fold = [
        np.apply_along_axis(lambda values, test=test: roc_auc_score(labels[test], values[test]), 2, decisions)
        for test in (folds == fold for fold in range(3))
    ]
    np.testing.assert_allclose(null, np.mean(by_fold, axis=0), atol=1e-6)


def test_cross_decoding_takes_the_training_sides_slopes(recording):
    study, data, table = recording
    result = decoded(study, where={"half": 0}, test={"where": {"half": 1}}, **CHAINS[-1])
    labels, windows = table["y"].to_numpy(), data.transpose(2, 0, 1)
    expected = reference(windows, regressors(table), labels, table["half"].to_numpy(), **CHAINS[-1])
    assert_decides_as(result, diagonal(expected)[:, 1::2])


def test_patterns_and_weights_pass_through_the_chain(recording):
    study, data, table = recording
    every, labels, X = np.ones(60, bool), table["y"].to_numpy(), data[..., 1]
    for chain, wanted in (CHAINS[-1], "patterns"), ({"whiten": True, "components": 3}, "weights"):
        result = decoded(study, cv=2, **chain, **{wanted: True}).isel(time=1, subject=0)
        features = through_chain(data.transpose(2, 0, 1), regressors(table), every, **chain)[1][1]
        decisions = reference_decisions("logistic", 1.0, features, labels, features)
        if wanted == "patterns":
            np.testing.assert_allclose(result["pattern"], np.cov(decisions.T, X.T)[:3, 3:], atol=1e-3)
        else:
            np.testing.assert_allclose(
                X @ result["weight"].values.T + result["intercept"].values, decisions, atol=1e-3
            )


def test_confounds_come_out_of_tangent_vectors(recording, tmp_path):
    table, rng = recording[2], np.random.default_rng(1)
    data = rng.normal(size=(60, 3, 20)) * np.exp(
        table["length"].to_numpy()[:, None, None] * [[0.3], [0], [0]]
    )
    keys = {"signal": "covariance", "window": {"width": 2}, "cv": 3, "confounds": CONFOUNDS, "components": 4}
    result = decoded(study_of(tmp_path, {"a": (data, table)}), **keys)
    folds, matrices, expected = (
        result["fold"].values[0],
        Covariances("oas").transform(data),
        np.empty((60, 3)),
    )
    for fold in range(3):
        vectors = TangentSpace().fit(matrices[folds != fold]).transform(matrices)[None]
        found = reference(
            vectors, regressors(table), table["y"].to_numpy(), folds, confounds=True, components=4
        )
        expected[folds == fold] = found[0, 0, folds == fold]
    assert_decides_as(result, expected)


def test_each_concatenated_subject_has_its_own_confounds_and_whitener(tmp_path):
    rng, labels, recordings = np.random.default_rng(2), np.arange(18) % 2, {}
    for name, channels in ("a", 4), ("b", 5):
        table = repeated(rng, labels, 3).assign(speed=rng.normal(size=54))
        recordings[name] = (
            signal(rng, table["y"].to_numpy(), channels, 2) + table["speed"].to_numpy()[:, None, None],
            table,
        )
    study = study_of(tmp_path, recordings, stimulus="stimulus")
    keys = {
        "subjects": "concatenate",
        "instances": 1,
        "cv": 3,
        "confounds": "speed",
        "whiten": True,
        "metrics": "auc",
    }
    result = decoded(study, **keys, subject_folds=True)
    folds, expected = result["fold"].values, np.empty((18, 2))
    for fold in range(3):
        train, parts = folds != fold, []
        for data, table in recordings.values():
            means = decoding.averages(data.transpose(2, 0, 1), table["stimulus"].to_numpy(), 1)
            speed = table.groupby("stimulus")[["speed"]].mean().to_numpy()
            parts.append(through_chain(means, speed, train, confounds=True, whiten=True)[0][0])
        X = np.hstack(parts)
        expected[~train] = decoding.decisions("logistic", 1.0, X[train], labels[train], X[~train])
    assert_decides_as(result.isel(time=0), expected)
    alone = decoded(study, **keys, where={"subject": "b"})["score"]
    np.testing.assert_allclose(result["subject_fold_score"].sel(left_out="a"), alone, atol=1e-6)


def test_labels_are_shuffled_within_strata_of_the_confounds(recording):
    study, _, table = recording
    labels = problems_of(study, confounds=["length", "font"], permutations=50)[0].design.labellings(
        range(50)
    )[0]
    long = table["length"].rank() > 30
    for _, stratum in table.groupby([long, "font"]):
        assert (np.sort(labels[stratum.index], axis=0) == np.sort(stratum["y"])[:, None]).all()
    assert (labels != table[["y"]].to_numpy()).mean() > 0.25


def test_many_confounds_leave_the_labels_room_to_move():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 8)), columns=[*"abcdefgh"]).assign(subject="01")
    table["item"] = [f"item {number % 100}" for number in range(200)]
    assert 10 < len(np.unique(confound_strata([*"abcdefgh", "item"], None, table))) <= 25


def test_the_audit_suggests_a_key_that_works(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(200) % 2)
    table = pd.DataFrame(
        {"y": labels, "twin": labels + 5, "font": np.where(rng.random(200) < 0.85, labels, 1 - labels)}
    )
    study = study_of(tmp_path, {"a": (rng.normal(size=(200, 2, 1)), table)})
    (advice,) = (finding for finding in md.audit(study, "y").findings if "confounds" in finding)
    assert advice.endswith("""'confounds: ["font"]'.""")
    assert advice in plan_of(study, confounds=["font"]).labels.attrs["notes"]


def test_the_result_says_how_confounds_were_read(recording):
    notes = plan_of(recording[0], confounds=["length", "font"]).labels.attrs["notes"]
    assert any("'length' (numeric), 'font' (3 categories)" in note for note in notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"confounds": "y"}, "the target follows wholly from the confounds 'y'"),
        ({"confounds": ["length", "name"]}, "follows wholly"),
        ({"confounds": "code"}, "follows wholly"),
        ({"confounds": "twice", "target": "length", "model": "ridge", "metrics": "r"}, "follows wholly"),
        ({"confounds": "lenght"}, "Did you mean 'length'"),
        ({"confounds": "slip"}, "must hold finite numbers, but holds 'n.a'"),
        ({"confounds": "gaps"}, "has no 'gaps' in trial 0"),
        ({"confounds": "font", "times": [0, 0], "test": {"times": [0.1, 0.1]}}, "changes with time"),
        ({"confounds": "font", "weights": True}, "no 'confounds'"),
        ({"components": 9}, "at most 8"),
        ({"components": 2.5}, "whole number, or a share"),
    ],
)
def test_bad_keys_are_refused(recording, keys, message):
    with pytest.raises(md.InputError, match=message):
        plan_of(recording[0], **keys)
