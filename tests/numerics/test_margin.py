"""The margin solvers reach the optimum on awkward data: low rank, heavy tails, one feature, any C."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import zscore

from megdask.errors import InputError
from megdask.numerics import fold
from megdask.numerics.fold import Fold
from megdask.numerics.margin import quasi_newton
from megdask.numerics.margin.losses import HINGE, LOGISTIC, SQUARED
from megdask.numerics.margin.sketched import Sketched
from megdask.numerics.margin.splitting import Splitting
from megdask.numerics.models.table import MODELS
from tests.references.decoding import disagreement
from tests.references.models import reference_decisions


@settings(max_examples=60)
@given(
    samples=st.sampled_from([8, 16, 62, 140]),
    features=st.sampled_from([1, 2, 20, 150]),
    rank=st.sampled_from([1, 3, 70]),
    floor=st.sampled_from([0, 0.05, 1]),
    exponent=st.integers(-8, 4),
    seed=st.integers(0, 1000),
)
@example(samples=16, features=1, rank=1, floor=1, exponent=-2, seed=0)  # conjugate directions run out
@example(samples=140, features=150, rank=1, floor=0, exponent=0, seed=0)  # float32's errors add up
@example(samples=140, features=150, rank=1, floor=0, exponent=2, seed=0)
def test_logistic_agrees_with_scikit_learn(samples, features, rank, floor, exponent, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, (samples + 20, rank)) @ rng.normal(size=(rank, features))
    X += floor * rng.normal(size=X.shape)
    X = (X - X[:samples].mean(0)) / X[:samples].std(0)
    labels = np.stack([rng.permutation(np.arange(samples) % 3 == 0) for _ in range(40)], 1).astype(np.int16)
    exact, batched = (
        MODELS["logistic"].decide(
            Fold(X[:samples], X[samples:], mode), labels, 2, np.full((1, 40), 10.0**exponent)
        )[0]
        for mode in (True, False)
    )
    expected = reference_decisions("logistic", 10.0**exponent, X[:samples], labels[:, 0], X[samples:])
    assert disagreement(exact[..., 0], expected) < 1e-3
    assert np.abs(batched - exact).max() < 1e-3 * np.ptp(exact)


def wide_fold(rng, samples, signal, exact):
    """Far more features than samples, on a large offset, with more test rows than samples."""
    X = rng.normal(size=(3 * samples, 200)) @ rng.normal(size=(200, 1500)) / 14
    X += signal * rng.normal(size=(4, 1500))[np.arange(len(X)) // 2 % 4] + 300
    X = (1e-13 * X).astype(np.float32)
    return fold.ScaledFold(X, np.arange(samples), fold.TestRows(X[samples:]), exact)


@pytest.mark.parametrize("samples, signal", [(5, 0), (31, 1), (62, 0), (62, 3)])
@pytest.mark.parametrize("values", [np.logspace(-4, 4, 10), [1, 1, 1.01, 1e6], [1e-4], [1e6]])
def test_splitting_and_newtons_method_agree_along_paths(samples, signal, values):
    """Many labellings, since rounding that grows from one C to the next shows in few."""
    rng = np.random.default_rng(0)
    wide = wide_fold(rng, samples, signal, exact=True)
    positive = np.stack([rng.permutation(np.arange(samples) % 4 == 0) for _ in range(400)], 1)
    penalties = np.repeat(np.array(values, float)[:, None], 400, axis=1)
    found, unsolved = Splitting(wide).solve(positive, penalties)
    exact = MODELS["logistic"].decide(wide, positive.astype(np.int16), 2, penalties)[:, :, 0]
    assert unsolved.mean() < 0.02
    assert (np.abs(found - exact).max(1) / np.ptp(exact, axis=1))[:, ~unsolved].max() < 1e-3
    expected = reference_decisions("logistic", values[0], wide.train, positive[:, 0], wide.test)
    assert values[0] > 1e4 or disagreement(found[0, :, :1], expected) < 1e-3


def test_a_labelling_does_not_depend_on_those_beside_it():
    rng = np.random.default_rng(1)
    wide = wide_fold(rng, 40, 2, exact=False)
    labels, values = rng.integers(3, size=(40, 90)), rng.choice([1e-9, 1e-4, 1, 1e20], (1, 90))
    labels[:, 5] = 0
    together = MODELS["logistic"].decide(wide, labels, 3, values)
    assert np.isfinite(together).all()
    for k in range(0, 90, 7):
        alone = MODELS["logistic"].decide(wide, labels[:, [k]], 3, values[:, [k]])
        assert disagreement(alone[..., 0], together[..., k]) < 1e-5


@pytest.mark.parametrize("name", ["logistic", "svm", "ridge"])
@pytest.mark.parametrize(
    "shape, C, signal",
    [
        ((600, 450), 1e-5, 0.1),
        ((450, 600), 1e-5, 1),
        ((900, 12), 10, 2),
        ((1800, 150), 0.01, 0.1),
        ((1800, 150), 0.01, 2),
        ((330, 400), 0.001, 0.1),
        ((420, 380), 0.01, 0.1),
    ],
)
def test_shortcuts_on_large_folds(name, shape, C, signal):
    """Without a factor, or with one from a sample of the rows or from float32 products."""
    rng, y = np.random.default_rng(2), np.arange(shape[0] + 30) % 3
    X = rng.standard_t(3, (len(y), 40)) @ rng.normal(size=(40, shape[1])) / 6 + rng.normal(
        size=(len(y), shape[1])
    )
    X += signal * rng.normal(size=(3, shape[1]))[y] + 0.01
    large, value = Fold(X[:-30], X[-30:], exact=True), 1 / C if name == "ridge" else C
    found = MODELS[name].decide(large, y[:-30, None], 3, np.array([[value]]))
    assert (
        disagreement(found[0, :, :, 0], reference_decisions(name, value, large.train, y[:-30], large.test))
        < 1e-4
    )


@settings(max_examples=40)
@given(
    shape=st.sampled_from([(360, 700), (400, 400), (800, 360)]),
    rank=st.sampled_from([1, 60, 300]),
    floor=st.sampled_from([0, 0.01, 0.3]),
    exponent=st.integers(-7, 5),
    loss=st.sampled_from([LOGISTIC, HINGE, SQUARED]),
    seed=st.integers(0, 1000),
)
@example(shape=(400, 400), rank=60, floor=0.3, exponent=2, loss=LOGISTIC, seed=0)
def test_quasi_newton_reaches_the_factored_answer_or_declines(shape, rank, floor, exponent, loss, seed):
    """On a falling spectrum with heavy tails, for random labels, a rare class and classes that separate."""
    rng, (samples, features), C = np.random.default_rng(seed), shape, 10.0**exponent
    mixing = rng.normal(size=(rank, features)) / np.arange(1, rank + 1)[:, None] ** 0.5
    X = rng.standard_t(4, (samples + 40, rank)) @ mixing + floor * rng.normal(size=(samples + 40, features))
    large, noise = (
        fold.ScaledFold(X + 50, np.arange(samples), fold.TestRows(X[-40:] + 50), True),
        rng.normal(size=samples),
    )
    positive = np.column_stack([noise > 0, noise > 1.5, X[:samples, 0] > 0])[:, [seed % 3]]
    members = np.where(positive, positive.sum(), (~positive).sum())
    costs = np.full(positive.shape, C) * (1 if loss == SQUARED else samples / 2 / members)
    found = quasi_newton.solve(large, 2.0 * positive - 1, costs, loss)
    assert found is not None or floor < 0.3 or not -5 <= exponent <= (1 if loss == LOGISTIC else -4)
    if found is not None:
        assert large.gram.size  # with which a fold is factored
        name, penalty = {LOGISTIC: ("logistic", C), HINGE: ("svm", C), SQUARED: ("ridge", 0.5 / C)}[loss]
        exact = MODELS[name].decide(large, positive.astype(np.int16), 2, np.array([[penalty]]))[0, :, 0]
        assert np.abs(found - exact).max() < 1e-3 * np.ptp(exact)


@pytest.mark.parametrize("name", ["logistic", "svm"])
@pytest.mark.parametrize(("samples", "features", "rank"), [(62, 2, 2), (140, 1, 1), (40, 2, 1), (16, 60, 3)])
@pytest.mark.parametrize("C", [1e4, 1e6])
def test_float64_finishes_a_large_c_on_classes_that_nearly_separate(name, samples, features, rank, C):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = zscore(rng.standard_t(4, (samples, rank)) @ rng.normal(size=(rank, features)))
        labels = (X[:, :1] + [0, 0.1, 0.3] * rng.normal(size=(samples, 3)) > 0).astype(np.int16)
        exact, batched = (
            MODELS[name].decide(Fold(X, X, mode), labels, 2, np.full((1, 3), C))[0] for mode in (True, False)
        )
        assert (np.abs(batched - exact).max(0) < 1e-3 * np.ptp(exact, axis=0)).all()


def test_dependent_samples_under_a_large_c():
    """A singular Gram matrix and a large C: the answer is that of the three features that make up the 60."""
    rng = np.random.default_rng(3)
    few = zscore(rng.standard_t(4, (16, 3))) * 20**0.5
    many = few @ np.linalg.qr(rng.normal(size=(60, 3)))[0].T
    labels = np.stack([rng.permutation(np.arange(16) % 3 == 0) for _ in range(2000)], 1).astype(np.int16)
    dual, primal = (
        MODELS["logistic"].decide(Fold(X, X, True), labels, 2, np.full((1, 2000), 1e5))[0]
        for X in (many, few)
    )
    assert (np.abs(dual - primal).max(0) < 1e-3 * np.ptp(primal, axis=0)).all()


@pytest.mark.parametrize(
    ("name", "solver", "outcome"),
    [
        ("svm", "margin.fitting.solve_exactly", (None, np.zeros((1, 1), bool))),
        ("logistic_l1", "models.sparse._minimise", False),
    ],
)
def test_a_fit_that_does_not_converge_is_an_error(monkeypatch, name, solver, outcome):
    monkeypatch.setattr(f"megdask.numerics.{solver}", lambda *_: outcome)
    with pytest.raises(InputError, match=f"'{name}' with C = 5 did not converge"):
        MODELS[name].decide(Fold(np.eye(4), np.eye(4), True), np.eye(4, 1, dtype=int), 2, np.array([[5.0]]))


@pytest.mark.parametrize("floor", [0, 1e-3, 0.03, 1])
def test_ridge_of_many_classes_on_nearly_dependent_features(floor):
    rng, y = np.random.default_rng(5), np.arange(3000, dtype=np.int16) % 30
    X = (rng.normal(size=(3000, 20)) + 0.1 * rng.normal(size=(30, 20))[y]) @ rng.normal(size=(20, 90))
    X = zscore(X + floor * rng.normal(size=X.shape))
    found = MODELS["ridge"].decide(Fold(X, X[:50]), y[:, None], 30, np.full((1, 1), 1e-3))[0, :, :, 0]
    assert disagreement(found, reference_decisions("ridge", 1e-3, X, y, X[:50])) < 1e-4


@pytest.mark.parametrize(("name", "penalty"), [("logistic", 1), ("svm", 0.01), ("ridge", 1), ("lda", np.nan)])
def test_many_classes(name, penalty, monkeypatch):
    """Under permutations too, and where a class is absent."""
    rng, y = np.random.default_rng(4), np.arange(3000, dtype=np.int16) % 120
    X = rng.normal(size=(3000, 20)) @ rng.normal(size=(20, 90)) / 4 + rng.normal(size=(3000, 90))
    X = zscore(X + 0.3 * rng.normal(size=(120, 90))[y])
    labels = np.column_stack([y, rng.permutation(np.minimum(y, 118))])
    monkeypatch.setattr("megdask.numerics.margin.fitting._exactly", None)
    found = MODELS[name].decide(Fold(X, X[:50] + 0.5), labels, 120, np.full((1, 2), float(penalty)))[0]
    for ours, codes in zip(np.moveaxis(found, 2, 0), labels.T, strict=True):
        if name in ("ridge", "lda"):
            expected = reference_decisions(name, penalty, X, codes, X[:50] + 0.5)[:, [0, 118]]
        else:
            expected = np.hstack(
                [reference_decisions(name, penalty, X, codes == k, X[:50] + 0.5) for k in (0, 118)]
            )
        assert disagreement(ours[:, [0, 118]], expected) < 1e-3


@settings(max_examples=60)
@given(
    features=st.sampled_from([3, 20, 50]),
    rank=st.sampled_from([1, 3, 70]),
    floor=st.sampled_from([0, 1e-3, 0.3]),
    exponent=st.integers(-5, 6),
    hinge=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_sketched_hessians_reach_newtons_answer_or_say_so(features, rank, floor, exponent, hinge, seed):
    """For random labels, a rare class, and classes that separate or nearly do."""
    rng, penalties = np.random.default_rng(seed), np.full((1, 4), 10.0**exponent)
    X = rng.standard_t(4, (1500, rank)) @ rng.normal(size=(rank, features)) / rank**0.5
    X = zscore(X + floor * rng.normal(size=X.shape))
    noise = rng.normal(size=1500)
    positive, tall = (
        np.column_stack([noise > 0, noise > 2.5, X[:, 0] > 0, X[:, 0] > 0.1 * noise]),
        Fold(X, X[:40], True),
    )
    found, unsolved = Sketched(tall, hinge).solve(positive, penalties)
    exact = MODELS["svm" if hinge else "logistic"].decide(tall, positive.astype(np.int16), 2, penalties)[
        :, :, 0
    ]
    assert (unsolved | (np.abs(found - exact).max(1) < 1e-3 * np.ptp(exact, axis=1))).all()
    assert floor < 0.3 or exponent > 0 or not unsolved[0]
