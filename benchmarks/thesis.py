"""The thesis's decoding at full size: 20 simulated subjects, 320 trials, 306 sensors, 500 Hz (15 GB)."""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
from mne.decoding import GeneralizingEstimator
from sklearn.linear_model import LogisticRegressionCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.effects import full_effects
from benchmarks.harness import Row, busy, measured, peak_gib, ratio
from benchmarks.peer import decoding
from benchmarks.reference import design_of, fit_split, null_error
from tests.references import decoding as slow

JOB = Path(__file__).parents[1] / "jobs" / "confirmation_post_sentence.yaml"
PENALTIES = np.logspace(-4, 4, 10).tolist()
THESIS = {
    "target": "verb",
    "align": "last_word_onset",
    "times": [0, 1.998],
    "window": {"width": 0.1, "stride": 0.01},
    "subjects": "concatenate",
    "instances": 2,
    "equalize": False,
    "cv": "leave-one-out",
    "model": {"C": PENALTIES},
    "generalize": True,
}


@cache
def full_study():
    """The study, which the cases share, its folder, and its features."""
    folder = tempfile.TemporaryDirectory()
    size = {"subjects": 20, "sfreq": 500, "times": (0.8, 5.0)}
    study = md.simulate(Path(folder.name, "study.zarr"), **size, effects=full_effects("confirmation"))
    return study, folder, thesis_features(study)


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


def thesis_peer_seconds(train, test, verbs, penalties):
    """Seconds per window, fold and labelling."""
    windows, labels = [20, 70, 120, 170], verbs.repeat(2)[2:]
    X, held_out = train[windows, 2:].transpose(1, 2, 0), test[:, :1].transpose(1, 2, 0)

    def fit(solver):
        search = LogisticRegressionCV(
            Cs=penalties, cv=2, solver=solver, class_weight="balanced", scoring="accuracy"
        )
        model = make_pipeline(
            StandardScaler(), OneVsRestClassifier(search) if solver == "liblinear" else search
        )
        GeneralizingEstimator(model, scoring="accuracy").fit(X, labels).score(held_out, verbs[:1])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return min(
            busy(lambda solver=solver: fit(solver), 3) for solver in ("lbfgs", "newton-cg", "liblinear")
        ) / len(windows)


def decode_thesis(path, keys):
    return md.decode(path, **THESIS | keys, workers=1)


def permuted(count, _, **targets):
    study, _, (train, test, verbs) = full_study()
    keys = THESIS | {"permutations": count}
    ours, result = decoding(study, keys, times=[0, 0.1])
    design, labels = design_of(study, keys), verbs.repeat(2)
    split, errors = next(design.splits(design.scheme.partition)), []
    for window in (20, 70):
        expected = fit_split("logistic", PENALTIES, split, train[window], test[window], labels)
        errors.append(slow.disagreement(result["decision"].values[split.test, :, window], expected))
    null = result["null"].values[:, 0, 70, 80]
    errors.append(null_error(null, "logistic", PENALTIES, design, train[70], test[80], "rank_accuracy", [-1]))
    peer = thesis_peer_seconds(train, test, verbs, PENALTIES) * 191 * 32 * (count + 1)
    yield ratio(f"thesis, {count:,} permutations", peer, ours, error=max(errors), **targets)


def size(_):
    study, few = full_study()[0], {"times": [0, 0.25], "generalize": False}
    plain, folds = (
        decoding(study, THESIS | few | {"subject_folds": wanted}, times=[0, 0.1])[0]
        for wanted in (False, True)
    )
    yield Row("thesis with subject folds, in plain runs", folds / plain, must=21, at_most=True)
    memory = peak_gib(decode_thesis, study.path, {"permutations": 10})
    yield Row("thesis, memory of driver and worker together", memory, "GiB", must=2, at_most=True)


def job(_):
    """The whole shipped job on two cores. Of its 13 analyses, the peer is charged for one."""
    study, _, features = full_study()
    folder, per_fit = study.path.parent, thesis_peer_seconds(*features, [0.001, 0.1, 10])
    command = [
        sys.executable,
        "-m",
        "megdask",
        "run",
        shutil.copy(JOB, folder),
        "--workers",
        "2",
        "--overwrite",
    ]

    def run():
        output = folder / f"{os.getpid()}.zarr"  # another checkout has its own
        subprocess.run([*command, "--out", output], cwd=folder, check=True, stdout=sys.stderr)
        return output

    first_window = THESIS | {"times": [0, 0.1], "permutations": 2}
    ours, output = measured(run, lambda: md.decode(study, **first_window))
    verb = md.open_results(output)["verb"]
    peer = per_fit * verb.sizes["time"] * 32 * (verb.sizes["permutation"] + 1) / 2
    yield ratio("the post-sentence job on two cores, against the peer's `verb` alone", peer, ours)


CASES = {
    "100": partial(permuted, 100, must=1500, goal=5000),
    "1000": partial(permuted, 1000, must=5000, goal=10_000),
    "size": size,
    "job": job,
}
