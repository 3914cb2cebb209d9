"""Decoding across subjects gives the answers of scikit-learn's LeaveOneGroupOut."""

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.model_selection import LeaveOneGroupOut

import megdask as md
from megdask.report.methods import methods
from tests.analyses.decode.designs import SFREQ, decoded, plan_of, problems_of, repeated, study_of
from tests.noise import assert_holds_level
from tests.references import decoding as slow

NAMES = list("abcdef")
ACROSS = {"subjects": "across"}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Six subjects in two groups. One has its channels in another order, and one a bad channel."""
    rng, recordings, data, tables = np.random.default_rng(0), {}, [], []
    patterns, channels = rng.normal(size=(3, 6, 1)), np.array(["Fz", "Cz", "Pz", "C3", "C4", "Oz"])
    for number, name in enumerate(NAMES):
        table = repeated(rng, np.arange(12) % 3, 2 + number % 2)
        table = table.assign(subject=name, ill=number % 2, site=number // 4, size=rng.normal(size=len(table)))
        mixing = np.eye(6) + 0.3 * rng.normal(size=(6, 6))
        values = mixing @ (rng.normal(size=(len(table), 6, 8)) + 0.4 * patterns[table["y"]]) + number % 2
        order = np.arange(6)[:: -1 if name == "b" else 1]
        recordings[name] = md.from_array(
            values[:, order],
            table.drop(columns="subject"),
            SFREQ,
            channels=list(channels[order]),
            bads=["Oz"] * (name == "c"),
        )
        data.append(values[:, :5].astype(np.float32))
        tables.append(table)
    study = md.ingest(recordings, tmp_path_factory.mktemp("people") / "study.zarr", montage="standard_1020")
    return study, np.concatenate(data).astype(float), pd.concat(tables, ignore_index=True)


def held_out(name, X, y, table):
    """Each subject's (time, test time, sample, class) decisions, from (window, trial, feature) values."""
    for train, test in LeaveOneGroupOut().split(X[0], groups=table["subject"]):
        yield (
            test,
            np.array([slow.fit_fold(name, [PENALTY[name]], each[train], y[train], X[:, test]) for each in X]),
        )


PENALTY = {"logistic": 1.0, "svm": 1.0, "ridge": 1.0, "lda": np.nan, "naive_bayes": np.nan}
PENALTY |= {"logistic_l1": 1.0, "svm_l1": 1.0}
TRIALS = ACROSS | {"stimulus": None, "times": [0, 0.1]}


def decisions_of(result, subject):
    return result["decision"].sel(subject=subject).dropna("sample").values


@pytest.mark.parametrize("name", PENALTY)
def test_every_model_on_the_channels_that_all_have(people, name):
    study, data, table = people
    result, y = decoded(study, **TRIALS, model=name, generalize=True), table["y"].to_numpy()
    for subject, (test, found) in zip(
        NAMES, held_out(name, slow.windows(data[..., :2], 1, 1), y, table), strict=True
    ):
        assert slow.disagreement(decisions_of(result, subject), np.einsum("ttrc->rct", found)) < 1e-3
        assert result["score"].sel(subject=subject)[0, 0, 1] == pytest.approx(
            slow.rank_accuracy(found[0, 1], y[test]), abs=0.011
        )
    assert "left out: 'Oz'" in " ".join(result.attrs["notes"])


def test_the_null_refits_everything_with_labels_moved_within_subjects(people):
    study, data, table = people
    keys = TRIALS | {"model": "ridge", "permutations": 3}
    result, y = decoded(study, **keys), problems_of(study, **keys)[0].design.labellings(range(2, 3))[0][:, 0]
    assert (y != table["y"]).any() and pd.crosstab(y, table["subject"]).nunique().max() == 1
    found = held_out("ridge", slow.windows(data[..., :2], 1, 1), y.astype(int), table)
    expected = [slow.rank_accuracy(values[1, 1], y[test]) for test, values in found]
    np.testing.assert_allclose(result["null"][2, 0, :, 1], expected, atol=1e-6)
    assert result["prevalence"].isnull().all() and result["group_p"].notnull().all()


@pytest.mark.parametrize("cv", [{}, {"folds": 2, "repeats": 2}])
def test_a_split_holds_out_a_subject_and_a_fold_of_stimuli(people, cv):
    study, data, table = people
    keys = ACROSS | {"model": "ridge", "times": [0, 0], "cv": cv, "permutations": 5}
    result, y, X = (
        decoded(study, **keys).isel(repeat=-1, missing_dims="ignore"),
        table["y"].to_numpy(),
        data[..., 0],
    )
    folds, mine = result["fold"].values[result["fold"].values >= 0], (table["subject"] == "d").to_numpy()
    assert pd.Series(folds).groupby(table["stimulus"]).nunique().max() == 1
    for fold in np.unique(folds):
        train, test = ~mine & (folds != fold), mine & (folds == fold)
        found = slow.fit_fold("ridge", [1.0], X[train], y[train], X[None, test])[0]
        assert slow.disagreement(decisions_of(result, "d")[test[mine], :, 0], found) < 1e-3
    permuted = problems_of(study, **keys)[0].design.labellings(range(5))[0]
    assert pd.DataFrame(permuted).groupby(table["stimulus"]).nunique().max(axis=None) == 1


def test_a_nested_search_holds_out_subjects(people):
    problem = problems_of(people[0], **TRIALS, model={"C": [0.1, 1]})[2]
    (split,) = problem.design.splits(problem.design.scheme.partition)
    inner = pd.Series(split.inner).groupby(people[2]["subject"].to_numpy()[split.train]).unique()
    assert inner.map(list).to_dict() == {"a": [0], "b": [1], "d": [0], "e": [1], "f": [0]}


def test_recentre_whitens_each_subject(people):
    study, data, table = people
    whitened = data.copy()
    for trials in table.groupby("subject").indices.values():
        covariance = np.mean([np.cov(trial) for trial in data[trials]], axis=0)
        whitened[trials] = fractional_matrix_power(covariance, -0.5) @ data[trials]
    result = decoded(study, **TRIALS, recentre=True, model="ridge", rois={"middle": ["Cz", "C3"]})
    _, found = next(
        held_out("ridge", slow.windows(whitened[:, [1, 3], :2], 1, 1), table["y"].to_numpy(), table)
    )
    assert slow.disagreement(decisions_of(result.isel(roi=0), "a"), np.einsum("ttrc->rct", found)) < 1e-3


def test_recentre_works_within_the_rank_and_across_units(tmp_path):
    rng, results = np.random.default_rng(1), []
    y = rng.permutation(np.arange(30) % 2)
    data = rng.normal(size=(3, 30, 6, 4)) + y[:, None, None] * rng.normal(size=(6, 1))
    data[:, :, :4] -= data[:, :, :4].mean(2, keepdims=True)
    for units in (np.ones(6), np.repeat([1e-5, 1e-13], [4, 2])):
        scaled = {
            name: mne.EpochsArray(
                gain * values * units[:, None],
                mne.create_info(6, 10, ["eeg"] * 4 + ["mag"] * 2),
                metadata=pd.DataFrame({"y": y}),
                verbose="error",
            )
            for name, values, gain in zip("abc", data, 1 + 9 * len(results) * np.arange(3), strict=True)
        }
        study = md.ingest(scaled, tmp_path / f"{len(results)}.zarr")
        results.append(decoded(study, **ACROSS, recentre=True, model="ridge")["decision"].values)
    assert slow.disagreement(*results) < 1e-3


def test_from_one_group_to_another(people):
    study, data, table = people
    result = decoded(study, **TRIALS, where={"site": 0}, test={"where": {"site": 1}}, model="ridge")
    assert list(result["subject"]) == ["e", "f"]
    train, test = (table["site"] == 0).to_numpy(), (table["subject"] == "f").to_numpy()
    found = slow.fit_fold(
        "ridge", [1.0], data[train, :, 1], table["y"].to_numpy()[train], data[test, :, 1][None]
    )
    assert slow.disagreement(decisions_of(result, "f")[..., 1], found[0]) < 1e-3


def test_a_label_per_subject_is_pooled_and_moves_between_subjects(people):
    study, data, table = people
    keys = ACROSS | {"target": "ill", "times": [0, 0], "metrics": "accuracy", "permutations": 9}
    result, y = decoded(study, **keys), table["ill"].to_numpy()
    found = np.concatenate([values[0, 0] for _, values in held_out("logistic", data[None, ..., 0], y, table)])
    assert slow.disagreement(result["decision"].values[..., 0], found) < 1e-3
    right = pd.Series(found.argmax(1) == y).groupby(table["subject"]).mean()
    assert result["score"].item() == pytest.approx(right.mean())
    assert "subject" not in result.dims and "group_p" not in result
    np.testing.assert_array_equal(result["sample_subject"], table["subject"])
    permuted = pd.DataFrame(problems_of(study, **keys)[0].design.labellings(range(9))[0]).groupby(
        table["subject"]
    )
    assert permuted.nunique().max(axis=None) == 1 and (permuted.first().sum() == 3).all()


@pytest.mark.parametrize(
    "keys",
    [
        {"signal": "power", "frequencies": [3], "cycles": 1},
        {"signal": "phase", "frequencies": [3], "cycles": 1, "recentre": True},
        {"signal": "covariance", "window": {"width": 0.8}},
        {"signal": "csp", "window": {"width": 0.8}, "components": 2},
        {"searchlight": {"neighbours": 2}},
        {"pairwise": True, "confounds": "size", "whiten": True},
    ],
    ids=lambda keys: str(next(iter(keys.values()))),
)
def test_it_equals_leaving_a_part_out_of_one_long_recording(people, tmp_path, keys):
    study, data, table = people
    if keys.get("recentre"):
        data = data.copy()
        for trials in table.groupby("subject").indices.values():
            data[trials] = (
                fractional_matrix_power(np.mean([np.cov(each) for each in data[trials]], axis=0), -0.5)
                @ data[trials]
            )
    joined = md.from_array(
        data, table.rename(columns={"subject": "part"}), SFREQ, channels=["Fz", "Cz", "Pz", "C3", "C4"]
    )
    one = md.ingest({"all": joined}, tmp_path / "one.zarr", montage="standard_1020")
    keys = {"stimulus": None, "model": "ridge", "window": {"width": 0.4, "stride": 0.4}} | keys
    ours = decoded(study, **keys, **ACROSS)["score"]
    theirs = decoded(one, **keys | {"recentre": False}, cv={"column": "part"})["fold_score"].isel(
        subject=0, drop=True
    )
    np.testing.assert_allclose(ours, theirs.rename(split="subject").transpose(*ours.dims), atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "ill", "recentre": True}, "very differences"),
        ({"target": "ill", "metrics": "auc"}, "cv: 3"),
        ({"target": "ill", "where": {"subject": ["a", "b", "c"]}}, "single subject"),
        ({"target": "ill", "cv": {"column": "y"}}, "a subject on both sides"),
        ({"where": {"subject": "a"}}, "no other subject"),
        ({"patterns": True}, "remove 'patterns'"),
        ({"subjects": "separate", "recentre": True}, "subjects: across"),
        ({"subjects": "separate", "where": {"site": 0}, "test": {"where": {"site": 1}}}, "subjects: across"),
    ],
)
def test_refusals(people, keys, message):
    with pytest.raises(md.InputError, match=message):
        plan_of(people[0], **ACROSS | keys)


def test_one_recording_under_two_subjects_is_refused(people, tmp_path):
    _, data, table = people
    parts = {"a": slice(0, 24), "b": slice(24, 60), "c": slice(4, 24)}
    study = study_of(tmp_path, {name: (data[part], table[["y"]][part]) for name, part in parts.items()})
    with pytest.raises(md.InputError, match="'c' has exact copies of 20 trials of subject 'a'"):
        plan_of(study, **ACROSS)
    assert plan_of(study, **ACROSS, where={"subject": {"not": "c"}}).labels.sizes["subject"] == 2


@pytest.mark.parametrize(
    ("target", "sentence"), [("y", "each of 4 folds of the stimuli"), ("ill", "were pooled")]
)
def test_a_run_is_summarised_and_described(people, target, sentence):
    result = md.decode(people[0], **ACROSS, target=target, model="ridge", times=[0, 0.1], permutations=3)
    assert len(md.peaks(result)) == 1
    assert sentence in methods(result, {}, None) and result.attrs["null"] in methods(result, {}, None)


def test_ssvep(real_data, tmp_path):
    study = md.ingest(sorted(real_data.glob("ssvep/*_epo.fif")), tmp_path / "study.zarr")
    keys = {"signal": "power", "frequencies": [10, 13, 15, 17, 21, 30], "cycles": 12, "metrics": "accuracy"}
    result = decoded(
        study, **ACROSS, **keys, target="condition", times=[2, 4], window={"width": 2, "stride": 2}
    )
    expected = [0.3125, 0.3958, 0.3507, 0.5486, 0.4896, 0.3229]
    np.testing.assert_allclose(result["group_score"].squeeze(), expected, atol=1e-4)


WINDOWS, EFFECT_WINDOWS = 50, 5


def group(rng, subjects, order, responses=0.0, between=False):
    """Drifting noise with an offset per subject. The last windows have an effect."""
    shape = 6, WINDOWS + EFFECT_WINDOWS
    shared, pattern, recordings = responses * rng.normal(size=(24, *shape)), rng.normal(size=shape), {}
    pattern[:, :WINDOWS] = 0
    for number in range(subjects):
        table = repeated(rng, np.arange(24) % 2, 1)
        if order == "runs":
            table = pd.DataFrame({"index": np.arange(48) % 24, "y": np.arange(48) // 4 % 2})
        table["y"] = number % 2 if between else table["y"]
        drift = 0.3 * rng.normal(size=(len(table), *shape)).cumsum(0) + rng.normal(size=shape)
        data = rng.normal(size=drift.shape) + drift + shared[table["index"]]
        recordings[f"s{number:02}"] = (
            data + 2 * pattern * table["y"].to_numpy()[:, None, None],
            table,
        )
    return recordings


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("shared responses", {"subjects": 4, "order": "random", "responses": 2}),
        ("runs", {"subjects": 4, "order": "runs"}),
        ("a label per subject", {"subjects": 10, "order": "random", "responses": 2, "between": True}),
    ],
)
def test_p_holds_its_level_and_finds_an_effect(tmp_path, name, design):
    power = []

    def draw(seed):
        study = study_of(tmp_path, group(np.random.default_rng(seed), **design))
        keys = {} if design.get("between") else {"cv": 3}
        result = decoded(study, **ACROSS, **keys, model="ridge", permutations=39, seed=seed, group_test="any")
        p = result.get("group_p", result["p"]).values[0]
        power.append(p[WINDOWS:] <= 0.05)
        return p[:WINDOWS]

    assert_holds_level(draw, f"across, {name}", at_least=0.005)
    print(f"power {np.mean(power):.0%}")
    assert np.mean(power) > 0.3
