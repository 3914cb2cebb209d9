"""Decoding beside MNE's sliding and generalizing estimators on scikit-learn."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import megdask as md
from benchmarks.harness import Row, measured, ratio, timed
from benchmarks.peer import beside_mne, simulated
from tests.references.models import reference_estimator

EVERYDAY = 300, 306, 120  # trials, channels, windows


def everyday(folder):
    yield beside_mne("everyday, no permutations", folder, *simulated(*EVERYDAY), must=15, goal=30)


def permutations(folder):
    many = {"permutations": 1000, "must": 80, "goal": 200}
    yield beside_mne("everyday, 1,000 permutations", folder, *simulated(*EVERYDAY), **many)
    yield beside_mne("tall, 1,000 permutations", folder, *simulated(1000, 64, 120), **many)


def repeats(folder):
    data, y = simulated(*EVERYDAY)
    label = "everyday, 10 repeats, 100 permutations (12 windows)"
    yield beside_mne(label, folder, data[:, :, ::10], y, permutations=100, repeats=10, must=40, goal=200)


def models(folder):
    data, y = simulated(*EVERYDAY)
    many = {"permutations": 1000, "must": 500, "goal": 2000}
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
solver = {"solver": "liblinear"} if sys.argv[2] == "quick" else {"solver": "newton-cg", "tol": 1e-10}
model = make_pipeline(StandardScaler(), LogisticRegression(**solver, class_weight="balanced"))
sliding = SlidingEstimator(model, scoring="roc_auc", verbose="error")
scores = cross_val_multiscore(sliding, epochs.get_data(), epochs.events[:, 2], cv=5, verbose="error")
print(scores.mean(0).max())
"""


def small(folder):
    """Whole processes, on a real recording."""
    data = Path(os.environ.get("MEGDASK_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    recording = data / "priming_n400" / "subject04-epo.fif"
    if not recording.exists():
        print(f"No recording at {recording}; set MEGDASK_TEST_DATA for the small workload.", file=sys.stderr)
        return

    def process(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

    def command(*arguments):
        return measured(lambda: process("-m", "megdask", *arguments))[0]

    (folder / "small.yaml").write_text(
        "study: small.zarr\nanalyses: {n400: {target: condition, metrics: auc}}\n"
    )
    peer = timed(lambda: process("-c", _MNE_SCRIPT, recording, "quick"), 3)[0]
    converged = float(process("-c", _MNE_SCRIPT, recording, "converged"))
    ingest = command("ingest", recording, "--out", "small.zarr", "--overwrite")
    run = ("run", "small.yaml", "--overwrite", "--workers", 1)
    ours = measured(lambda: process("-m", "megdask", *run, "--out", f"{os.getpid()}.zarr"))[0]
    error = abs(float(md.open_results(folder / f"{os.getpid()}.zarr")["n400"]["score"].max()) - converged)
    yield ratio(
        "small, `megdask run`, whole process", peer, ours, must=1, goal=2, error=error, tolerance=1e-4
    )
    yield ratio("small, `megdask ingest` and `megdask run`", peer, ingest + ours)
    yield Row("`megdask --help`", command("--help"), "s", must=0.5, at_most=True)


CASES = {case.__name__: case for case in (everyday, permutations, repeats, models, small)}
