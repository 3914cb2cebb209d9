"""A process that is killed while it replaces a study, or a subject, loses nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import megdask as md


def recording(label):
    return md.from_array(np.random.default_rng(0).normal(size=(2, 2, 5)), {"label": [label] * 2}, 100)


@pytest.mark.parametrize("append", [False, True])
def test_a_kill_after_any_rename_leaves_the_old_study_or_the_new(tmp_path, monkeypatch, append):
    live, rename, moments = tmp_path / "live", Path.rename, []
    md.ingest(recording("old"), live / "study.zarr")

    def rename_and_copy(source, target):
        """A copy of the folder is what a kill would leave, but for the lock that a dead holder loses."""
        rename(source, target)
        moment = tmp_path / str(len(moments))
        moments.append(shutil.copytree(live, moment, ignore=shutil.ignore_patterns("*.lock", "*.partial")))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_and_copy)
        md.ingest(recording("new"), live / "study.zarr", append=append, overwrite=True)
    assert any(not (moment / "study.zarr/01").exists() for moment in moments)
    labels = [md.open_study(moment / "study.zarr").subjects["01"].trials["label"][0] for moment in moments]
    assert labels == sorted(labels, reverse=True)
    assert set(labels) == {"old", "new"}
    assert all([file.name for file in folder.iterdir()] == ["study.zarr"] for folder in (live, *moments))
