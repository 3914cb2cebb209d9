"""Stores of each format version stay readable. `version-1.zip` has a simulated study, a job and its results.

Never rewrite an archive; a new format gets its own.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import megdask as md


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("error")
def test_a_study_opens_whole(stored):
    study, plain = (
        md.open_study(stored / "study.zarr"),
        xr.open_datatree(stored / "study.zarr", engine="zarr"),
    )
    assert list(study.subjects) == ["01", "02"] and study.stimulus == "stimulus"
    for subject, node in zip(study.subjects.values(), plain.children.values(), strict=True):
        np.testing.assert_array_equal(subject.recording.read(slice(0, 16), slice(0, 3)), node["data"])
        assert sorted(subject.trials["y"]) == ["a"] * 8 + ["b"] * 8
        assert subject.info().ch_names == list(subject.channels.index)
    assert study.subjects["01"].sources.operator(study.subjects["01"].sources.regions[0]).shape[1] == 6


@pytest.mark.filterwarnings("error")
def test_results_open_whole_and_are_what_the_job_gives_today(stored):
    old, new = (
        md.open_results(stored / "results.zarr"),
        md.run(stored / "job.yaml", output=stored / "new.zarr"),
    )
    assert list(old) == list(new) == ["swept", "geometry", "states"]
    for name, result in old.items():
        assert result.attrs["complete"]
        xr.testing.assert_allclose(
            result[["score", "null", "p"]], new[name][["score", "null", "p"]], atol=1e-5
        )
    assert "p_fdr" in xr.open_zarr(stored / "results.zarr", group="geometry")


def test_results_can_be_extended(stored):
    before = md.open_results(stored / "results.zarr")["swept"]["null"].load()
    job = stored / "job.yaml"
    job.write_text(job.read_text().replace("permutations: 5", "permutations: 8"))
    after = md.run(job)["swept"]["null"]
    assert after.sizes["permutation"] == 8 and after.notnull().all()
    xr.testing.assert_equal(after.isel(permutation=slice(5)), before)
