import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from megdask.numerics.pooling import add_moments, window_means
from megdask.numerics.rsa.compare import centred_ranks, compare, merge_ties
from megdask.numerics.rsa.distances import subset_rdms
from megdask.numerics.rsa.halves import Halves, draw_splits
from megdask.numerics.rsa.mantel import mantel_null
from megdask.numerics.rsa.partial import partial_correlations
from megdask.numerics.rsa.unexplained import partial_null, partial_statistics
from tests.references import rsa as slow

METHODS = list(slow.TOOLBOX_NAMES)
DISTANCES = ["correlation", "cosine", "euclidean", "crossnobis"]
seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from(METHODS), st.integers(2, 200), st.integers(2, 200))
def test_comparisons_with_ties_on_both_sides(seed, method, levels, other_levels):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(levels, size=(2, 45)) / 7, rng.integers(other_levels, size=(3, 45)) / 3
    expected = [[slow.similarity(a, b, method) for b in second] for a in first]
    assert_allclose(compare(first, second, method), expected, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_rdm_scores_zero(method):
    assert compare(np.ones((1, 6)), np.arange(6.0)[None], method) == 0


def test_rounding_makes_no_ranks():
    merged = merge_ties(np.array([0.3, 0.1 + 0.2, 0, 1e-17, 0.300001, 1e6]))
    assert_array_equal(merged, [0.3, 0.3, 0, 0, 0.300001, 1e6])


@given(
    seeds,
    st.sampled_from(DISTANCES),
    st.sampled_from([4, 5, 10, 26]),
    st.booleans(),
    st.sampled_from([0, 300]),
)
def test_half_rdms_in_tesla_with_an_offset(seed, distance, most, unequal, offset):
    rng = np.random.default_rng(seed)
    counts = np.r_[most, rng.integers(4, most + 1, 4)] if unequal else np.full(5, most)
    stimuli = rng.permutation(np.arange(5).repeat(counts))
    trials = 1e-13 * (rng.normal(size=(len(stimuli), 20)) + offset * rng.normal(size=20))
    trials, folds = trials.astype(np.float32), slow.repetition_of(stimuli)
    slots = np.full((5, most), -1)
    slots[stimuli, folds] = np.arange(len(stimuli))
    splits = draw_splits(most, counts.min(), 2, 3, rng)
    halves = Halves(slots, splits, distance)
    total = np.zeros((10, 2 * len(splits)), halves.dtype)
    halves.add_rdms(trials, total)
    whole = subset_rdms(trials[None], slots, (slots >= 0)[:, None], distance)[0, 0]
    for found, kept in zip([*total.T, whole], [*splits, *~splits, np.ones(most, bool)], strict=True):
        chosen = kept[folds]
        expected = slow.rdm(trials[chosen].astype(float), stimuli[chosen], distance, folds[chosen])
        assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("distance", DISTANCES[:3])
@pytest.mark.parametrize("offset", [0, 300])
def test_half_rdms_in_float32(distance, offset):
    rng = np.random.default_rng(0)
    trials = (1e-13 * (rng.normal(size=(320, 50)) + offset * rng.normal(size=50))).astype(np.float32)
    slots, splits = np.arange(320).reshape(32, 10), draw_splits(10, 10, 1, 126, rng)
    halves, total = Halves(slots, splits, distance), np.zeros((496, 252), np.float32)
    halves.add_rdms(trials, total)
    expected = pdist(trials[slots[:, ~splits[-1]]].mean(1, dtype=float), distance)
    assert halves.dtype == np.float32
    assert_allclose(total[:, -1], expected, rtol=1e-5)


@pytest.mark.parametrize("most", [2, 3, 9, 10, 12, 60])
def test_splits_are_distinct_and_complete_up_to_the_limit(most):
    splits = draw_splits(most, most, 1, 126, np.random.default_rng(0))
    assert len(splits) == min(126, math.comb(most, most // 2) // (2 - most % 2))
    assert len(np.unique(np.vstack([splits, ~splits]), axis=0)) == 2 * len(splits)
    assert (splits.sum(1) == most // 2).all()


def rdms_and_orders(seed, stimuli=9):
    rng = np.random.default_rng(seed)
    rdms = np.array([pdist(rng.normal(size=(stimuli, 3))) for _ in range(5)])
    return rdms[:2], rdms[2:].round(1), [np.arange(stimuli), *map(rng.permutation, [stimuli] * 2)]


@given(seeds, st.sampled_from(METHODS))
def test_mantel_null_permutes_rows_and_columns_together(seed, method):
    rdms, models, orders = rdms_and_orders(seed)
    expected = [[slow.similarity(rdms[1], slow.permuted(m, o), method) for m in models] for o in orders]
    assert_allclose(mantel_null(rdms, models, np.array(orders), method)[..., 1], expected, atol=1e-6)


@given(seeds, st.sampled_from(["spearman", "pearson"]))
def test_partial_correlation_and_its_statistic(seed, method):
    rdms, models, orders = rdms_and_orders(seed, 12)
    scores, null = partial_correlations(rdms, models, method), partial_null(rdms, models, np.array(orders))
    for m, model in enumerate(models):
        others = np.delete(models, m, axis=0)
        assert_allclose(scores[m], [slow.partial(rdm, model, others, method) for rdm in rdms], atol=1e-10)
        data, whitened, statistic = slow.partial_test(rdms[1], model, others)
        assert_allclose(partial_statistics(rdms, models)[m, 1], statistic, atol=1e-6)
        assert_allclose(null[:, m, 1], [data @ slow.permuted(whitened, order) for order in orders], atol=1e-6)


def test_a_curve_of_another_model_has_no_test():
    voice, length = pdist(np.arange(12)[:, None] // 6), pdist(np.arange(12)[:, None] % 2)
    models, rdms = np.array([voice, np.maximum(voice, length / 2)]), np.array([voice, 0 * voice])
    assert_array_equal(partial_statistics(rdms, models), [[np.nan, np.nan], [0, 0]])


@given(seeds)
def test_ranks_of_float32_with_signs_zeros_and_ties(seed):
    rdms = np.random.default_rng(seed).choice(np.float32([-2.5, -1e-40, -0.0, 0.0, 1e-30, 1, 3e38]), (2, 15))
    assert_array_equal(centred_ranks(rdms), rankdata(rdms, axis=1) - 8)


def test_moments_survive_an_offset():
    values, moments = (1e5 + np.random.default_rng(0).normal(size=(2, 3, 9))).astype("f4"), np.zeros((3, 4))
    for trial in values:
        add_moments(trial, 7, moments)
    count, _, total, squares = moments.T
    assert_allclose(squares / count - (total / count) ** 2, values[..., :7].astype(float).var((0, 2)))


@given(seeds, st.integers(1, 6), st.sampled_from([3, 16, 37]), st.sampled_from(["f4", "f8"]))
def test_running_window_means_with_overlaps_gaps_and_repeats(seed, width, channels, dtype):
    rng = np.random.default_rng(seed)
    sums, starts = rng.normal(size=(channels, 45)).astype(dtype)[:, 2:42], np.sort(rng.integers(34, size=9))
    means = np.zeros((9, 2, channels), np.float32)
    window_means(sums, 2, starts, width, means, 1)
    assert_allclose(means[:, 1], [sums[:, at : at + width].mean(1, float) / 2 for at in starts], rtol=1e-6)
