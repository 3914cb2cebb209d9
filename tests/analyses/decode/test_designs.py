"""Splits keep stimuli whole, permutations keep the design, and unusable designs are refused."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import megdask as md
from tests.analyses.decode.designs import decoded, plan_of, problems_of, repeated, signal, study_of
from tests.in_memory import Memory
from tests.references import decoding as slow

SCHEMES = [
    {},
    {"cv": "leave-one-out", "instances": 2},
    {"cv": {"folds": 2, "repeats": 3}, "instances": 2, "average_test": False},
    {"cv": {"column": "half"}, "average_test": True},
    {"instances": 2, "subjects": "concatenate"},
    {"target": "response"},
    {"test": {"target": "z"}},
    {"test": {"where": {"half": 1}}},
    {"where": {"half": 0}, "test": {"where": {"half": 1}}},
    {"words": [{"onset": 0, "label": "y"}, {"onset": 0.1, "label": "z"}], "instances": 1},
    {"stimulus": None, "average_groups": 2},
    {"stimulus": None, "average_groups": 3, "cv": {"folds": 2, "repeats": 2}},
]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Channel i is 1 in trial i alone, so a sample's features show which trials it holds."""
    rng, recordings = np.random.default_rng(0), {}
    for name in "ab":
        table = repeated(rng, np.arange(16) % 2, rng.integers(2, 5, 16))
        table = table.assign(
            z=table["index"] // 2 % 2, half=table["index"] // 8, run=np.arange(len(table)) % 3
        )
        table = table.assign(
            response=rng.integers(2, size=len(table)), one="x", single=table["index"].clip(0, 1)
        )
        recordings[name] = np.eye(len(table))[:, :, None].repeat(3, 2), table
    return study_of(tmp_path_factory.mktemp("marked"), recordings)


@given(keys=st.sampled_from(SCHEMES), seed=st.integers(0, 99))
def test_no_stimulus_or_trial_is_on_both_sides(marked, keys, seed):
    check_splits(marked, keys | {"seed": seed})


@pytest.mark.parametrize("keys", SCHEMES)
def test_each_scheme_keeps_stimuli_whole(marked, keys):
    check_splits(marked, keys)


def check_splits(study, keys):
    plan = plan_of(study, **keys, model={"C": [1, 2]}, permutations=2)
    problem, table = plan.stages[0].compute.compute.decoder.problems[0], study.subjects["a"].trials
    units = table.index if "stimulus" in keys else table["stimulus"].to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        memory = Memory(plan.labels, Path(folder))
        memory.prepare(plan.stages[0].inputs)
        train, test = (
            side.load(memory, slice(0, 1))[0, :, : len(table)] for side in (problem.train, problem.test)
        )

    def held(samples):
        return set(units[samples.any(0)])

    for which in (None, range(2)):
        for _, _, partition in problem.design.scheme.partitions(which):
            for split in problem.design.splits(partition):
                assert held(test[split.test]) and not held(train[split.train]) & held(test[split.test])
                first, second = (held(train[split.train[split.inner == fold]]) for fold in (0, 1))
                assert first and second and not first & second


def test_a_permutation_depends_on_its_number_alone_and_is_shared(marked):
    first, second = problems_of(marked, instances=1, permutations=9)
    whole = first.design.labellings(range(9))[0]
    np.testing.assert_array_equal(whole[:, 4:7], first.design.labellings(range(4, 7))[0])
    np.testing.assert_array_equal(whole, second.design.labellings(range(9))[0])
    assert len(np.unique(whole, axis=1).T) == 9


def test_a_varying_target_moves_within_stimuli(marked):
    problem = problems_of(marked, target="response", permutations=5)[0]
    true, permuted = problem.design.labellings(None)[0], problem.design.labellings(range(5))[0]
    assert (permuted != true).any()
    assert (pd.DataFrame(permuted - true).groupby(problem.design.train.cases).sum() == 0).all(axis=None)


def test_both_labels_of_a_stimulus_move_together(marked):
    problem = problems_of(marked, test={"target": "z"}, instances=1, permutations=20)[0]
    train, test = problem.design.labellings(range(20))
    assert all((np.bincount(pairs) == 4).all() for pairs in (2 * train + test).T)


def test_equalize_acts_only_where_counts_tell_the_class(tmp_path):
    rng = np.random.default_rng(1)
    labels = np.arange(16) % 2
    tables = {"random": repeated(rng, labels, [4, 4, 5, 5] * 4), "biased": repeated(rng, labels, 4 + labels)}
    study = study_of(tmp_path, {name: (signal(rng, t["y"], 3, 1), t) for name, t in tables.items()})
    for subject, equalize, samples in [("random", "auto", 72), ("random", True, 64), ("biased", "auto", 64)]:
        labels = plan_of(study, where={"subject": subject}, equalize=equalize).labels
        assert labels.sizes["sample"] == samples
        assert any("left out 8 of 72" in note for note in labels.attrs["notes"]) == (samples == 64)


def test_drift_in_alternating_blocks_is_not_decoded(tmp_path):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"y": np.arange(240) // 30 % 2})
    study = study_of(tmp_path, {"a": (rng.normal(size=(240, 20, 30)).cumsum(0), table)})
    shuffled = {"cv": {"folds": 4, "repeats": 2}, "model": "ridge"}
    assert decoded(study, **shuffled, blocks=None)["score"].mean() > 0.8
    assert decoded(study, **shuffled)["score"].mean() < 0.55


def test_subjects_may_differ_in_channels_epochs_rates_and_class_sizes(tmp_path):
    rng = np.random.default_rng(3)
    y, few = rng.permutation(np.arange(30) % 2), (np.arange(30) % 15 == 3).astype(int)
    data = signal(rng, y, 4, 12)
    recordings = {
        "a": md.from_array(data, {"y": y}, 10, channels=list("pqrs"), bads=["s"]),
        "b": md.from_array(data[:, 2::-1, 2:], {"y": y}, 10, tmin=0.2, channels=list("rqp")),
        "c": md.from_array(data.repeat(3, 2)[:, :3], {"y": y}, 30, tmin=-1 / 30),
        "d": md.from_array(data, {"y": few}, 10),
    }
    study = md.ingest(recordings, tmp_path / "study.zarr")
    result = decoded(study)
    assert result["time"][0] == 0.2 and result["fold"].sel(subject="d").max() == 1
    for subject in "bc":
        np.testing.assert_allclose(*result["decision"].sel(subject=["a", subject]), atol=1e-4)
    with pytest.raises(md.InputError, match=r"'a' has 10 Hz.*'c' has 30 Hz"):
        plan_of(study, subjects="concatenate", instances=1, stimulus="y")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"taget": "y"}, "Did you mean 'target'"),
        ({"target": "respons"}, "Unknown column 'respons'. Did you mean 'response'"),
        ({"where": {"half": 7}}, "where.half matches no trial"),
        ({"target": "one"}, "one class only"),
        ({"target": "single"}, "class '0' has a single stimulus.*stimulus: null"),
        ({"times": [0, 0.5]}, "outside the epoch"),
        ({"window": {"width": 1}}, "does not fit"),
        ({"window": {"stride": 0.01}}, "under one sample"),
        ({"cv": {"column": "run"}}, "on both sides.*stimulus: null"),
        ({"cv": 20}, "16 stimuli or blocks for 20 folds"),
        ({"cv": "leave-one-out", "metrics": "auc"}, "AUC needs every class"),
        ({"instances": 4, "subjects": "concatenate"}, r"Subject '.' has \d trials of stimulus 's0"),
        ({"instances": 2, "stimulus": None}, "no column names the stimuli"),
        ({"instances": 1, "target": "response"}, "differs between trials"),
        ({"subjects": "concatenate"}, "instances"),
        ({"permute_within": "y", "permutations": 5}, "No label of subject 'a' can move"),
        ({"permute_within": "run", "permutations": 5}, "several values of 'run'"),
        ({"rois": {"left": ["ch999"]}}, "Unknown channel"),
        ({"rois": {"left": ["ch1"]}, "channels": "ch0"}, "ROI 'left' has no good channel"),
        ({"rois": "aparc"}, "attach_sources"),
        ({"model": "naive_bayes", "patterns": True}, "Only a linear model"),
        ({"average_groups": 2}, "use 'instances'"),
        ({"test": {"target": "run"}}, "'2', which training lacks"),
        ({"test": {"times": [0, 0.1]}}, "generalize"),
        ({"metrics": "binding", "contrast": "z"}, "each class one other class"),
    ],
)
def test_refusals(marked, keys, message):
    with pytest.raises(md.InputError, match=message):
        plan_of(marked, **keys)


def test_sorted_trials_cannot_be_permuted_until_declared_so(tmp_path):
    y = np.arange(60) // 30
    study = study_of(tmp_path, {"a": (signal(np.random.default_rng(4), y, 3, 1), {"y": y})})
    with pytest.raises(md.InputError, match=r"only one run.*blocks: null"):
        plan_of(study, permutations=9)
    plan = plan_of(study)
    assert "alone can raise the score" in plan.labels.attrs["notes"][-1] and not plan.revisions
    np.testing.assert_array_equal(plan.labels["fold"][0], np.arange(60) // 6 % 5)
    assert "p" in decoded(study, permutations=9, blocks=None)


def test_tags_make_classes(tmp_path):
    rng = np.random.default_rng(5)
    events = rng.permutation(["aud/left", "aud/right", "vis/left", "vis/right", "button"] * 6)
    study = study_of(tmp_path, {"a": (rng.normal(size=(30, 2, 1)), {"condition": events})})
    truth = plan_of(study, target="condition", classes=["aud", "vis"]).labels["truth"].values[0]
    assert list(truth) == [name[:3] for name in events if name != "button"]
    with pytest.raises(md.InputError, match="'aud/left' belongs to both"):
        plan_of(study, target="condition", classes=["aud", "left"])


def test_trials_per_class_is_a_seeded_subset_spread_over_stimuli(marked):
    labels, other = (plan_of(marked, trials_per_class=12, seed=seed).labels for seed in (0, 1))
    assert (labels["training_trials"] == 12).all() and not labels["trial"].equals(other["trial"])
    for truth, stimuli in zip(labels["truth"].values, labels["stimulus"].values, strict=True):
        assert list(pd.Series(truth).value_counts()) == [12, 12]
        assert sorted(pd.Series(stimuli).value_counts()) == [1] * 8 + [2] * 8
    everything = [len(subject.trials) / 2 for subject in marked.subjects.values()]
    assert list(plan_of(marked, equalize=False).labels["training_trials"]) == everything
    with pytest.raises(md.InputError, match=r"too few for 'trials_per_class: 99'. Set it to \d+ or less"):
        plan_of(marked, trials_per_class=99)


def test_trials_per_class_can_be_swept(marked):
    result = md.decode(marked, target="y", model="ridge", times=[0, 0], sweep={"trials_per_class": [8, 12]})
    assert result["training_trials"].sel(subject="a").values.tolist() == [8, 12]


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    rng = np.random.default_rng(6)
    y = rng.permutation(np.repeat([0, 1, 2], [26, 26, 31]))
    data = signal(rng, y, 6, 2, 0.3)
    table = pd.DataFrame({"y": y, "size": rng.normal(size=len(y))})
    return study_of(tmp_path_factory.mktemp("trials"), {"a": (data, table)}), data.astype(float), y


def test_repeats_share_folds_that_every_labelling_finds_stratified(trials):
    study, _, y = trials
    (problem,) = problems_of(study, cv={"folds": 3, "repeats": 4}, permutations=6)
    rounds = list(problem.design.scheme.partitions(range(6)))
    assert [len(lanes) for _, lanes, _ in rounds] == [6] * 4
    assert len({tuple(partition.folds == partition.folds[0]) for _, _, partition in rounds}) == 4
    for _, _, partition in rounds:
        counts = pd.crosstab(partition.folds, y).to_numpy()
        assert np.ptp(counts[:, :2], axis=0).max() <= 1
        for labels in problem.design.labellings(range(6))[0].T:
            assert (labels != y).mean() > 0.4 and (pd.crosstab(partition.folds, labels) == counts).all(
                axis=None
            )


@pytest.mark.parametrize("keys", [{}, {"pairwise": True}, {"generalize": True}, {"components": 6}], ids=str)
@pytest.mark.parametrize("permutations", [0, 2])
def test_each_repeat_and_permutation_averages_new_groups(trials, keys, permutations):
    study, data, y = trials
    keys = keys | {"model": "ridge", "average_groups": 4, "cv": {"folds": 3, "repeats": 3}}
    result, (problem,) = (run(study, **keys, permutations=permutations) for run in (decoded, problems_of))
    design = problem.design.between(1, 2) if "pairwise" in keys else problem.design
    chosen = np.flatnonzero(y >= ("pairwise" in keys))
    cell = {"subject": 0, "metric": 0, "time": 1, "test_time": 1, "pair": 2, "permutation": 1}
    result = result.isel(cell, missing_dims="ignore")
    for name, which in [("score", None), ("null", range(1, 2))][: 1 + bool(permutations)]:
        labels, scores, groups = design.labellings(which)[0][:, 0].astype(int), [], []
        for _, _, partition in design.scheme.partitions(which):
            members, folds = chosen[partition.members], design.folds(partition)[0]
            assert len(np.unique(members)) == members.size
            assert (np.ptp(y[members], axis=1) == 0).all() == (which is None)
            found = slow.cross_validate("ridge", [1.0], data[members].mean(1)[None, ..., 1], labels, folds)
            scores.append(slow.rank_accuracy(found[0, 0], labels))
            groups.append(pd.Series(labels.repeat(4), members.ravel()))
        assert pd.concat(groups).groupby(level=0).nunique().max() == 1  # a trial has one label in all repeats
        assert not groups[0].index.equals(groups[1].index)
        assert result[name].item() == pytest.approx(np.mean(scores), abs=1e-6)
