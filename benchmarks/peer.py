"""One decoding beside MNE's estimators on scikit-learn.

The peer is timed on a sample of its fits with each suitable solver; the fastest is multiplied up. Its data is
in memory, while megdask reads a stored study.
"""

import shutil
import tempfile
import warnings
from pathlib import Path

import mne
import numpy as np
from mne.decoding import GeneralizingEstimator, SlidingEstimator
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.harness import busy, measured, ratio, timed
from benchmarks.reference import design_of, window_error
from megdask.spec.model import PARAMETERS
from tests.references.models import reference_estimator

mne.set_log_level("error")
SAMPLE_SECONDS = 0.3
SOLVERS = {
    "logistic": [{"solver": solver} for solver in ("lbfgs", "liblinear", "newton-cg", "newton-cholesky")],
    "svm": [{"dual": False}, {"dual": True}],
    "ridge": [{"solver": "cholesky"}, {"solver": "lsqr"}],
}
# scikit-learn has no rank accuracy, and accuracy costs it least.
SCORING = {
    "auc": "roc_auc",
    "f1": "f1_macro",
    "balanced_accuracy": "balanced_accuracy",
    "r2": "r2",
    "r": "r2",
}


def simulated(trials, channels, windows, classes=2, strength=0.1, seed=0):
    """Noise of rank 70, a white floor of a tenth of its variance, and a class pattern in the later half."""
    rng = np.random.default_rng(seed)
    y, rank = rng.permutation(np.arange(trials) % classes), min(70, channels)
    mixing = rng.normal(size=(channels, rank)) / np.sqrt(rank)
    data = mixing @ rng.normal(size=(trials, rank, windows))
    data += 0.3 * rng.normal(size=(trials, channels, windows))
    data[:, :, windows // 2 :] += strength * (mixing @ rng.normal(size=(classes, rank, 1)))[y]
    return data.astype(np.float32), y


def estimators_for(name, penalty, classes, features):
    estimator = reference_estimator(name, penalty, classes, converged=False)
    prefix = "estimator__" if isinstance(estimator, OneVsRestClassifier) else ""
    return [
        clone(estimator).set_params(**{prefix + key: value for key, value in keys.items()})
        for keys in SOLVERS.get(name, [{}])
        if keys.get("solver") != "newton-cholesky" or features <= 1000
    ]


def fit_seconds(estimators, data, y, permuted, scoring="accuracy", generalize=False):
    """Seconds per window and fold of the fastest estimator, under the true labels or permuted ones.

    Each is tried on two windows. The fastest then takes enough of them to outweigh the cost of a call.
    """
    train, test = next(StratifiedKFold(5).split(y, y))
    labels = np.random.default_rng(0).permutation(y) if permuted else y
    all_windows = data[test].astype(float) if generalize else None

    def seconds(estimator, windows, repeats=1):
        chosen = data[:, :, np.linspace(0, data.shape[2] - 1, windows).astype(int)].astype(float)
        kind = GeneralizingEstimator if generalize else SlidingEstimator
        sliding = kind(make_pipeline(StandardScaler(), estimator), scoring=scoring)
        fitted, tested = chosen[train], all_windows if generalize else chosen[test]
        return busy(lambda: sliding.fit(fitted, labels[train]).score(tested, labels[test]), repeats) / windows

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tried = [seconds(estimator, 2) for estimator in estimators]
        if min(tried) > SAMPLE_SECONDS:
            return min(tried)
        windows = 2 * int(np.clip(SAMPLE_SECONDS / min(tried) // 2, 1, max(data.shape[2] // 2, 1)))
        rivals = [each for each, first in zip(estimators, tried, strict=True) if first < 1.5 * min(tried)]
        return min(seconds(estimator, windows, 3) for estimator in rivals)


def steady(function):
    """The time and result of a call; of a short one, the best of three."""
    seconds, result = timed(function)
    return (min(seconds, timed(function, 2)[0]) if seconds < 1.5 else seconds), result


def stored(folder, data, y, subjects=1):
    """A study of equal subjects."""
    subject = md.from_array(data, {"y": y}, 100)
    path = Path(tempfile.mkdtemp(dir=folder)) / "study.zarr"
    return md.ingest(dict.fromkeys(map(str, range(subjects)), subject), path)


def model_keys(name, penalty):
    return {"name": name} | ({} if np.isnan(penalty) else {PARAMETERS[name]: penalty})


def decoding(study, keys, **lighter):
    """The seconds and result of `md.decode` on one core. One window of the `lighter` keys compiles it."""
    first = keys | {"times": [0, 0], "permutations": min(keys.get("permutations", 0), 8)} | lighter
    return measured(lambda: md.decode(study, **keys, workers=1), lambda: md.decode(study, **first, workers=1))


def beside_mne(
    label,
    folder,
    data,
    y,
    name="logistic",
    penalty=1.0,
    permutations=0,
    *,
    estimator=None,
    subjects=1,
    metric="accuracy",
    generalize=False,
    repeats=1,
    **targets,
):
    """Five folds of each subject through `md.decode`."""
    study = stored(folder, data, y, subjects)
    keys = {"target": "y", "model": estimator or model_keys(name, penalty), "metrics": metric}
    keys |= {"cv": {"folds": 5, "repeats": repeats}, "generalize": generalize, "permutations": permutations}
    ours, result = decoding(study, keys)
    last = result.isel(subject=0, metric=0, time=-1, test_time=-1, missing_dims="ignore")
    error = window_error(last, name, penalty, design_of(study, keys), data[:, :, -1], metric)
    shutil.rmtree(study.path)
    classes = 0 if metric in ("r", "r2") else y.max() + 1
    estimators = [estimator] if estimator else estimators_for(name, penalty, classes, data.shape[1])
    each = fit_seconds(estimators, data, y, permutations > 0, SCORING.get(metric, "accuracy"), generalize)
    peer = each * 5 * repeats * data.shape[2] * subjects * (permutations + 1)
    return ratio(label, peer, ours, error=error, **targets)
