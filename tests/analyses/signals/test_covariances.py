"""Tangent spaces equal pyRiemann's, CSP equals MNE's, and their pipelines run as models."""

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mne.decoding import CSP, LinearModel, Scaler, Vectorizer
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import Xdawn
from pyriemann.tangentspace import TangentSpace
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from megdask.numerics import covariances
from tests.analyses.decode.designs import decoded, plan_of, problems_of, repeated
from tests.analyses.signals.recordings import SFREQ, TYPES, assert_decides_as, hard_study, ingested, rhythmic
from tests.in_memory import evaluate
from tests.references import decoding
from tests.references.models import logistic_penalty
from tests.references.signals import WithinRank, band_passed, held_out, logistic, then_logistic

BETA = (15, 25)
KEYS = {"frequencies": {"beta": BETA}, "window": {"width": 0.6, "stride": 0.6}, "cv": 3}


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    return {classes: hard_study(tmp_path_factory.mktemp("hard"), classes) for classes in (2, 3)}


def steps(signal, types, rank):
    if signal == "csp":
        return WithinRank(list(types), rank, centre=False), CSP(4)
    return WithinRank(list(types), rank, centre=True), Covariances("oas"), TangentSpace()


@pytest.mark.filterwarnings("ignore:Convergence not reached")
@given(st.integers(1, 6), st.integers(4, 60), st.integers(3, 12), st.floats(0, 2))
def test_tangent_vectors_equal_pyriemanns(channels, samples, trials, spread):
    rng = np.random.default_rng(samples)
    data = rng.normal(size=(trials, channels, samples)) * np.exp(
        spread * rng.normal(size=(trials, channels, 1))
    )
    data = 1e-13 * (rng.normal(size=(channels, channels)) + 3 * np.eye(channels)) @ data
    packed = covariances.trial_covariances(data.mT, centre=True)
    space = covariances.TangentSpace(packed, np.zeros(channels), samples)
    expected = TangentSpace().fit_transform(Covariances("oas").transform(1e13 * data))
    np.testing.assert_allclose(space.vectors, expected, atol=1e-3)
    np.testing.assert_allclose(space.transform(packed), space.vectors, atol=1e-8)


@pytest.mark.parametrize(("signal", "classes"), [("covariance", 2), ("csp", 2), ("csp", 3)])
def test_decisions_equal_the_references_within_the_rank(hard, signal, classes):
    study, good = hard[classes]
    result = decoded(study, signal=signal, **KEYS).isel(time=1)
    for name, (data, labels, types, rank) in good.items():
        window, folds = band_passed(data, SFREQ, BETA)[..., 60:], result["fold"].sel(subject=name).values
        expected = held_out(then_logistic(*steps(signal, types, rank)), window, labels, folds)
        assert_decides_as(result, expected, subject=name)


@pytest.mark.parametrize("signal", ["covariance", "csp"])
def test_the_null_refits_everything_and_generalizes(hard, signal):
    study, good = hard[2]
    keys = {"signal": signal, "window": KEYS["window"], "cv": 3, "where": {"subject": "b"}, "metrics": "auc"}
    keys |= {"rois": {"few": ["grad", "eeg"]}, "generalize": True, "permutations": 2}
    plan = plan_of(study, **keys)
    result = evaluate(plan).squeeze()
    np.testing.assert_allclose(evaluate(plan, block=1)["null"].squeeze(), result["null"], atol=1e-6)
    data, _, types, rank = good["b"]
    labels, folds = (
        problems_of(study, **keys)[0].design.labellings(range(1, 2))[0][:, 0],
        result["fold"].values,
    )
    model = then_logistic(*steps(signal, types[2:], rank - 2))
    decisions = held_out(model, data[:, 2:, :60], labels, folds, tests=data[:, 2:, 60:])[:, 1]
    expected = np.mean([roc_auc_score(labels[folds == fold], decisions[folds == fold]) for fold in range(3)])
    assert result["null"].values[1, 0, 1] == pytest.approx(expected, abs=1e-6)


def test_a_nested_search_refits_the_filters_in_its_inner_folds(hard):
    study, good = hard[2]
    data, labels = good["a"][0][:, 5:], good["a"][1]
    penalties = [0.01, 1, 100]
    keys = {"signal": "csp", "components": 3, "channels": "eeg", "model": {"C": penalties}, "cv": 3}
    keys |= {"window": {"width": 0.2, "stride": 0.4}, "where": {"subject": "a"}}
    selected, design = decoded(study, **keys)["selected"].values[0], problems_of(study, **keys)[0].design
    for split in design.splits(design.scheme.partition):
        for window, start in enumerate([0, 40, 80]):
            X, y, scores = data[split.train, :, start : start + 20], labels[split.train], []
            for penalty in penalties:
                decisions = held_out(
                    make_pipeline(CSP(3), StandardScaler(), logistic(penalty)), X, y, split.inner
                )
                inner = [split.inner == fold for fold in np.unique(split.inner)]
                scores.append(sum(decoding.rank_accuracy(decisions[rows], y[rows]) for rows in inner))
            assert selected[split.fold, window] == penalties[np.argmax(np.round(scores, 9))]
    assert len(np.unique(selected)) > 1


def test_subjects_and_bands_have_a_tangent_space_each_and_trials_are_averaged_as_covariances(tmp_path):
    rng, bands = np.random.default_rng(0), {"alpha": (8, 13), "beta": BETA}
    tables = {name: repeated(rng, np.arange(12) % 2, 3) for name in "abc"}
    data = {name: rhythmic(rng, table["y"].to_numpy(), 3, strength=0.2) for name, table in tables.items()}
    study = ingested(tmp_path, {name: (data[name], tables[name]) for name in tables}, stimulus="stimulus")
    keys = {"signal": "covariance", "frequencies": bands, "join_frequencies": True, "window": {"width": 1.2}}
    keys |= {"subjects": "concatenate", "instances": 1, "cv": 3, "metrics": "auc"}
    result = decoded(study, **keys, subject_folds=True)
    folds, labels, expected = result["fold"].values, np.arange(12) % 2, np.empty((12, 2))
    matrices = []
    for name, table in tables.items():
        for band in bands.values():
            trials = Covariances("scm").transform(band_passed(data[name], SFREQ, band))
            means = decoding.averages(trials[None], table["stimulus"].to_numpy(), 1)[0]
            matrices.append(covariances.shrunk(means, 120))
    for fold in range(3):
        vectors = np.hstack([TangentSpace().fit(each[folds != fold]).transform(each) for each in matrices])
        expected[folds == fold] = held_out(then_logistic(), vectors, labels, folds)[folds == fold]
    assert_decides_as(result, expected)
    without_a = decoded(study, **keys, where={"subject": ["b", "c"]})["score"]
    np.testing.assert_allclose(result["subject_fold_score"].sel(left_out="a"), without_a, atol=1e-6)


@pytest.mark.parametrize("signal", ["covariance", "csp"])
def test_across_subjects_everything_is_fitted_on_the_others(hard, signal):
    study, good = hard[2]
    result = decoded(study, signal=signal, subjects="across", window={"width": 1.2})
    data = np.concatenate([np.delete(good["a"][0], 3, 1), good["b"][0]])
    labels, (_, _, types, rank) = np.append(good["a"][1], good["b"][1]), good["b"]
    subjects = np.repeat([0, 1], 42)
    # Subject b lacks a direction, which the model that it trains cannot see in subject a either.
    assert_decides_as(
        result, held_out(then_logistic(*steps(signal, types, rank)), data, labels, subjects)[:42], subject="a"
    )


def test_csp_patterns_are_mnes(hard):
    study, good = hard[2]
    result = decoded(study, signal="csp", patterns=True, channels="eeg", **KEYS).isel(time=0, frequency=0)
    for name, (data, labels, _, _) in good.items():
        with mne.use_log_level("error"):
            rank = {"eeg": 4 - (name == "b")}
            csp = CSP(3, info=mne.create_info(4, SFREQ, "eeg"), rank=rank)
            expected = csp.fit(band_passed(data[:, -4:], SFREQ, BETA)[..., :60], labels).patterns_[:3]
        # MNE's filters have a power of 1 in both classes together, and ours in their mean.
        ours = result["pattern"].sel(subject=name).values
        np.testing.assert_allclose(np.abs(ours[:3]), np.abs(expected) / np.sqrt(2), rtol=5e-3, atol=1e-9)
        assert np.isnan(ours[3]).all() == (name == "b")


@pytest.mark.parametrize(("signal", "classes"), [("covariance", 2), ("csp", 2), ("csp", 3)])
def test_flat_trials_and_fewer_samples_than_channels_give_numbers(tmp_path, signal, classes):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(12) % classes)
    data = rng.normal(size=(12, 30, 8))
    data[0], data[:, 0], data[..., 4:] = 0, 0, 0
    study = ingested(tmp_path, {"a": (data, pd.DataFrame({"y": labels}))})
    result = decoded(study, signal=signal, window={"width": 0.04, "stride": 0.04}, cv=2)
    assert np.isfinite(result["decision"]).all()
    assert result["score"].squeeze()[1] == 0.5


@pytest.mark.parametrize(
    "first",
    [
        [Scaler(mne.create_info(len(TYPES), SFREQ, TYPES)), Vectorizer()],
        [Scaler(scalings="mean"), CSP(2)],
        [Scaler(scalings="mean"), Xdawn(2), Covariances("oas"), TangentSpace()],
    ],
)
def test_pipelines_get_unscaled_epochs(hard, first):
    study, good = hard[2]
    pipeline = make_pipeline(*first, LogisticRegression(**logistic_penalty(0.001), solver="newton-cholesky"))
    window = {"width": 0.2, "stride": 0.5, "average": False}
    result = decoded(study, model=pipeline, window=window, cv=3, where={"subject": "a"}).isel(time=1)
    expected = held_out(pipeline, good["a"][0][..., 50:70], good["a"][1], result["fold"].values[0])
    assert_decides_as(result, expected)


def test_mnes_linear_model_has_its_own_patterns(hard):
    study, good = hard[2]
    pipeline = make_pipeline(
        Scaler(scalings="mean"), Vectorizer(), LinearModel(LogisticRegression(tol=1e-10))
    )
    result = decoded(study, model=pipeline, patterns=True, times=[0.3, 0.3], cv=2, where={"subject": "a"})
    fitted = clone(pipeline).fit(good["a"][0][..., 30:31], good["a"][1])
    expected = fitted[-1].patterns_ * good["a"][0][..., 30].std(0)
    ratio = result["pattern"].sel(label="1").values.ravel() / expected
    assert ratio[0] > 0
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {
                "model": make_pipeline(
                    Scaler(mne.create_info(9, SFREQ, TYPES)), Vectorizer(), LogisticRegression()
                )
            },
            "of 8 good channels by 1 time .a window is averaged",
        ),
        ({"model": LogisticRegression(solver="other")}, "9 features. InvalidParameterError: The 'solver'"),
        (
            {"model": MDM(), "window": {"width": 0.2, "average": False}},
            "9 good channels by 20 times. ValueError",
        ),
        ({"model": make_pipeline(CSP(), LogisticRegression()), "whiten": True}, "unscaled windows"),
        (KEYS | {"signal": "csp", "model": "ridge", "metrics": "r"}, "contrasts classes"),
        (KEYS | {"signal": "csp", "components": 0.5}, "number of filters"),
        (KEYS | {"signal": "csp", "components": 10}, "at most 9"),
        (KEYS | {"signal": "csp", "confounds": "run"}, "fits its filters to the labels"),
        (KEYS | {"signal": "covariance", "whiten": True}, "already whitens"),
        (KEYS | {"signal": "covariance", "weights": True}, "'signal: amplitude'"),
    ],
)
def test_what_cannot_run_is_refused_by_the_plan(hard, keys, message):
    with pytest.raises(md.InputError, match=message):
        plan_of(hard[2][0], **keys)
