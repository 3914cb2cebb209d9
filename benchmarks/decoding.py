"""Decoding beside MNE's sliding and generalizing estimators on scikit-learn."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import megdask as md
from benchmarks.harness import Row, ratio, timed
from benchmarks.peer import beside_mne, simulated
from tests.references.models import reference_estimator


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from everyday_rows(Path(folder))
        yield from small_rows(Path(folder))


def everyday_rows(folder):
    data, y = simulated(300, 306, 120)
    yield beside_mne("everyday, no permutations", folder, data, y, must=8, goal=20)
    many = {"permutations": 1000, "must": 80, "goal": 200}
    yield beside_mne("everyday, 1,000 permutations", folder, data, y, **many)
    yield beside_mne("tall, 1,000 permutations", folder, *simulated(1000, 64, 120), **many)
    many |= {"must": 500, "goal": 2000}
    yield beside_mne("everyday, ridge", folder, data, y, "ridge", **many)
    yield beside_mne("everyday, lda at shrinkage 0.5", folder, data, y, "lda", 0.5, **many)
    many |= {"must": 50, "goal": 200}
    few = data[:, :, ::10]
    yield beside_mne("everyday, naive_bayes", folder, data, y, "naive_bayes", np.nan, **many)
    yield beside_mne("everyday, svm (12 windows)", folder, few, y, "svm", **many)
    yield beside_mne("everyday, Ledoit-Wolf lda (12 windows)", folder, few, y, "lda", np.nan, **many)
    for name in ("logistic_l1", "svm_l1"):
        yield beside_mne(
            f"everyday, {name} (12 windows)", folder, few, y, name, permutations=10, must=1, goal=5
        )
    estimator = reference_estimator("lda", 0.5, 2)
    label = "everyday, a scikit-learn estimator (12 windows)"
    yield beside_mne(label, folder, few, y, "lda", 0.5, 10, estimator=estimator, must=1, goal=5)


_MNE_SCRIPT = """
import sys, mne
from mne.decoding import SlidingEstimator, cross_val_multiscore
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
epochs = mne.read_epochs(sys.argv[1], verbose="error")
model = make_pipeline(StandardScaler(), LogisticRegression(solver="liblinear", class_weight="balanced"))
sliding = SlidingEstimator(model, scoring="roc_auc", verbose="error")
scores = cross_val_multiscore(sliding, epochs.get_data(), epochs.events[:, 2], cv=5, verbose="error")
print(scores.mean(0).max())
"""


def small_rows(folder):
    """Whole processes, on a real recording."""
    data = Path(os.environ.get("MEGDASK_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    recording = data / "priming_n400" / "subject04-epo.fif"
    if not recording.exists():
        print(f"No recording at {recording}; set MEGDASK_TEST_DATA for the small workload.", file=sys.stderr)
        return

    def process(*arguments, repeats=3):
        command = [sys.executable, *map(str, arguments)]
        return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), repeats)[0]

    (folder / "small.yaml").write_text(
        "study: small.zarr\nanalyses: {n400: {target: condition, metrics: auc}}\n"
    )
    ingest = process("-m", "megdask", "ingest", recording, "--out", "small.zarr", "--overwrite")
    ours = process("-m", "megdask", "run", "small.yaml", "--overwrite", "--workers", 1)
    error = abs(float(md.open_results(folder / "results.zarr")["n400"]["score"].max()) - 0.6755)
    peer = process("-c", _MNE_SCRIPT, recording)
    yield ratio(
        "small, `megdask run`, whole process", peer, ours, must=1, goal=2, error=error, tolerance=1e-4
    )
    yield ratio("small, `megdask ingest` and `megdask run`", peer, ingest + ours)
    yield Row("`megdask --help`", process("-m", "megdask", "--help"), "s", must=0.5, at_most=True)
