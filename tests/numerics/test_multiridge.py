"""The ridge of many targets against scikit-learn."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import zscore

from megdask.numerics.multiridge import Grid, MultiRidge
from tests.references import encoding as slow

PENALTIES = [1e4, 30, 1, 1e-3]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    columns=st.sampled_from([2, 5, 14, 60]),
    banded=st.booleans(),
    kind=st.sampled_from(["plain", "collinear", "categories", "repeated"]),
)
def test_predictions_and_choices_are_scikit_learns(seed, columns, banded, kind):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(40, columns)) @ rng.normal(size=(columns, columns))
    if kind == "collinear":
        table = np.column_stack([table, 2 * table[:, 0], np.full(40, 0.1)])
    if kind == "categories":  # all squares are equal
        table = np.eye(5)[np.arange(40) % 5]
    table = table.astype(np.float32)
    rows = np.repeat(np.arange(30), rng.integers(1, 5, 30) if kind == "repeated" else 1)
    inner, weights = rows // 10, 1 / np.bincount(rows)[rows]
    sets = np.arange(table.shape[1]) % 2
    ridge = MultiRidge(table, Grid.of(PENALTIES, sets, banded))
    for order in (np.arange(30), np.roll(np.arange(30).reshape(3, 10), 1, 1).ravel(), rng.permutation(30)):
        X = table[order[rows]].astype(float)
        signal = X @ rng.normal(size=(X.shape[1], 12))
        Y = zscore(zscore(signal) * np.geomspace(0.01, 10, 12) + rng.normal(size=signal.shape))
        fit = ridge.fit(order[rows], Y.astype(np.float32), np.arange(30, 40), (inner, weights), weights=True)
        expected, chosen = slow.ridge(X, Y, table[30:], PENALTIES, inner, weights, sets if banded else None)
        same = fit.chosen == chosen
        assert same.sum() >= 11  # an error can lie on the very edge of a tie
        np.testing.assert_allclose(fit.predictions[:, same], expected[:, same], atol=1e-4 * np.ptp(expected))
        np.testing.assert_allclose((table[30:] - X.mean(0)) @ fit.weights, fit.predictions, atol=1e-4)
