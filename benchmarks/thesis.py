"""The thesis's decoding at full size: 20 simulated subjects, 320 trials, 306 sensors, 500 Hz (15 GB)."""

import shutil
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
from tests.analyses.decode.designs import problems_of
from tests.references import decoding as slow

JOB = Path(__file__).parents[1] / "jobs" / "confirmation_post_sentence.yaml"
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
        yield from thesis_rows(Path(folder))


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


def thesis_peer_seconds(train, test, verbs, strengths):
    """Seconds per window, fold and labelling."""
    windows, labels = [20, 70, 120, 170], verbs.repeat(2)[2:]
    X, held_out = train[windows, 2:].transpose(1, 2, 0), test[:, :1].transpose(1, 2, 0)

    def fit(solver):
        search = LogisticRegressionCV(
            Cs=strengths, cv=2, solver=solver, class_weight="balanced", scoring="accuracy"
        )
        model = make_pipeline(
            StandardScaler(), OneVsRestClassifier(search) if solver == "liblinear" else search
        )
        GeneralizingEstimator(model, scoring="accuracy").fit(X, labels).score(held_out, verbs[:1])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return min(
            timed(lambda solver=solver: fit(solver), 3)[0] for solver in ("lbfgs", "newton-cg", "liblinear")
        ) / len(windows)


def decode_thesis(path, keys):
    return md.decode(path, **THESIS | keys, workers=1)


def thesis_rows(folder):
    study = md.simulate(folder / "study.zarr", subjects=20, sfreq=500, times=(0.8, 5.0))
    train, test, verbs = thesis_features(study)
    per_fit = thesis_peer_seconds(train, test, verbs, STRENGTHS)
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
    yield job_row(folder, thesis_peer_seconds(train, test, verbs, [0.001, 0.1, 10]))


def job_row(folder, per_fit):
    """The whole shipped job on two cores. Of its 13 analyses, the peer is charged for one."""
    command = [sys.executable, "-m", "megdask", "run", shutil.copy(JOB, folder), "--workers", "2"]
    ours, _ = timed(lambda: subprocess.run(command, check=True, stdout=sys.stderr))
    verb = md.open_results(folder / JOB.with_suffix(".zarr").name)["verb"]
    peer = per_fit * verb.sizes["time"] * 32 * (verb.sizes["permutation"] + 1) / 2
    return ratio("the post-sentence job on two cores, against the peer's `verb` alone", peer, ours)
