"""Decoding across subjects, beside scikit-learn's LeaveOneGroupOut."""

import warnings
from functools import partial

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.harness import Row, peak_gib, ratio
from benchmarks.peer import decoding, estimators_for, simulated, steady
from benchmarks.reference import design_of, fit_split, null_error
from tests.references.decoding import disagreement

TRIALS, CHANNELS, WINDOWS, PERMUTATIONS = 300, 64, 10, 200
KEYS = {"target": "y", "subjects": "across", "metrics": "accuracy", "permutations": PERMUTATIONS}


def group(folder, subjects, windows):
    """The study, and all subjects' trials."""
    data, y = simulated(subjects * TRIALS, CHANNELS, windows)
    parts = zip(np.split(data, subjects), np.split(y, subjects), strict=True)
    recordings = {
        f"{number:03}": md.from_array(values, {"y": labels}, 100)
        for number, (values, labels) in enumerate(parts)
    }
    return md.ingest(recordings, folder / "study.zarr"), data


def speed(folder, subjects=20):
    study, data = group(folder, subjects, WINDOWS)
    ours, result = decoding(study, KEYS)
    cell, design, samples = result.isel(subject=0, metric=0, time=-1), design_of(study, KEYS), data[:, :, -1]
    (split,) = design.splits(design.scheme.partition)
    expected = fit_split("logistic", [1.0], split, samples, samples, design.labellings(None)[0][:, 0])
    error = max(
        disagreement(cell["decision"].values, expected),
        null_error(cell["null"].values, "logistic", [1.0], design, samples, samples, "accuracy"),
    )
    each = _fit_seconds(samples.astype(float), design.labellings(range(1))[0][:, 0], split)
    peer = each * subjects * WINDOWS * (PERMUTATIONS + 1)
    name = f"across {subjects} subjects, {PERMUTATIONS} permutations"
    yield ratio(name, peer, ours, error=error, must=100, goal=500)


def _fit_seconds(samples, labels, split):
    """Of one held-out subject and window, with the fastest solver."""

    def fit(estimator):
        model = make_pipeline(StandardScaler(), estimator).fit(samples[split.train], labels[split.train])
        return model.score(samples[split.test], labels[split.test])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return min(steady(partial(fit, each))[0] for each in estimators_for("logistic", 1.0, 2, CHANNELS))


def memory(folder):
    peak = peak_gib(_decode, group(folder, 100, 2)[0].path)
    yield Row("across 100 subjects: peak memory", peak, "GiB", must=2, at_most=True)


def _decode(study):
    md.decode(study, **KEYS, workers=1)


CASES = {"speed": speed, "memory": memory}
