from collections import Counter

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from sklearn.model_selection import StratifiedKFold

from megdask.numerics.resampling import restricted, rotations, shuffles, stratified_folds


@given(
    counts=st.lists(st.integers(5, 30), min_size=1, max_size=6),
    folds=st.integers(2, 5),
    seed=st.integers(0, 99),
)
def test_stratified_folds_are_scikit_learns(counts, folds, seed):
    classes = pd.factorize(np.random.default_rng(seed).permutation(np.repeat(range(len(counts)), counts)))[0]
    ours = stratified_folds(classes, folds)
    for fold, (_, test) in enumerate(StratifiedKFold(folds).split(classes, classes)):
        np.testing.assert_array_equal(np.flatnonzero(ours == fold), test)


def test_shuffles_and_their_restrictions_are_uniform_within_cells():
    cells, kept = np.array([1, 0, 1, 1, 0, 1]), np.array([0, 1, 2, 3, 4])
    drawn = shuffles(cells, (0,), range(6000))
    assert (cells[drawn] == cells).all()
    for permutations, arrangements in ((drawn, 48), (restricted(drawn, np.arange(6) < 5, kept), 12)):
        counts = Counter(map(tuple, permutations))
        assert len(counts) == arrangements and chisquare(list(counts.values())).pvalue > 0.01


def test_rotations_are_uniform_over_turns_and_mirrorings_of_each_ring():
    rings = np.array([0, 0, 0, 0, 1, 1, 1])
    drawn = rotations(rings, rings, (0,), range(4800))
    counts = Counter(map(tuple, drawn))
    assert len(counts) == 8 * 6 and chisquare(list(counts.values())).pvalue > 0.01
    assert (rings[drawn] == rings).all() and (np.diff(drawn[:, :4]) % 2 == 1).all()
    np.testing.assert_array_equal(drawn[7:9], rotations(rings, rings, (0,), range(7, 9)))
