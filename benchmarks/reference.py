"""A sample of a decoding's answers beside scikit-learn's, fitted to convergence in the same run."""

import numpy as np
from sklearn.preprocessing import StandardScaler

from tests.analyses.decode.designs import problems_of
from tests.references import decoding as slow

PRECISION = 1e-3  # of the decisions' range


def design_of(study, keys):
    """The first subject's folds and permutations."""
    return problems_of(study, **keys)[0].design


def held_out(name, penalties, design, partition, train, test, labels):
    """(sample, class) decisions of one window. `train` and `test` are the two sides' (sample, feature)."""
    found = None
    for split in design.splits(partition):
        decisions = fit_split(name, penalties, split, train, test, labels)
        found = np.empty((len(test), decisions.shape[1])) if found is None else found
        found[split.test] = decisions
    return found


def fit_split(name, penalties, split, train, test, labels):
    X, held = train[split.train].astype(float), test[split.test].astype(float)
    if len(penalties) == 1:
        return slow.fit_fold(name, penalties, X, labels[split.train], held[None])[0]
    # An L2 model sees only the span of its samples, where a search takes a hundredth of the time.
    scaler = StandardScaler().fit(X)
    axes = np.linalg.qr(scaler.transform(X).T)[0]
    X, held = (scaler.transform(side) @ axes for side in (X, held))
    penalty = slow.search(name, penalties, X, labels[split.train], split.inner)
    return slow.decisions(name, penalty, X, labels[split.train], held)


def score_error(ours, by_repeat, truth, metric="accuracy"):
    """How far a score lies outside those that decisions within `PRECISION` of the reference's could give."""
    lowest, highest = (
        np.mean([_score(decisions, truth, metric, sign) for decisions in by_repeat]) for sign in (-1, 1)
    )
    return max(lowest - float(ours), float(ours) - highest, 0.0)


def _score(decisions, truth, metric, sign):
    favoured = decisions.copy()
    favoured[np.arange(len(truth)), truth] += sign * 2 * PRECISION * np.ptp(decisions)
    return np.mean(favoured.argmax(1) == truth) if metric == "accuracy" else slow.rank_accuracy(favoured, truth)


def null_error(null, name, penalties, design, train, test, metric="accuracy", sample=2):
    """Of the first and last of one cell's permuted scores."""
    errors = []
    for permutation in sorted({len(null) - 1, 0})[-sample:]:
        which = range(permutation, permutation + 1)
        labels, truth = (side[:, 0].astype(int) for side in design.labellings(which))
        partitions = [partition for *_, partition in design.scheme.partitions(which)]
        found = [held_out(name, penalties, design, each, train, test, labels) for each in partitions]
        errors.append(score_error(null[permutation], found, truth, metric))
    return max(errors)
