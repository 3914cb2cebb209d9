"""Without class signal, p <= 0.05 comes 5% of the time. Each window is one test."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from tests.analyses.decode.designs import decoded, repeated, study_of
from tests.noise import TESTS, assert_holds_level

WINDOWS = 100


def noise(rng, table, channels=12):
    return rng.normal(size=(len(table), channels, WINDOWS))


def independent(shares=(0.5, 0.5), trials=60):
    def make(rng):
        y = rng.permutation(np.repeat(range(len(shares)), np.rint(np.multiply(shares, trials)).astype(int)))
        table = pd.DataFrame(
            {"y": y, "run": np.arange(trials) * 3 // trials, "size": rng.normal(size=trials)}
        )
        return [(noise(rng, table), table)]

    return make


def stimuli(classes=4, count=32, repetitions=lambda rng, labels: 4, subjects=1, own=1.0, channels=40, lost=0):
    """Each stimulus has a response of its own, which the subjects share."""

    def make(rng):
        labels, recordings = np.arange(count) % classes, []
        responses = own * rng.normal(size=(count, channels, WINDOWS))
        for _ in range(subjects):
            table = repeated(rng, labels, repetitions(rng, labels))
            table = table[~table["index"].isin(rng.choice(count, lost))].reset_index(drop=True)
            table = table.assign(z=table["index"] // classes % classes, half=table["index"] * 2 // count)
            table = table.assign(other=table["y"] ^ 1, response=rng.integers(2, size=len(table)))
            recordings.append((noise(rng, table, channels) + responses[table["index"]], table))
        return recordings

    return make


def by_class(most, fewest, **keys):
    return stimuli(2, 16, lambda _, labels: np.where(labels, most, fewest), own=0, **keys)


def rejected(share):
    """Random rejection, likelier in one class."""
    return lambda rng, labels: np.maximum(rng.binomial(10, 0.95 - share * labels), 2)


def one_class_rejected(rng):
    """Each stimulus is shown once, and the first subject lacks a third of one class."""
    (data, table), other = stimuli(2, 60, lambda *_: 1, subjects=2, own=0, channels=4)(rng)
    kept = ((table["y"] == 0) | (table["index"] > 20)).to_numpy()
    return [(data[kept], table[kept]), other]


def drifting(length, blocks):
    def make(rng):
        table = pd.DataFrame({"y": np.arange(length * blocks) // length % 2})
        return [(noise(rng, table) + 0.3 * noise(rng, table).cumsum(0), table)]

    return make


def shifted_runs(rng):
    """Runs differ in their mean and in their share of each class."""
    y = np.concatenate([rng.permutation(np.arange(30) < count) for count in (9, 15, 21)]).astype(int)
    table = pd.DataFrame({"y": y, "run": np.arange(90) // 30})
    return [(noise(rng, table) + 2 * rng.normal(size=(3, 12, WINDOWS))[table["run"]], table)]


NESTED = {"C": [1e-3, 1, 1e3]}
RIDGE = {"model": "ridge", "metrics": "accuracy"}
CASES = {
    "single trials": (independent(), {"metrics": "auc"}),
    "unequal classes": (independent((0.75, 0.25)), {}),
    "trials of stimuli": (stimuli(), {"model": "ridge"}),
    "instances": (stimuli(), {"instances": 2}),
    "concatenation": (stimuli(subjects=2), {"instances": 2, "subjects": "concatenate"}),
    "leave-one-out": (stimuli(count=24), {"instances": 1, "cv": "leave-one-out", "model": "ridge"}),
    "nested C": (stimuli(), {"instances": 2, "model": NESTED}),
    "nested, leave-one-out": (
        stimuli(count=16),
        {"instances": 2, "cv": "leave-one-out", "model": {"C": [1e-3, 10]}},
    ),
    "16 against 4 repetitions": (by_class(16, 4), RIDGE),
    "10 against 9 repetitions": (by_class(10, 9), RIDGE),
    "rejection by class": (stimuli(2, 32, rejected(0.1), own=0), RIDGE),
    "rejection by class, instances": (stimuli(2, 32, rejected(0.1), own=0), RIDGE | {"instances": 2}),
    "stimuli lost by class": (one_class_rejected, RIDGE),
    "repeated folds": (independent(trials=14), {"model": "ridge", "cv": {"folds": 2, "repeats": 2}}),
    "shared repeats": (independent((0.6, 0.4)), RIDGE | {"cv": {"folds": 3, "repeats": 3}}),
    "groups drawn anew": (
        independent(trials=40),
        RIDGE | {"average_groups": 4, "cv": {"folds": 2, "repeats": 2}},
    ),
    "trials_per_class": (stimuli(2, 16, rejected(0.3), own=0), RIDGE | {"trials_per_class": 28}),
    "leave one run out": (shifted_runs, {"cv": {"column": "run"}}),
    "permute_within": (shifted_runs, {"permute_within": "run", "model": "ridge"}),
    "named blocks": (shifted_runs, {"blocks": "run", "model": "ridge"}),
    "averaged groups": (independent(trials=120), {"average_groups": 3, "metrics": "auc"}),
    "averaged groups, leave-one-out": (
        independent(trials=120),
        {"average_groups": 4, "cv": "leave-one-out"} | RIDGE,
    ),
    "pairwise": (independent((1 / 3,) * 3, 90), {"pairwise": True, "model": "ridge", "metrics": "auc"}),
    "drift, blocks of 20": (drifting(20, 12), {}),
    "drift, blocks of 40": (drifting(40, 8), {}),
    "response within stimuli": (stimuli(count=16), {"target": "response", "model": "ridge"}),
    "regression": (independent(), {"target": "size", "model": "ridge", "metrics": "r"}),
    "f1": (independent((0.5, 0.3, 0.2)), {"metrics": "f1"}),
    "binding": (
        stimuli(),
        {"instances": 1, "metrics": "binding", "contrast": "other", "cv": 2, "model": "ridge"},
    ),
    "across conditions": (
        stimuli(),
        {"where": {"half": 0}, "test": {"where": {"half": 1}}, "model": "ridge"},
    ),
    "across targets": (stimuli(), {"test": {"target": "z"}, "instances": 1, "model": "ridge"}),
    "words": (
        stimuli(),
        {"words": [{"onset": 0, "label": "y"}, {"onset": 0, "label": "z"}], "model": "ridge"},
    ),
}


def result(folder, make, keys, seed):
    recordings = {f"s{i}": recording for i, recording in enumerate(make(np.random.default_rng(seed)))}
    return decoded(study_of(folder, recordings), permutations=39, seed=seed, **keys)


@pytest.mark.parametrize("name", CASES)
def test_p_holds_its_level(name, tmp_path):
    def draw(seed):
        return result(tmp_path, *CASES[name], seed)["p"].values.reshape(-1, WINDOWS)[0]

    assert_holds_level(draw, name, at_least=0 if "drift" in name else 0.02)


def rated(rng):
    """Subjects mostly agree on each stimulus's label, and each lacks some stimuli."""
    recordings = stimuli(2, 32, lambda *_: 1, subjects=6, own=2, channels=12, lost=3)(rng)
    return [(data, table.assign(y=table["y"] ^ (rng.random(len(table)) < 0.1))) for data, table in recordings]


def lost_by_class(rng):
    """Each subject lacks a quarter of one class."""
    recordings = stimuli(2, 40, lambda *_: 1, subjects=6, own=2, channels=12)(rng)
    kept = [(table["y"] == 0) | (rng.random(len(table)) > 0.25) for _, table in recordings]
    return [(data[rows], table[rows]) for (data, table), rows in zip(recordings, kept, strict=True)]


GROUPS = {
    f"shared responses {own}, {lost} lost": stimuli(
        subjects=6, own=own, lost=lost, channels=12, repetitions=lambda *_: 1
    )
    for own, lost in [(0, 0), (2, 0), (2, 3)]
} | {"ratings": rated, "lost by class": lost_by_class}


@pytest.mark.parametrize("name", GROUPS)
def test_group_tests_hold_their_level(name, tmp_path):
    """`consistent` only raises these p-values."""
    found = cache(partial(result, tmp_path, GROUPS[name], {"model": "ridge", "cv": 3, "group_test": "any"}))
    assert_holds_level(lambda seed: found(seed)["group_p"], f"group test, {name}", at_least=0.02)
    # Six subjects who agree often all have one sign, and the statistic's ties make the test conservative.
    assert_holds_level(lambda seed: found(seed)["wilcoxon_p"], f"signed ranks, {name}", at_least=0)


def test_max_statistic_holds_the_family_wise_rate(tmp_path):
    rng, smallest = np.random.default_rng(0), []
    for seed in range(TESTS // 20 if TESTS > 400 else 5):
        tables = [pd.DataFrame({"y": rng.permutation(np.arange(40) % 2)}) for _ in range(20)]
        recordings = {
            f"s{i}": (rng.normal(size=(40, 5, 4)).cumsum(2), table) for i, table in enumerate(tables)
        }
        keys = {
            "model": "ridge",
            "metrics": "auc",
            "cv": 2,
            "generalize": True,
            "permutations": 39,
            "seed": seed,
        }
        smallest.append(decoded(study_of(tmp_path, recordings), **keys)["p_max"].min(["time", "test_time"]))
    assert_holds_level(smallest, "p_max")


def test_binding_is_unbiased_under_leave_one_out(tmp_path):
    study = study_of(tmp_path, {"a": stimuli(8, 16)(np.random.default_rng(0))[0]})
    result = decoded(
        study, instances=1, metrics="binding", contrast="other", cv="leave-one-out", model="ridge"
    )
    assert result["score"].mean() == pytest.approx(0.5, abs=0.05)
