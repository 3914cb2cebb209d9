"""Every model, metric and correction beside its peer. Shapes come from a new seed, so none is tuned to.

A model's row is its worst case. Each case is printed to the standard error.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from mne.stats.cluster_level import _find_clusters
from scipy.ndimage import gaussian_filter
from scipy.stats import zscore

from benchmarks.harness import SETTINGS, ratio, timed
from benchmarks.peer import beside_mne, simulated
from megdask.numerics.clusters import TFCE_STEP, THRESHOLD, Neighbours, cluster_mass, tfce

# The least and most trials, features, windows, classes and subjects of each kind of shape.
KINDS = {
    "small": ((16, 4, 10, 2, 1), (100, 130, 50, 4, 1)),
    "many windows": ((16, 4, 300, 2, 1), (100, 64, 1000, 2, 1)),
    "many subjects": ((30, 8, 10, 2, 10), (200, 128, 50, 4, 40)),
    "many classes": ((160, 30, 10, 8, 1), (400, 130, 10, 32, 1)),
    "wide": ((40, 5000, 10, 2, 1), (100, 100_000, 10, 2, 1)),
    "tall": ((2000, 32, 10, 2, 1), (5000, 306, 10, 2, 1)),
    "large": ((500, 500, 10, 2, 1), (2000, 2000, 10, 2, 1)),
}
MODELS = ("logistic", "svm", "ridge", "lda", "naive_bayes", "logistic_l1", "svm_l1")


def draw_shapes(seed):
    """One of each kind, evenly in the logarithm, with a signal from 0.1 to 2 and a C from 1e-4 to 1e4."""
    rng = np.random.default_rng(seed)
    for least, most in KINDS.values():
        *sizes, signal, C = np.exp(rng.uniform(np.log([*least, 0.1, 1e-4]), np.log([*most, 2, 1e4])))
        yield *np.rint(sizes).astype(int).tolist(), float(signal), float(C)


def worst_of_model(model, folder):
    yield worst(f"{model}, seed {SETTINGS.seed}", model_cases(folder, model), must=2, goal=5)


def worst(label, cases, must=1, goal=None):
    found = []
    for case in cases:
        print(f"{label}, {case.name}: {case.value:.3g}x, {case.detail}, {case.error:.0e}", file=sys.stderr)
        found.append(case)
    case, median = min(found, key=lambda case: case.value), np.median([case.value for case in found])
    detail = f"{case.name}; median of {len(found)} cases {median:.3g}x"
    error, slower = max(case.error for case in found), any(case.slower for case in found)
    return replace(
        case, name=f"worst of {label}", must=must, goal=goal, detail=detail, error=error, slower=slower
    )


def model_cases(folder, model):
    for trials, features, windows, classes, subjects, signal, C in draw_shapes(SETTINGS.seed):
        features = min(features, 3000) if model == "lda" else features  # the peer's time goes with its cube
        trials = max(trials, 5 * classes)
        # With less than this, an L1 model has no weights to compare.
        C = max(C, 20 / trials) if model.endswith("l1") else C
        penalty = {"ridge": 1 / C, "lda": np.nan, "naive_bayes": np.nan}.get(model, C)
        label = f"{trials:,} x {features:,}, {classes} classes, {windows} windows"
        label += f", {subjects} subjects" * (subjects > 1) + f", {penalty:.2g}" * (not np.isnan(penalty))
        data, y = simulated(trials, features, windows, classes, signal, SETTINGS.seed)
        yield beside_mne(label, folder, data, y, model, penalty, subjects=subjects)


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
        grid = Neighbours(np.zeros(2, int), np.zeros(0, int), *shape)
        for ours, theirs in ((cluster_mass, _mne_masses), (tfce, _mne_tfce)):
            seconds, found = timed(partial(ours, maps, grid), 3)
            peer, expected = timed(lambda theirs=theirs, maps=maps: [theirs(z.squeeze()) for z in maps])
            error = np.abs(found.reshape(20, -1) - np.reshape(expected, (20, -1))).max() / np.max(expected)
            yield ratio(f"{ours.__name__}, {shape[0]} x {shape[1]}", peer, seconds, error=error)


CASES = {model: partial(worst_of_model, model) for model in MODELS} | {
    "metrics": lambda folder: [worst("metrics, with generalization", metric_cases(folder))],
    "corrections": lambda _: [worst("cluster mass and TFCE", correction_cases())],
}
