"""Both margin solvers reach the optimum on awkward data: low rank, heavy tails, one feature, any C."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from megdask.numerics.fold import Fold
from megdask.numerics.models import logistic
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
def test_logistic_agrees_with_scikit_learn(samples, features, rank, floor, exponent, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, (samples + 20, rank)) @ rng.normal(size=(rank, features))
    X += floor * rng.normal(size=X.shape)
    X = (X - X[:samples].mean(0)) / X[:samples].std(0)
    labels = np.stack([rng.permutation(np.arange(samples) % 3 == 0) for _ in range(40)], 1).astype(np.int16)
    exact, batched = (
        logistic.MODEL.decide(
            Fold(X[:samples], X[samples:], mode), labels, 2, np.full((1, 40), 10.0**exponent)
        )[0]
        for mode in (True, False)
    )
    expected = reference_decisions("logistic", 10.0**exponent, X[:samples], labels[:, 0], X[samples:])
    assert disagreement(exact[..., 0], expected) < 1e-3
    assert np.abs(batched - exact).max() < 1e-3 * np.ptp(exact)
