"""Every model, metric and correction beside its peer, on shapes that nothing was tuned to.

A model's row is its worst case. Each case is printed to the standard error.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from mne.stats.cluster_level import _find_clusters
from scipy.ndimage import gaussian_filter
from scipy.stats import zscore

from benchmarks.harness import ratio, timed
from benchmarks.peer import beside_mne, simulated
from megdask.numerics.clusters import TFCE_STEP, THRESHOLD, cluster_mass, tfce

# trials, features, windows, classes, signal, C, permutations, subjects
SHAPES = [
    (16, 4, 10, 2, 0.1, 1.0, 0, 1),
    (16, 4, 1000, 2, 2.0, 1e4, 0, 1),
    (40, 19, 50, 4, 0.1, 1e-4, 0, 40),
    (90, 128, 30, 3, 2.0, 1e4, 20, 1),
    (60, 100_000, 10, 2, 0.1, 1.0, 0, 1),
    (160, 60, 10, 32, 1.0, 1.0, 0, 1),
    (600, 1500, 10, 2, 0.1, 1e-2, 0, 1),
    (600, 1500, 10, 2, 1.0, 1.0, 0, 1),
    (5000, 32, 10, 2, 0.1, 1e4, 0, 1),
    (5000, 306, 10, 2, 1.0, 1.0, 0, 1),
    (2000, 2000, 10, 2, 0.1, 1e-4, 0, 1),
    (2000, 2000, 10, 2, 0.1, 1.0, 0, 1),
]
MODELS = ("logistic", "svm", "ridge", "lda", "naive_bayes", "logistic_l1", "svm_l1")


def rows():
    with tempfile.TemporaryDirectory() as name:
        yield from (worst(model, model_cases(Path(name), model)) for model in MODELS)
        yield worst("metrics, with generalization", metric_cases(Path(name)))
    yield worst("cluster mass and TFCE", correction_cases())


def worst(label, cases):
    found = []
    for case in cases:
        print(f"{label}, {case.name}: {case.value:.3g}x, {case.detail}, {case.error:.0e}", file=sys.stderr)
        found.append(case)
    case, median = min(found, key=lambda case: case.value), np.median([case.value for case in found])
    detail = f"{case.name}; median of {len(found)} cases {median:.3g}x"
    return replace(case, name=f"worst of {label}", must=1, detail=detail, error=max(c.error for c in found))


def model_cases(folder, model, shapes=SHAPES):
    for trials, features, windows, classes, signal, C, permutations, subjects in shapes:
        if model == "lda" and features > 10_000:
            continue  # the peer's covariance would take 80 GB
        # With less than this, an L1 model has no weights to compare.
        C = max(C, 20 / trials) if model.endswith("l1") else C
        value = {"ridge": 1 / C, "lda": np.nan, "naive_bayes": np.nan}.get(model, C)
        label = f"{trials:,} x {features:,}, {classes} classes, {windows} windows"
        label += f", {subjects} subjects" * (subjects > 1) + f", {value:.2g}" * (not np.isnan(value))
        data, y = simulated(trials, features, windows, classes, signal, seed=1)
        yield beside_mne(label, folder, data, y, model, value, permutations, subjects=subjects)


def metric_cases(folder):
    data, y = simulated(150, 64, 40, seed=2)
    for metric in ("rank_accuracy", "accuracy", "balanced_accuracy", "auc", "f1", "r", "r2"):
        for permutations in (0, 100):
            label = f"{metric}, {permutations} permutations"
            yield beside_mne(
                label, folder, data, y, "ridge", 1.0, permutations, metric=metric, generalize=True
            )


def _mne_masses(z):
    masses = np.zeros(z.size)
    for cluster, mass in zip(*_find_clusters(z, THRESHOLD, tail=1), strict=True):
        masses[cluster] = mass
    return masses


def _mne_tfce(z):
    return _find_clusters(z, {"start": 0, "step": TFCE_STEP}, tail=1)[1]


def correction_cases():
    """On smooth z maps, beside the routine that MNE's cluster tests call for each permutation."""
    for shape in ((1, 10), (1, 1000), (191, 191)):
        noise = gaussian_filter(np.random.default_rng(3).normal(size=(20, *shape)), (0, 3, 3))
        maps = zscore(noise).astype(np.float32)
        for ours, theirs in ((cluster_mass, _mne_masses), (tfce, _mne_tfce)):
            seconds, found = timed(lambda ours=ours, maps=maps: ours(maps), 3)
            peer, expected = timed(lambda theirs=theirs, maps=maps: [theirs(z.squeeze()) for z in maps])
            error = np.abs(found.reshape(20, -1) - np.reshape(expected, (20, -1))).max() / np.max(expected)
            yield ratio(f"{ours.__name__}, {shape[0]} x {shape[1]}", peer, seconds, error=error)
