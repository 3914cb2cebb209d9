"""The solver of tall logistic problems reaches the optimum, or leaves a problem to the others."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from megdask.numerics.fold import Fold
from megdask.numerics.margin.tall import Tall
from megdask.numerics.models.table import MODELS
from tests.references.decoding import disagreement
from tests.references.models import reference_decisions


@given(
    rank=st.sampled_from([2, 30]),
    floor=st.sampled_from([0, 0.3]),
    tails=st.sampled_from([2, 100]),
    share=st.sampled_from([0.5, 0.1]),
    effect=st.sampled_from([0, 0.3, 3]),
    exponent=st.integers(-5, 3),
    seed=st.integers(0, 99),
)
def test_it_agrees_with_newtons_method_and_scikit_learn(rank, floor, tails, share, effect, exponent, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(tails, (1300, rank)) @ rng.normal(size=(rank, 12)) + floor * rng.normal(
        size=(1300, 12)
    )
    y = (rng.random(1200) < share).astype(np.int16)
    X[:1200] += effect * y[:, None] * X[0]
    X = (X - X.mean(0)) / X.std(0)
    labels, penalties = (
        np.column_stack([y, *(rng.permutation(y) for _ in range(8))]),
        np.full((1, 9), 10.0**exponent),
    )
    exact, quick = (
        MODELS["logistic"].decide(Fold(X[:1200], X[1200:], mode), labels, 2, penalties)[0]
        for mode in (True, False)
    )
    assert max(disagreement(quick[..., lane], exact[..., lane]) for lane in range(9)) < 1e-3
    expected = reference_decisions("logistic", 10.0**exponent, X[:1200], labels[:, 1], X[1200:])
    assert disagreement(quick[..., 1], expected) < 1e-3


def test_it_finishes_ordinary_problems_each_on_its_own():
    rng = np.random.default_rng(0)
    X, positive = rng.normal(size=(2000, 20)), rng.random((2000, 30)) < np.linspace(0.2, 0.5, 30)
    X[:, 0] += positive[:, 0]
    tall = Tall(Fold(X, X[:50]))
    decisions, unsolved = tall.solve(positive, np.ones((1, 30)))
    assert not unsolved.any()
    alone = tall.solve(positive[:, 7:8].copy(), np.ones((1, 1)))[0]
    np.testing.assert_allclose(alone[..., 0], decisions[..., 7], atol=1e-5)
