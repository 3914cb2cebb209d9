"""Decoding gives the answers of a scikit-learn loop."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import megdask as md
from tests.analyses.decode.designs import decoded, plan_of, problems_of, repeated, signal, study_of
from tests.in_memory import evaluate
from tests.references import decoding as slow


def own_window(found):
    """(time, test time, row, class) -> the layout of `decision`"""
    return np.einsum("ttrc->rct", found)


def ranks(found, truth):
    return np.array([[slow.rank_accuracy(values, truth) for values in row] for row in found])


@pytest.fixture(scope="module")
def thesis(tmp_path_factory):
    """Unequal repetitions, an order per subject, mixed units, an offset, and a flat channel."""
    rng, recordings = np.random.default_rng(0), {}
    for name in "abc":
        table = repeated(rng, np.arange(16) % 4, rng.integers(3, 7, 16))
        data = signal(rng, table["y"], 24, 5, 0.25) * np.repeat([1e-13, 1e-11, 1e-6], 8)[:, None]
        data[:, 3], data[:, 20] = 7e-13, data[:, 20] + 1e-3
        recordings[name] = data.astype(np.float32), table
    study = study_of(tmp_path_factory.mktemp("thesis"), recordings)
    keys = {
        "subjects": "concatenate",
        "instances": 2,
        "equalize": False,
        "window": {"width": 0.3, "stride": 0.2},
    }

    def features(instances, subjects="abc"):
        own = [recordings[name] for name in subjects]
        parts = [
            slow.averages(slow.windows(x, 3, 2), table["stimulus"].to_numpy(), instances) for x, table in own
        ]
        return np.concatenate(parts, axis=2)

    return study, keys, features


def nested_reference(study, keys, features, name, values, subjects="abc", labels=None):
    (problem,) = problems_of(study, **keys)
    splits = {split.fold: split for split in problem.design.splits(problem.design.scheme.partition)}
    folds = problem.design.scheme.partition.folds[problem.design.scheme.units[problem.design.test.items]]
    labels = np.arange(16) % 4 if labels is None else labels
    train, test = features(2, subjects), features(1, subjects)
    return slow.cross_validate(
        name, values, train, labels.repeat(2), folds.repeat(2), test, folds, lambda fold: splits[fold].inner
    )


@pytest.mark.parametrize(
    ("cv", "model"),
    [("leave-one-out", {"C": [1e-4, 100.0]}), (4, {"name": "ridge", "alpha": [1e4, 10.0, 0.01]})],
)
def test_thesis_design_with_nested_search_and_generalization(thesis, cv, model):
    study, keys, features = thesis
    keys = keys | {"cv": cv, "model": model, "generalize": True}
    result = decoded(study, **keys)
    found = nested_reference(study, keys, features, model.get("name", "logistic"), [*model.values()][-1])
    assert slow.disagreement(result["decision"].values, own_window(found)) < 1e-4
    np.testing.assert_allclose(result["score"][0], ranks(found, np.arange(16) % 4), atol=1e-6)
    assert len(np.unique(result["selected"])) > 1


def test_null_is_the_whole_analysis_under_each_permutation(thesis):
    study, keys, features = thesis
    keys = keys | {"cv": 4, "model": {"C": [1e-3, 1.0]}, "generalize": True, "permutations": 3}
    labellings = problems_of(study, **keys)[0].design.labellings(range(3))[1].T.astype(int)
    for null, labels in zip(decoded(study, **keys)["null"], labellings, strict=True):
        found = nested_reference(study, keys, features, "logistic", [1e-3, 1.0], labels=labels)
        np.testing.assert_allclose(null[0], ranks(found, labels), atol=1e-6)


@pytest.mark.parametrize("name", ["logistic", "naive_bayes"])
def test_subject_folds(thesis, name):
    study, keys, features = thesis
    keys = keys | {"model": name, "subject_folds": True}
    scores = decoded(study, **keys)["subject_fold_score"]
    for left_out, others in (("a", "bc"), ("b", "ac"), ("c", "ab")):
        found = nested_reference(study, keys, features, name, [1.0 if name == "logistic" else np.nan], others)
        expected = ranks(found, np.arange(16) % 4).diagonal()
        np.testing.assert_allclose(scores.sel(left_out=left_out)[0], expected, atol=1e-6)


def test_sixteen_classes_of_two_stimuli(tmp_path):
    rng = np.random.default_rng(1)
    table = repeated(rng, np.arange(32) // 2, 2)
    data = signal(rng, table["y"], 40, 1)
    study = study_of(tmp_path, {"a": (data, table)})
    keys = {"instances": 1, "cv": "leave-one-out", "model": {"name": "ridge", "alpha": [1e3, 1.0]}}
    (problem,) = problems_of(study, **keys)
    inner = {split.fold: split.inner for split in problem.design.splits(problem.design.scheme.partition)}
    result = decoded(study, **keys).isel(subject=0)
    X = slow.averages(slow.windows(data, 1, 1), table["stimulus"].to_numpy(), 1)
    found = slow.cross_validate(
        "ridge", [1e3, 1.0], X, np.arange(32) // 2, result["fold"].values, inner=inner.get
    )
    assert slow.disagreement(result["decision"].values, own_window(found)) < 1e-4
    result = decoded(study, instances=1).isel(subject=0)
    found = slow.cross_validate("logistic", [1.0], X, np.arange(32) // 2, result["fold"].values)
    assert slow.disagreement(result["decision"].values, own_window(found)) < 1e-4


@pytest.fixture(scope="module", params=[(0.7, 0.3), (0.5, 0.3, 0.2)])
def trials(request, tmp_path_factory):
    rng = np.random.default_rng(2)
    y = rng.choice(len(request.param), 90, p=request.param)
    data = signal(rng, y, 8, 3, 0.3)
    table = pd.DataFrame({"y": y, "run": np.arange(90) // 30, "size": y + rng.normal(size=90) + 100})
    return study_of(tmp_path_factory.mktemp("trials"), {"a": (data, table)}), slow.windows(data, 1, 1), table


def test_default_folds_are_scikit_learns(trials):
    study, X, table = trials
    folds = decoded(study)["fold"].values[0]
    for fold, (_, test) in enumerate(StratifiedKFold(5).split(X[0], table["y"])):
        np.testing.assert_array_equal(np.flatnonzero(folds == fold), test)


def sklearn_scores(values, y, folds):
    chosen = values.argmax(1)
    aucs = [
        metrics.roc_auc_score(y[folds == f] == c, values[folds == f, c]) for f in set(folds) for c in set(y)
    ]
    return {
        "rank_accuracy": slow.rank_accuracy(values, y),
        "accuracy": metrics.accuracy_score(y, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, chosen),
        "auc": np.mean(aucs),
        "f1": metrics.f1_score(y, chosen, average="macro"),
    }


@pytest.mark.parametrize("cv", [{}, {"column": "run"}, {"folds": 3, "repeats": 2}])
def test_metrics_under_generalization_and_permutations(trials, cv):
    study, X, _ = trials
    names = ["rank_accuracy", "accuracy", "balanced_accuracy", "auc", "f1"]
    keys = {
        "model": "ridge",
        "cv": cv,
        "metrics": names,
        "generalize": True,
        "permutations": 9,
        "confusion": True,
    }
    result, (problem,) = decoded(study, **keys).isel(subject=0), problems_of(study, **keys)
    for which, ours in (
        (None, result[["score", "confusion_score"]]),
        (range(8, 9), result[["null", "confusion_null"]].isel(permutation=8)),
    ):
        y, scores, confusions = problem.design.labellings(which)[0][:, 0].astype(int), [], []
        for _, _, partition in problem.design.scheme.partitions(which):
            values = slow.cross_validate("ridge", [1.0], X, y, partition.folds)[0, 2]
            scores.append([sklearn_scores(values, y, partition.folds)[name] for name in names])
            confusions.append(metrics.confusion_matrix(y, values.argmax(1), normalize="true"))
        for found, expected in zip(ours.values(), (scores, confusions), strict=True):
            np.testing.assert_allclose(found.isel(time=0, test_time=2), np.mean(expected, axis=0), atol=1e-6)
    np.testing.assert_allclose(result["confusion"][:, :, 1], result["confusion_score"][:, :, 1, 1])


def test_regression(trials):
    study, X, table = trials
    result = decoded(study, target="size", model="ridge", metrics=["r", "r2"]).isel(subject=0)
    y = table["size"].to_numpy()
    predicted = own_window(slow.cross_validate("ridge", [1.0], X, y, result["fold"].values))
    assert slow.disagreement(result["decision"].values, predicted) < 1e-4
    folds = [result["fold"].values == fold for fold in range(5)]
    expected = [
        [np.mean([np.corrcoef(y[fold], values[fold])[0, 1] for fold in folds]), metrics.r2_score(y, values)]
        for values in predicted[:, 0].T
    ]
    np.testing.assert_allclose(result["score"].T, expected, atol=1e-5)


def test_any_estimator_gets_the_same_splits_and_permutations(trials):
    study = trials[0]
    estimator = OneVsRestClassifier(
        LogisticRegression(class_weight="balanced", solver="newton-cg", tol=1e-10)
    )
    ours, theirs = (
        md.decode(study, target="y", model=model, times=[0, 0], permutations=2)
        for model in ("logistic", estimator)
    )
    xr.testing.assert_allclose(
        ours[["score", "null", "decision"]], theirs[["score", "null", "decision"]], atol=1e-4
    )
    with pytest.raises(md.InputError, match="linear"):
        decoded(study, model=KNeighborsClassifier(), patterns=True)


def test_pairs_are_two_class_decodings_on_the_same_folds(trials):
    study, _, _ = trials
    keys = {"cv": {"column": "run"}, "permutations": 4}
    result = decoded(study, pairwise=True, **keys)
    for pair in result["pair"].values:
        own = result.sel(pair=pair)
        alone = decoded(study, classes=[own["stimulus_a"].item(), own["stimulus_b"].item()], **keys)
        np.testing.assert_allclose(own["score"], alone["score"], atol=1e-6)


def test_patterns_follow_haufe(trials):
    study, X, table = trials
    result = decoded(study, patterns=True)
    scaler = StandardScaler().fit(X[1])
    y = table["y"].to_numpy()
    for label in range(y.max() + 1):
        model = LogisticRegression(class_weight="balanced", solver="newton-cg", tol=1e-12)
        weights = model.fit(scaler.transform(X[1]), y == label).coef_[0] / scaler.scale_
        evoked = md.pattern_evoked(result, study, str(label))
        assert slow.disagreement(evoked.data[:, 1], np.cov(X[1].T) @ weights) < 1e-4
    np.testing.assert_allclose(evoked.times, result["time"], atol=1e-9)


def test_patterns_are_split_per_subject(thesis):
    study, keys, features = thesis
    patterns = decoded(study, **keys, model="ridge", patterns=True)["pattern"]
    X, y = features(2)[0], np.arange(16).repeat(2) % 4
    fitted = slow.fit_fold("ridge", [1.0], X, y, X[None])[0]
    expected = np.cov(X.T, fitted.T)[:72, 72:].reshape(3, 24, 4).transpose(0, 2, 1)
    units = X.std(0).reshape(3, 1, 24) + 1e-20
    np.testing.assert_allclose(patterns[..., 0] / units, expected / units, atol=1e-3)


def test_each_stimulus_counts_once_whatever_its_trials(tmp_path):
    rng = np.random.default_rng(3)
    table = repeated(rng, np.arange(12) % 2, rng.integers(1, 9, 12))
    study = study_of(tmp_path, {"a": (signal(rng, table["y"], 6, 1, 0.2), table)})
    result = decoded(study, equalize=False, metrics="accuracy").isel(subject=0, time=0, metric=0)
    right = pd.Series(result["decision"].values.argmax(1) == table["y"])
    assert result["score"] == pytest.approx(right.groupby(table["stimulus"]).mean().mean())


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    rng = np.random.default_rng(4)
    table = repeated(rng, np.arange(16) % 2, 3)
    table = table.assign(
        z=table["index"] // 2 % 2, half=table["index"] // 8, onset=0.1 * (table["index"] % 3)
    )
    data = signal(rng, table["y"], 10, 8)
    return study_of(tmp_path_factory.mktemp("sentences"), {"a": (data, table)}), data, table


def test_alignment_unaveraged_windows_repetitions_and_rois(sentences):
    study, data, table = sentences
    window, rois = {"width": 0.2, "stride": 0.2, "average": False}, {"front": ["ch1", "ch4"], "all": "eeg"}
    result = decoded(study, align="onset", times=[0.1, 0.5], window=window, rois=rois, repetitions=2)
    np.testing.assert_array_equal(result["time"], [0.15, 0.35])
    kept = table[table.groupby("stimulus").cumcount() < 2]
    X = np.array(
        [[data[i, [1, 4], k % 3 + t :][:, :2].ravel() for i, k in kept["index"].items()] for t in (1, 3)]
    )
    found = slow.cross_validate(
        "logistic", [1.0], X.astype(float), kept["y"].to_numpy(), result["fold"].values[0]
    )
    assert slow.disagreement(result["decision"].sel(roi="front").values[0], own_window(found)) < 1e-4


def test_cross_decoding_between_conditions_fits_once(sentences):
    study, data, table = sentences
    test = {"where": {"half": 1}, "times": [0.2, 0.4]}
    result = decoded(study, where={"half": 0}, times=[0, 0.1], test=test, generalize=True)
    X, y, first = slow.windows(data, 1, 1), table["y"].to_numpy(), (table["half"] == 0).to_numpy()
    found = [slow.fit_fold("logistic", [1.0], window[first], y[first], X[2:5, ~first]) for window in X[:2]]
    np.testing.assert_allclose(result["score"][0, 0], ranks(found, y[~first]), atol=1e-6)


def test_cross_decoding_between_targets_holds_stimuli_out(sentences):
    study, data, table = sentences
    result = decoded(study, times=[0, 0.1], test={"target": "z", "times": [0.5, 0.6]}).isel(subject=0)
    X, folds = slow.windows(data, 1, 1), result["fold"].values
    found = slow.cross_validate("logistic", [1.0], X[:2], table["y"].to_numpy(), folds, X[5:7], folds)
    np.testing.assert_allclose(result["score"][0], ranks(found, table["z"].to_numpy()).diagonal(), atol=1e-6)


def test_words_are_samples(sentences):
    study, data, table = sentences
    words = [{"onset": "onset", "label": "y"}, {"onset": 0.5, "label": "z"}]
    result = decoded(study, words=words, times=[0.1, 0.1]).isel(subject=0)
    X = np.array([data[i, :, start + 1] for i, k in table["index"].items() for start in (k % 3, 5)], float)
    y = table[["y", "z"]].to_numpy().ravel()
    found = slow.cross_validate("logistic", [1.0], X[None], y, result["fold"].values)
    assert slow.disagreement(result["decision"].values, own_window(found)) < 1e-4


def test_binding_trains_both_classes_on_equally_many(tmp_path):
    rng = np.random.default_rng(5)
    table = repeated(rng, np.arange(8) % 4, 1).sort_values("index", ignore_index=True)
    data = signal(rng, table["y"], 12, 1)
    study = study_of(tmp_path, {"a": (data, table.assign(other=table["y"] ^ 1))})
    result = decoded(study, cv="leave-one-out", metrics="binding", contrast="other").isel(subject=0, time=0)
    X, y = data[:, :, 0].astype(float), table["y"].to_numpy()
    train = [np.setdiff1d(range(8), [i, i ^ 1]) for i in range(8)]
    found = np.array(
        [slow.fit_fold("logistic", [1.0], X[t], y[t], X[None, [i]])[0, 0] for i, t in enumerate(train)]
    )
    assert slow.disagreement(result["decision"].values, found) < 1e-4
    assert result["score"] == pytest.approx(np.mean(found[range(8), y] > found[range(8), y ^ 1]))


def test_no_number_depends_on_the_blocks(thesis):
    study, keys, _ = thesis
    keys = keys | {"model": {"C": [0.01, 1]}, "generalize": True, "subject_folds": True, "permutations": 5}
    plan = plan_of(study, **keys, rois={"a": ["ch0", "ch1"], "b": "eeg"})
    xr.testing.assert_allclose(evaluate(plan), evaluate(plan, block=1), atol=1e-6)


def test_test_times_that_are_cut_give_the_same_result(thesis, monkeypatch):
    study, keys, _ = thesis
    whole = decoded(study, **keys, generalize=True)
    monkeypatch.setattr("megdask.analyses.decode.stages._TEST_SIDE_BYTES", 0)
    plan = plan_of(study, **keys, generalize=True)
    assert "test_time" in plan.stages[0].split
    xr.testing.assert_allclose(whole, evaluate(plan, block=1), atol=1e-6)


def test_flat_recordings_score_chance(tmp_path):
    table = repeated(np.random.default_rng(6), np.arange(12) % 3, [2, 3, 5] * 4)
    study = study_of(tmp_path, {"a": (np.full((len(table), 4, 2), 0.3, np.float32), table)})
    result = decoded(study, instances=2, equalize=False, cv="leave-one-out", permutations=5)
    assert (result["score"] == 0.5).all() and (result["p"] == 1).all()
