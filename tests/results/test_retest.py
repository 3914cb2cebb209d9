"""A retest equals a fresh run with the same keys."""

import numpy as np
import pytest
import xarray as xr

import megdask as md
from megdask.results import reading
from megdask.results.combine import combine
from megdask.runtime import tasks
from tests.runtime.test_reuse import recording

OTHER = {"alpha": 0.3, "correction": "tfce", "group_test": "any"}
DECODE = {"target": "y", "model": "ridge", "cv": 2}
WORDS = {"word_onsets": [0, 0.1], "word_duration": 0.1, "state_columns": ["z", "y"], "target": "y"}
RSA = {"models": {"y": "y", "z": "z"}, "subjects": "separate"}
KEPT = ["01", "03", "04", "05"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    recordings = {f"0{number}": recording(number) for number in range(1, 6)}
    return md.ingest(recordings, tmp_path_factory.mktemp("retest") / "study.zarr")


@pytest.fixture(scope="module")
def result(study):
    return md.decode(study, **DECODE, permutations=9, workers=1)


def assert_same(retested, fresh):
    lacking = {name for name in set(fresh) - set(retested) if name != "difference_p_tfce"}
    assert lacking == set(retested.attrs.get("dropped_with_subjects", ()))
    assert set(retested) <= set(fresh)
    names = [name for name in retested if name != "seconds"]
    xr.testing.assert_allclose(retested[names], fresh[names], atol=1e-6)


@pytest.mark.parametrize(
    ("verb", "keys"),
    [
        ("decode", DECODE | {"confusion": True, "generalize": True}),
        ("decode", DECODE | {"subjects": "concatenate", "instances": 1, "subject_folds": True}),
        ("decode", DECODE | {"sweep": {"window.stride": [0.1, 0.2], "permutations": [0, 5]}}),
        ("rsa", RSA | {"partial": True, "contrasts": [["y", "z"]]}),
        ("sequence", WORDS),
    ],
)
def test_other_keys_and_fewer_subjects(study, monkeypatch, verb, keys):
    def run(**more):
        return getattr(md, verb)(study, **{"permutations": 9, "workers": 1} | keys | more)

    chosen = {} if keys.get("subjects") == "concatenate" else {"subjects": KEPT}
    other = OTHER | ({"correction": "max"} if verb == "sequence" else {})
    first, fresh = run(), run(**other, where={"subject": KEPT} if chosen else {})
    before = first.copy(deep=True)
    monkeypatch.setattr(tasks.Fill, "__call__", None)
    retested = md.retest(first, **other, **chosen)
    assert_same(retested, fresh)
    assert other.items() <= retested.attrs["spec"].items()
    assert md.peaks(retested).p.notna().any()
    assert_same(
        md.retest(md.retest(first, **other), alpha=0.05, correction="fdr", group_test="consistent"), first
    )
    xr.testing.assert_identical(first, before)


def test_a_null_on_disk_and_a_selection(study, result, monkeypatch):
    monkeypatch.setattr(reading, "LARGE", 500)
    lazy = md.decode(study, **DECODE, permutations=9, workers=1)
    assert lazy.null.chunks
    assert_same(md.retest(lazy, **OTHER), md.retest(result, **OTHER))
    selection = result.sel(subject=KEPT, metric="rank_accuracy").transpose("time", ...)
    expected = md.retest(result, subjects=KEPT).sel(metric="rank_accuracy")
    np.testing.assert_array_equal(md.retest(selection).group_p_cluster, expected.group_p_cluster)


def test_a_combination_without_a_group_test_gets_none(result):
    untestable = result.assign_attrs(shared_stimuli=True, shared_permutations=False)
    retested = md.retest(combine({"seed": [0, 1]}, [result, untestable]), alpha=0.1)
    assert retested.group_p.sel(seed=0).notnull().all() and retested.group_p.sel(seed=1).isnull().all()


def test_what_cannot_be_retested_is_refused(study, result):
    pooled = md.rsa(study, models={"y": "y"}, permutations=3, noise_ceiling=False)
    for given, keys, message in [
        (result, {"correction": "clusters"}, "Did you mean 'cluster'"),
        (result, {"alpha": 5}, "alpha"),
        (result, {"subjects": ["1"]}, "Unknown subject '1'"),
        (result, {"subjects": []}, "empty"),
        (result.drop_vars("null"), {}, "no null"),
        (result.assign_attrs(complete=False), {}, "unfinished"),
        (result.isel(time=0), {"correction": "tfce"}, "no neighbouring cells"),
        (result.score, {}, "one whole result"),
        (pooled, {"subjects": KEPT}, "all its subjects together"),
        (pooled.sel(subject=KEPT), {}, "all its subjects together"),
    ]:
        with pytest.raises(md.InputError, match=message):
            md.retest(given, **keys)


def test_subject_folds_are_retested_only_on_a_diagonal(study):
    keys = {"subjects": "concatenate", "instances": 1, "subject_folds": True, "generalize": True}
    result = md.decode(study, **DECODE | keys, permutations=9, workers=1)
    square = result.isel(time=[1, 2], test_time=[1, 2])
    xr.testing.assert_allclose(md.retest(square).p, square.p)
    for selection in ({"time": [1, 2]}, {"test_time": [1, 2]}, {"time": 1}):
        with pytest.raises(md.InputError, match="on the diagonal"):
            md.retest(result.isel(selection))
