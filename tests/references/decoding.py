"""Decoding the slow, obvious way: one scikit-learn fit at a time."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.preprocessing import StandardScaler

from tests.references.models import reference_decisions


def windows(data, width, stride):
    """(trial, channel, time) -> (window, trial, channel)"""
    starts = range(0, data.shape[2] - width + 1, stride)
    return np.stack([data[:, :, start : start + width].mean(2, dtype=float) for start in starts])


def averages(values, stimuli, instances):
    """Means of (window, trial, channel) values, by sorted stimulus and then by instance."""
    turn = pd.Series(stimuli).groupby(stimuli).cumcount().to_numpy() % instances
    groups = [(stimuli == name) & (turn == k) for name in np.unique(stimuli) for k in range(instances)]
    return np.stack([values[:, group].mean(1) for group in groups], axis=1)


def decisions(name, value, X, y, test):
    """(row, class)"""
    found = reference_decisions(name, value, X, y, test)
    return np.hstack([-found, found]) if found.shape[1] == 1 and y.dtype.kind != "f" else found


def rank_accuracy(values, truth, weights=None):
    ranks = rankdata(-values, axis=1)[np.arange(len(truth)), truth]
    credit = 1 - (ranks - 1) / (values.shape[1] - 1)
    weights = np.ones(len(truth)) if weights is None else weights
    return np.mean([np.average(credit[truth == c], weights=weights[truth == c]) for c in np.unique(truth)])


def search(name, values, X, y, inner):
    """The first of the values with the best mean rank accuracy over the inner folds."""
    scores = np.zeros(len(values))
    for fold in np.unique(inner):
        train = inner != fold
        present = np.unique(y[train])
        test = ~train & np.isin(y, present)
        for i, value in enumerate(values):
            found = decisions(name, value, X[train], y[train], X[test])
            scores[i] += rank_accuracy(found, np.searchsorted(present, y[test]))
    return values[np.argmax(scores > scores.max() - 1e-9)]


def fit_fold(name, values, X, y, tests, inner=None):
    """(test time, row, class) decisions of one window's model on (test time, row, feature) samples."""
    scaler = StandardScaler().fit(X)
    X = scaler.transform(X)
    value = values[0] if len(values) == 1 else search(name, values, X, y, inner)
    found = decisions(name, value, X, y, scaler.transform(tests.reshape(-1, X.shape[1])))
    return found.reshape(*tests.shape[:2], -1)


def cross_validate(name, values, X, y, folds, tests=None, test_folds=None, inner=None):
    """(time, test time, row, class) held-out decisions. `inner(fold)` gives the inner folds."""
    tests, test_folds = (X, folds) if tests is None else (tests, test_folds)
    outputs = 1 if y.dtype.kind == "f" else y.max() + 1
    found = np.full((len(X), len(tests), len(test_folds), outputs), np.nan)
    for fold in np.unique(test_folds):
        train, test = folds != fold, test_folds == fold
        for time, window in enumerate(X):
            own = inner(fold) if inner else None
            found[time][:, test] = fit_fold(name, values, window[train], y[train], tests[:, test], own)
    return found


def disagreement(ours, reference):
    """The largest difference, as a share of the reference's range."""
    return float(np.abs(ours - reference).max() / np.ptp(reference))
