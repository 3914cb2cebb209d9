"""Simulated subjects as large as those of THINGS-MEG and THINGS-EEG2."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.harness import Row, measured, peak_gib, ratio, timed
from benchmarks.peer import estimators_for, model_keys, simulated, stored
from benchmarks.reference import design_of, fit_split, score_error
from tests.references import decoding as slow

TRIALS, CHANNELS, CLASSES = 26_000, 272, 1854
SIGNAL = 0.3


def gaussian(folder):
    """`ridge` and `lda`, with default keys."""
    data, y = simulated(TRIALS, CHANNELS, 4, CLASSES, SIGNAL)
    study = stored(folder, data, y)
    for name, penalty in (("ridge", 1.0), ("lda", np.nan)):
        keys = {"target": "y", "model": model_keys(name, penalty)}
        ours, result = _decoding(study, keys)
        split, labels = _first_split(study, keys)
        expected = fit_split(name, [penalty], split, data[:, :, -1], data[:, :, -1], labels)
        first = md.decode(study, **keys, times=[0.03, 0.03], decisions=True, workers=1)
        errors = (
            slow.disagreement(first["decision"].values[0, split.test, :, 0], expected),
            score_error(
                result["fold_score"][0, 0, 0, -1], [[(expected, labels[split.test])]], "rank_accuracy"
            ),
        )
        direct = estimators_for(name, penalty, CLASSES, CHANNELS)[:1]  # `lsqr` would iterate for each class
        each = _fit_seconds(direct, data[:, :, -1], split, [labels])
        yield _row(f"{name} (4 windows)", each * 5 * 4, ours, max(errors))


def logistic(folder):
    """One window. The decisions are kept, to be checked; the peer fits 6 of the classes against the rest."""
    data, y = simulated(TRIALS, CHANNELS, 1, CLASSES, SIGNAL)
    study, samples = stored(folder, data, y), data[:, :, 0]
    ours, result = _decoding(study, {"target": "y", "decisions": True})
    (split, labels), codes = _first_split(study, {"target": "y"}), np.linspace(0, CLASSES - 1, 6).astype(int)
    against_rest = [(labels == code).astype(int) for code in codes]
    expected = [
        fit_split("logistic", [1.0], split, samples, samples, each)[:, 1] for each in against_rest[:3]
    ]
    found = result["decision"].values[0, split.test][:, codes[:3], 0].T
    estimators = estimators_for("logistic", 1.0, 2, CHANNELS)
    quickest = min(
        estimators, key=lambda estimator: _fit_seconds([estimator], samples, split, against_rest[:1])
    )
    each = _fit_seconds([quickest], samples, split, against_rest)
    yield _row("logistic (1 window)", each * 5 * CLASSES, ours, max(map(slow.disagreement, found, expected)))


def _decoding(study, keys):
    few = keys | {"times": [0, 0], "classes": [str(code) for code in range(120)]}
    return measured(lambda: md.decode(study, **keys, workers=1), lambda: md.decode(study, **few, workers=1))


def _first_split(study, keys):
    design = design_of(study, keys)
    return next(design.splits(design.scheme.partition)), design.labellings(None)[0][:, 0]


def _fit_seconds(estimators, samples, split, targets):
    """The quickest estimator's mean over the targets. Scaling, which they share, is not counted."""
    scaler = StandardScaler().fit(samples[split.train].astype(float))
    train, test = (scaler.transform(samples[rows].astype(float)) for rows in (split.train, split.test))

    def fits(estimator):
        return [clone(estimator).fit(train, y[split.train]).score(test, y[split.test]) for y in targets]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return min(timed(lambda each=each: fits(each))[0] for each in estimators) / len(targets)


def _row(model, peer, ours, error):
    return ratio(f"{CLASSES:,} classes, {model}", peer, ours, error=error, must=10, goal=50)


def decode(path, keys):
    md.decode(path, target="y", **keys, workers=1, output=path.with_name("results.zarr"))


def memory(folder):
    """Default keys. A block has as many windows as fit, so a few show what many need."""
    workloads = {
        "THINGS-MEG, 1,854 classes": ((TRIALS, CHANNELS, 1, CLASSES), {}),
        "THINGS-MEG, lda, 3 permutations": (
            (TRIALS, CHANNELS, 4, CLASSES),
            {"model": "lda", "permutations": 3},
        ),
        "THINGS-EEG2, 1,654 classes": ((66_000, 63, 1, 1654), {}),
        "THINGS-EEG2, 19,900 pairs": ((16_000, 63, 4, 200), {"pairwise": True}),
    }
    for label, (shape, keys) in workloads.items():
        path = stored(folder, *simulated(*shape, SIGNAL)).path
        seconds, peak = timed(lambda path=path, keys=keys: peak_gib(decode, path, keys))
        size = sum(file.stat().st_size for file in path.with_name("results.zarr").rglob("*")) / 1e6
        yield Row(
            f"{label}: memory",
            peak,
            "GiB",
            must=2,
            at_most=True,
            detail=f"{seconds:.0f} s; {size:.1f} MB stored",
        )


CASES = {"gaussian": gaussian, "logistic": logistic, "memory": memory}
