"""A sample of a decoding's answers beside scikit-learn's, fitted to convergence in the same run."""

import numpy as np
from sklearn import metrics
from sklearn.preprocessing import StandardScaler

from tests.analyses.decode.designs import problems_of
from tests.references import decoding as slow

PRECISION = 1e-3  # of the decisions' range


def design_of(study, keys):
    """The first subject's folds and permutations."""
    return problems_of(study, **keys)[0].design


def window_error(cell, name, penalty, design, samples, metric):
    """Of one cell's decisions in the first fold, and of its first and last permuted scores."""
    split = next(design.splits(design.scheme.partition))
    expected = fit_split(name, [penalty], split, samples, samples, design.labellings(None)[0][:, 0])
    decisions = cell["decision"].isel(repeat=0, missing_dims="ignore").values[split.test]
    errors = [slow.disagreement(decisions, expected)]
    if "null" in cell:
        errors.append(null_error(cell["null"].values, name, [penalty], design, samples, samples, metric))
    return max(errors)


def null_error(null, name, penalties, design, train, test, metric, which=(0, -1)):
    """Of some of one cell's permuted scores. `train` and `test` are the two sides' (sample, feature)."""
    errors = []
    for number in which:
        permutation = range(len(null))[number:][:1]
        labels, truth = (side[:, 0] for side in design.labellings(permutation))
        by_repeat = [
            [
                (fit_split(name, penalties, split, train, test, labels), truth[split.test])
                for split in design.splits(partition)
            ]
            for *_, partition in design.scheme.partitions(permutation)
        ]
        errors.append(score_error(null[number], by_repeat, metric))
    return max(errors)


def fit_split(name, penalties, split, train, test, labels):
    """(held-out sample, class) decisions."""
    X, held_out = train[split.train].astype(float), test[split.test].astype(float)
    if len(penalties) == 1:
        return slow.fit_fold(name, penalties, X, labels[split.train], held_out[None])[0]
    # An L2 model sees only the span of its samples, where a search takes far less time.
    scaler = StandardScaler().fit(X)
    axes = np.linalg.qr(scaler.transform(X).T)[0]
    X, held_out = (scaler.transform(side) @ axes for side in (X, held_out))
    penalty = slow.search(name, penalties, X, labels[split.train], split.inner)
    return slow.decisions(name, penalty, X, labels[split.train], held_out)


def score_error(ours, by_repeat, metric):
    """How far a score lies outside those of decisions within `PRECISION` of the reference's.

    Each repeat has its folds' decisions and labels.
    """
    lowest, highest = (
        np.mean([_score([(_nudged(*fold, sign), fold[1]) for fold in folds], metric) for folds in by_repeat])
        for sign in (-1, 1)
    )
    return max(lowest - float(ours), float(ours) - highest, 0.0)


def _nudged(decisions, truth, sign):
    """In favour of the true class, or against it. A regression's scores have no steps, and need no nudge."""
    if truth.dtype.kind == "f":
        return decisions
    is_true = truth[:, None] == np.arange(decisions.shape[1])
    return decisions + sign * PRECISION * np.ptp(decisions) * np.where(is_true, 1, -1)


def _score(folds, metric):
    decisions, truth = (np.concatenate(parts) for parts in zip(*folds, strict=True))
    scorers = {
        "rank_accuracy": lambda: slow.rank_accuracy(decisions, truth),
        "accuracy": lambda: metrics.accuracy_score(truth, decisions.argmax(1)),
        "balanced_accuracy": lambda: metrics.balanced_accuracy_score(truth, decisions.argmax(1)),
        "f1": lambda: metrics.f1_score(truth, decisions.argmax(1), average="macro"),
        "auc": lambda: np.mean([metrics.roc_auc_score(y, found[:, 1]) for found, y in folds]),
        "r": lambda: np.mean([np.corrcoef(y, found[:, 0])[0, 1] for found, y in folds]),
        "r2": lambda: metrics.r2_score(truth, decisions[:, 0]),
    }
    return scorers[metric]()
