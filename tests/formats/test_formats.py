"""Stores of each format version stay readable, and their fits stay in use where the method is unchanged."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import megdask as md
from megdask.plan.reuse import Revision
from megdask.results.arrays import write_label
from megdask.runtime import driver
from megdask.study.zarr_io import FORMAT_VERSIONS, open_group
from tests.formats.archives import recording, unpack
from tests.runtime.test_reuse import Work

VERSIONS = range(1, FORMAT_VERSIONS["results"] + 1)
SWEPT = {"target": "y", "model": "ridge", "instances": 1, "sweep": {"cv.folds": [2]}, "permutations": 5}


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return unpack(request.param, tmp_path)


@pytest.mark.filterwarnings("error")
def test_a_study_opens_whole(stored):
    study = md.open_study(stored / "study.zarr")
    plain = xr.open_datatree(stored / "study.zarr", engine="zarr")
    assert list(study.subjects) == ["01", "02"] and study.stimulus == "stimulus"
    for subject, node in zip(study.subjects.values(), plain.children.values(), strict=True):
        np.testing.assert_array_equal(subject.recording.read(slice(0, 16), slice(0, 3)), node["data"])
        assert sorted(subject.trials["y"]) == ["a"] * 8 + ["b"] * 8
        assert subject.info().ch_names == list(subject.channels.index)
    assert study.subjects["01"].sources.operator(study.subjects["01"].sources.regions[0]).shape[1] == 6


@pytest.mark.filterwarnings("error")
def test_results_open_with_all_their_stored_values(stored):
    results = md.open_results(stored / "results.zarr")
    assert list(results)[:3] == ["swept", "geometry", "states"]
    for name in results:
        assert results[name].attrs["complete"]
        for group, ours in zip(results.groups(name), results.combinations(name), strict=True):
            plain = xr.open_zarr(results.path, group=str(group.relative_to(results.path)))
            xr.testing.assert_equal(ours, plain.load())


def test_results_are_extended_and_retested_to_what_the_job_gives_today(stored, monkeypatch):
    old, job = dict(md.open_results(stored / "results.zarr")), stored / "job.yaml"
    job.write_text(job.read_text().replace("permutations: 5", "permutations: 8"))
    fresh = md.run(job, output=stored / "fresh.zarr")
    work = Work(None, None, monkeypatch)
    extended = md.run(job)
    assert {region["permutation"].start for names, region in work.regions if "null" in names} == {5}
    for name, result in extended.items():
        assert result.attrs["format_version"] == FORMAT_VERSIONS["results"]
        xr.testing.assert_equal(result.null.isel(permutation=slice(5)).variable, old[name].null.variable)
        xr.testing.assert_allclose(result.score.variable, old[name].score.variable, atol=1e-5)
        timeless = [each.drop_vars("seconds", errors="ignore") for each in (result, fresh[name])]
        xr.testing.assert_allclose(*timeless, atol=1e-5)
        retested = md.retest(old[name], alpha=0.4, correction="max")
        xr.testing.assert_equal(retested.p_max, old[name].p_max)
        np.testing.assert_array_equal(retested.significant, old[name].p_max <= 0.4)


def test_a_subject_joins_a_stored_result(stored, monkeypatch):
    open_group(stored / "study.zarr", {"simulation": None})  # nothing is appended to a simulated study
    first = md.open_study(stored / "study.zarr").subjects["01"]
    noise = np.random.default_rng(0).normal(size=first.recording.shape)
    epochs = md.from_array(noise, first.trials, first.sfreq, first.times[0], list(first.channels.index))
    study = md.ingest({"03": epochs}, stored / "study.zarr", append=True)
    work = Work(study, stored / "results.zarr", monkeypatch)
    work.result = md.decode(study, **SWEPT, output=work.out, name="swept")
    assert work.computed("subject") == {"03"}
    xr.testing.assert_allclose(work.result.null, md.decode(study, **SWEPT).null, atol=1e-5)


def test_an_exploration_is_confirmed(stored):
    study = md.ingest({"01": recording(3), "02": recording(4)}, stored / "second.zarr")
    confirmed = md.confirm(stored / "results.zarr", study, stored / "confirmed.zarr", only="geometry")
    assert confirmed["geometry"].attrs["confirms"]["unchanged"]


def rerun(folder, **keys):
    return md.decode(folder / "study.zarr", **SWEPT | keys, output=folder / "results.zarr", name="swept")


def test_a_changed_method_is_never_mixed_with_what_is_stored(tmp_path, monkeypatch):
    def revised(spec, study):
        return replace(plan(spec, study), revisions=(Revision(2, "folds are now dealt"),))

    plan, old = driver.plan_analysis, unpack(1, tmp_path / "old")
    before = md.open_results(old / "results.zarr")["swept"]
    monkeypatch.setattr(driver, "plan_analysis", revised)
    with pytest.raises(md.InputError, match=r"made by an earlier method \(folds are now dealt\)"):
        rerun(old, permutations=8)
    assert md.open_results(old / "results.zarr")["swept"].identical(before)
    rerun(old, overwrite=True)
    assert rerun(old, permutations=8).attrs["complete"]


def test_folds_that_changed_unannounced_are_not_mixed_either(tmp_path):
    results = md.open_results(unpack(1, tmp_path) / "results.zarr")
    folds = next(results.combinations("swept")).fold.variable
    write_label(results.groups("swept")[0] / "fold", 1 - folds)
    with pytest.raises(md.InputError, match="the coordinate 'fold' comes out otherwise"):
        rerun(tmp_path)


def test_a_younger_key_counts_unless_it_has_its_default(tmp_path):
    group = md.open_results(unpack(1, tmp_path) / "results.zarr").groups("swept")[0]
    assert "whiten" not in json.loads((group / "zarr.json").read_text())["attributes"]["spec"]
    with pytest.raises(md.InputError, match="whiten was False and is now True"):
        rerun(tmp_path, whiten=True)
    assert rerun(tmp_path, whiten=False).attrs["complete"]
