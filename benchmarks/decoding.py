"""Decoding beside MNE's sliding and generalizing estimators on scikit-learn."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from mne.decoding import GeneralizingEstimator
from sklearn.linear_model import LogisticRegressionCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.harness import Row, peak_gib, ratio, timed
from benchmarks.peer import beside_mne, simulated
from tests.analyses.decode.designs import problems_of
from tests.references import decoding as slow
from tests.references.models import reference_estimator

STRENGTHS = np.logspace(-4, 4, 10).tolist()
THESIS = {
    "target": "verb",
    "align": "last_word_onset",
    "times": [0, 1.998],
    "window": {"width": 0.1, "stride": 0.01},
    "subjects": "concatenate",
    "instances": 2,
    "equalize": False,
    "cv": "leave-one-out",
    "model": {"C": STRENGTHS},
    "generalize": True,
}


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from everyday_rows(Path(folder))
        yield from small_rows(Path(folder))
        yield from thesis_rows(Path(folder))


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


def thesis_features(study):
    """(window, sample, feature) instances and stimulus means, and each stimulus's verb."""
    train, test = [], []
    for subject in study.subjects.values():
        table = subject.trials
        starts = np.rint((table["last_word_onset"] - subject.times[0]) * subject.sfreq).astype(int)
        cut = [
            subject.recording.read(slice(i, i + 1), slice(start, start + 1000))[0]
            for i, start in starts.items()
        ]
        means = slow.windows(np.array(cut), 50, 5)
        for side, instances in ((train, 2), (test, 1)):
            side.append(slow.averages(means, table["stimulus"].to_numpy(), instances))
    verbs = np.unique(table.groupby("stimulus")["verb"].first(), return_inverse=True)[1]
    return np.concatenate(train, axis=2), np.concatenate(test, axis=2), verbs


def thesis_peer_seconds(train, test, verbs):
    """Seconds per window, fold and labelling."""
    windows, labels = [20, 70, 120, 170], verbs.repeat(2)[2:]
    X, held_out = train[windows, 2:].transpose(1, 2, 0), test[:, :1].transpose(1, 2, 0)

    def fit(solver):
        search = LogisticRegressionCV(
            Cs=STRENGTHS, cv=2, solver=solver, class_weight="balanced", scoring="accuracy"
        )
        model = make_pipeline(
            StandardScaler(), OneVsRestClassifier(search) if solver == "liblinear" else search
        )
        GeneralizingEstimator(model, scoring="accuracy").fit(X, labels).score(held_out, verbs[:1])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return min(
            timed(lambda solver=solver: fit(solver))[0] for solver in ("lbfgs", "newton-cg", "liblinear")
        ) / len(windows)


def decode_thesis(path, keys):
    return md.decode(path, **THESIS | keys, workers=1)


def thesis_rows(folder):
    """The full-size simulated study: 20 subjects, 320 trials, 306 sensors, 500 Hz, 191 windows."""
    study = md.simulate(folder / "thesis.zarr", subjects=20, sfreq=500, times=(0.8, 5.0))
    train, test, verbs = thesis_features(study)
    per_fit = thesis_peer_seconds(train, test, verbs)
    split = next((problem := problems_of(study, **THESIS)[0]).splits(problem.scheme.partition))
    expected = [
        slow.fit_fold(
            "logistic",
            STRENGTHS,
            train[w, split.train],
            verbs.repeat(2)[split.train],
            test[[w]][:, split.test],
            split.inner,
        )
        for w in (20, 70)
    ]
    decode_thesis(study, {"times": [0, 0.1], "permutations": 2})  # compiles
    for count, targets in ((100, {"must": 1000, "goal": 5000}), (1000, {"must": 2500, "goal": 5000})):
        ours, result = timed(lambda count=count: decode_thesis(study, {"permutations": count}))
        found = result["decision"].isel(sample=split.test, time=[20, 70]).values.transpose(2, 0, 1)
        error = max(map(slow.disagreement, found, expected))
        yield ratio(
            f"thesis, {count:,} permutations", per_fit * 191 * 32 * (count + 1), ours, error=error, **targets
        )
    few = {"times": [0, 0.25], "generalize": False}
    plain, folds = (
        timed(lambda own=own: decode_thesis(study, few | {"subject_folds": own}))[0] for own in (False, True)
    )
    yield Row("thesis with subject folds, in plain runs", folds / plain, must=21, at_most=True)
    memory = peak_gib(decode_thesis, study.path, {"permutations": 10})
    yield Row("thesis, memory of driver and worker together", memory, "GiB", must=2, at_most=True)
