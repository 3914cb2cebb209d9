"""One contract for every model: scikit-learn's decisions, for any shape, labelling and penalty."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from megdask.numerics.fold import Fold
from megdask.numerics.models.estimator import from_estimator
from megdask.numerics.models.table import MODELS
from megdask.spec.model import PARAMETERS
from tests.references.models import reference_decisions

# From the strongest penalty to the weakest.
VALUES = {
    "C": [0.1, 1.0],
    "alpha": [100.0, 1.0],
    "shrinkage": [np.nan, 1.0, 0.3, 1e-4],
    "features": [3, np.nan],
}
CASES = {
    "wide": {"sizes": (12, 12), "features": 60},
    "tall": {"sizes": (40, 40), "features": 8},
    "wide, many classes": {"sizes": (6, 6, 6, 6), "features": 60},
    "tall, many classes": {"sizes": (25, 25, 25), "features": 8},
    "wide, unequal": {"sizes": (7, 20), "features": 60},
    "tall, unequal": {"sizes": (60, 15), "features": 8},
    "wide, many unequal": {"sizes": (4, 9, 17), "features": 60},
    "tall, many unequal": {"sizes": (10, 50, 21, 8), "features": 8},
    "flat feature": {"sizes": (12, 14, 12), "features": 20, "flat": True},
    "rank-deficient": {"sizes": (20, 21), "features": 30, "white": 0},
    "absent class": {"sizes": (10, 0, 12, 10), "features": 20},
    "two of three classes": {"sizes": (10, 0, 12), "features": 20},
    "class of one sample": {"sizes": (1, 12, 12), "features": 20},
    "classes of two samples": {"sizes": (2, 2, 2, 4), "features": 30},
    "tall, flat feature": {"sizes": (30, 40), "features": 8, "flat": True},
    "one feature": {"sizes": (15, 15), "features": 1},
    "strong signal": {"sizes": (20, 24), "features": 12, "signal": 100},
}
every_model = pytest.mark.parametrize("name", PARAMETERS)
with_c = pytest.mark.parametrize("name", [name for name, key in PARAMETERS.items() if key == "C"])


@cache
def problem(sizes, features, flat=False, white=0.5, signal=0.5, labellings=2, rows=15, seed=0):
    """Z-scored samples with correlated noise, and labellings of which the first is true."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    truth = np.append(y, rng.choice(y, rows))
    x = rng.normal(size=(len(truth), 6)) @ rng.normal(size=(6, features)) / 2
    x += white * rng.normal(size=x.shape) + signal * rng.normal(size=(len(sizes), features))[truth]
    x = (x - x[: len(y)].mean(0)) / x[: len(y)].std(0)
    if flat:
        x[:, 3] = 0
    labels = np.column_stack([y, *(rng.permutation(y) for _ in range(labellings - 1))])
    return x[: len(y)], x[len(y) :], labels.astype(np.int16), len(sizes)


def decide(name, data, values, exact=False):
    train, test, labels, classes = data
    values = np.broadcast_to(np.reshape(values, (len(values), -1)), (len(values), labels.shape[1]))
    model = MODELS[name]
    decisions = model.decide(Fold(train, test, exact), labels, classes, values.astype(float))
    assert decisions.shape == (len(values), len(test), classes if classes > 2 else 1, labels.shape[1])
    assert decisions.dtype == np.float32
    return decisions


def assert_close(decisions, expected):
    # The range is 0 where an L1 penalty leaves no weight.
    np.testing.assert_allclose(decisions, expected, rtol=0, atol=1e-3 * np.ptp(expected) + 1e-20)


def assert_agrees(name, data, values):
    train, test, labels, classes = data
    found = [decide(name, data, values, exact) for exact in (False, True)]
    for step, each in np.ndindex(len(values), labels.shape[1]):
        y = labels[:, each]
        expected, present = reference_decisions(name, values[step], train, y, test), np.unique(y)
        for decisions in (result[step, :, :, each] for result in found):
            decisions = decisions[:, present] if classes > 2 else decisions
            if classes > 2 == len(present):
                # The reference has become one binary problem, and one-vs-rest solves that twice.
                decisions = np.diff(decisions) / (1 if name in ("lda", "naive_bayes") else 2)
            assert_close(decisions, expected)


@every_model
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_scikit_learn(name, case):
    assert_agrees(name, problem(**CASES[case]), VALUES[PARAMETERS[name]])


@with_c
@pytest.mark.parametrize("case", ["wide", "tall, unequal", "rank-deficient"])
def test_agrees_from_tiny_to_huge_c(name, case):
    assert_agrees(name, problem(**CASES[case]), [1e-8, 1e-4, 1e2, 1e4])


@with_c
@pytest.mark.parametrize("case", CASES)
def test_stays_finite_without_a_penalty(name, case):
    for exact in (False, True):
        for values in ([1e8, 1e14, 1e20], [1e20]):
            assert np.isfinite(decide(name, problem(**CASES[case]), values, exact)).all()


@pytest.mark.parametrize("case", ["tall, unequal", "tall, many classes", "rank-deficient"])
def test_lda_without_shrinkage(case):
    assert_agrees("lda", problem(**CASES[case]), [0.0])


@pytest.mark.parametrize(("sizes", "shrinkage"), [((6, 7, 6), 0.0), ((2, 2, 2), np.nan)])
def test_lda_takes_the_pseudoinverse_of_a_singular_covariance(sizes, shrinkage):
    """Scikit-learn means to, but its cut-off of one rounding error can keep an eigenvalue that is noise."""
    train, test, labels, _ = data = problem(sizes, 40)
    lda = LinearDiscriminantAnalysis("lsqr", priors=np.full(3, 1 / 3)).fit(train, labels[:, 0])
    weights = lda.means_ @ np.linalg.pinv(lda.covariance_, 1e-10)
    expected = test @ weights.T - (weights * lda.means_).sum(1) / 2 - np.log(3)
    assert_close(decide("lda", data, [shrinkage])[0, :, :, 0], expected)


def test_ridge_regression():
    train, test, *_ = problem(**CASES["wide"])
    targets = train[:, :2] * 3 + 10
    decisions = decide("ridge", (train, test, targets, 0), [2.0])
    assert_close(decisions[0, :, :, 1], reference_decisions("ridge", 2.0, train, targets[:, 1], test))


@every_model
@given(st.lists(st.integers(1, 12), min_size=2, max_size=4), st.integers(1, 40), st.integers(0, 99))
def test_a_labelling_depends_on_no_other(name, sizes, features, seed):
    train, test, labels, classes = problem((4, *sizes[1:]), features, labellings=4, seed=seed)
    values = np.resize(VALUES[PARAMETERS[name]], (1, 4))
    together = decide(name, (train, test, labels, classes), values)
    each = [seed % 4]
    alone = decide(name, (train, test, labels[:, each], classes), values[:, each])
    assert np.isfinite(together).all()
    assert_close(together[..., each], alone)


@every_model
@pytest.mark.parametrize("exact", [False, True])
def test_nothing_to_learn_from_is_harmless(name, exact):
    train, test, labels, classes = problem(**CASES["tall"])
    values = VALUES[PARAMETERS[name]]
    flat = decide(name, (train * 0, test * 0, labels, classes), values, exact)
    assert (np.ptp(flat, axis=1) == 0).all()
    assert not np.isnan(decide(name, (train, test, labels * 0, classes), values, exact)).any()


@pytest.mark.parametrize(("name", "value"), [("lda", 0.1), ("lda", np.nan), ("naive_bayes", np.nan)])
@pytest.mark.parametrize(("labellings", "rows"), [(600, 10), (3, 10_000)])
def test_many_labellings_or_rows_come_in_batches(name, value, labellings, rows):
    train, test, labels, classes = data = problem((8, 8, 8), 1500, labellings=labellings, rows=rows)
    last = decide(name, (train, test[-10:], labels[:, -1:], classes), [value], exact=True)
    tracemalloc.start()
    decisions = decide(name, data, [value])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    problem.cache_clear()
    assert_close(decisions[:, -10:, :, -1:], last)
    assert peak < 100e6


@pytest.mark.parametrize("case", ["wide, unequal", "tall, many classes", "absent class"])
def test_an_estimator_is_a_model(case):
    train, test, labels, classes = data = problem(**CASES[case])
    present = np.unique(labels)
    model = from_estimator(LinearDiscriminantAnalysis("lsqr", 0.2, np.full(len(present), 1 / len(present))))
    decisions = model.decide(Fold(train, test), labels, classes, np.full((1, 2), np.nan))
    outputs = present if classes > 2 else [0]
    assert_close(decisions[:, :, outputs], decide("lda", data, [0.2])[:, :, outputs])
