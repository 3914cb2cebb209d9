"""Encoding the slow, obvious way: one scikit-learn fit per target and candidate penalty."""

import itertools

import numpy as np
from scipy.spatial.distance import cosine
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler


def ridge(X, Y, test, penalties, inner=None, weights=None, sets=None):
    """(row, target) predictions and each target's candidate. `sets` have a penalty each."""
    scaler = StandardScaler().fit(X)
    X, test = scaler.transform(X), scaler.transform(test)
    penalties, weights = sorted(penalties, reverse=True), np.ones(len(X)) if weights is None else weights
    sets = np.zeros(X.shape[1], int) if sets is None else sets
    candidates = np.array(list(itertools.product(penalties, repeat=sets.max() + 1)))

    def predict(candidate, train, rows):
        scale = candidate[sets] ** -0.5
        return (
            Ridge(1, solver="svd")
            .fit(X[train] * scale, Y[train])
            .predict(rows * scale)
            .reshape(len(rows), -1)
        )

    errors = np.zeros((len(candidates), Y.shape[1]))
    for fold in np.unique(inner) if len(candidates) > 1 else []:
        held_out = inner == fold
        for error, candidate in zip(errors, candidates, strict=True):
            residuals = predict(candidate, ~held_out, X[held_out]) - Y[held_out]
            error += np.average(residuals**2, axis=0, weights=weights[held_out])
    chosen = (errors <= errors.min(0) + 1e-6 * Y.var(0)).argmax(0)
    every = np.array([predict(candidate, slice(None), test) for candidate in candidates])
    return every[chosen, :, np.arange(Y.shape[1])].T, chosen


def correlations(first, second, weights=None):
    """Of each column."""
    pairs = (np.cov(one, other, aweights=weights) for one, other in zip(first.T, second.T, strict=True))
    return np.array([cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]) for cov in pairs])


def _credit(right, wrong):
    return 0.5 if np.isclose(right, wrong, rtol=0, atol=1e-7) else float(right < wrong)


def two_vs_two(predicted, true):
    """Each pair's credit."""
    return [
        _credit(
            cosine(predicted[i], true[i]) + cosine(predicted[j], true[j]),
            cosine(predicted[i], true[j]) + cosine(predicted[j], true[i]),
        )
        for i, j in itertools.combinations(range(len(true)), 2)
    ]


def retrieval(predicted, true):
    """Each stimulus's rank accuracy."""
    return [
        np.mean([_credit(cosine(guess, true[i]), cosine(guess, other)) for other in np.delete(true, i, 0)])
        for i, guess in enumerate(predicted)
    ]
