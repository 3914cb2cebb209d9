"""Known answers on real recordings, through the command line."""

import subprocess
import sys

import mne
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md


def megdask(*arguments):
    command = [sys.executable, "-m", "megdask", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def run(folder, keys):
    (folder / "job.yaml").write_text(f"study: study.zarr\nanalyses:\n  a: {{{keys}}}\n")
    return megdask("run", folder / "job.yaml", "--overwrite")


def test_n400(real_data, tmp_path):
    assert (
        megdask(
            "ingest", real_data / "priming_n400/subject04-epo.fif", "--out", tmp_path / "study.zarr"
        ).returncode
        == 0
    )
    assert run(tmp_path, "target: condition, metrics: auc").returncode == 0
    score = md.open_results(tmp_path / "results.zarr")["a"]["score"].squeeze()
    assert (score.idxmax(), score.max()) == (0.38, pytest.approx(0.6755, abs=1e-5))


def test_n400_with_interleaved_folds(real_data):
    epochs = mne.read_epochs(real_data / "priming_n400/subject04-epo.fif", verbose="error")
    epochs.metadata = epochs.metadata.assign(part=np.arange(200) % 5)
    score = md.decode(epochs, target="condition", metrics="auc", cv={"column": "part"})["score"]
    assert score.sel(time=0.38).item() == pytest.approx(0.6392, abs=5e-5)


def test_n170_group(real_data, tmp_path):
    assert (
        megdask(
            "ingest", *sorted(real_data.glob("muse_n170/*-epo.fif")), "--out", tmp_path / "study.zarr"
        ).returncode
        == 0
    )
    result = md.decode(tmp_path / "study.zarr", target="condition", metrics="auc", permutations=99).squeeze(
        "metric"
    )
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-10))
    for file, score in zip(
        sorted(real_data.glob("muse_n170/*-epo.fif")), result["score"].values, strict=True
    ):
        epochs = mne.read_epochs(file, verbose="error")
        X, y = epochs.get_data()[:, :, score.argmax()], epochs.events[:, 2]
        assert score.max() == pytest.approx(cross_val_score(model, X, y, scoring="roc_auc").mean(), abs=1e-4)
    assert result["p_max"].min("time")[2] > 0.05
    assert result["group_p_max"].sel(time=slice(0.25, 0.45)).min() == 0.02  # one of the four is at chance


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("target: verb, permutation: 5", "Did you mean 'permutations'"),
        ("target: werb", "Did you mean 'verb'"),
        ("target: voice, where: {voice: active}", "one class only"),
        ("target: stimulus", "stimulus: null"),
        ("target: verb, times: [0, 9]", "outside the epoch"),
    ],
)
def test_bad_jobs_exit_with_one_message(tmp_path, keys, cause):
    md.simulate(tmp_path / "study.zarr", subjects=1, repetitions=2, sensors=6, sfreq=5, rejection=0)
    done = run(tmp_path, keys)
    assert done.returncode == 2 and cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "results.zarr").exists()
