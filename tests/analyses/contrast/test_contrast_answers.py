"""Contrasts against MNE, SciPy and R."""

from functools import partial

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse, stats

import megdask as md
from megdask.numerics.bayes import bayes_factors
from megdask.numerics.contrasts import random_signs
from megdask.plan.axes import AXES
from tests.analyses.contrast.scores import by_subject, labelled, noise, result

TAILS = {"both": 0, "greater": 1, "less": -1}
ALTERNATIVES = {"both": "two-sided", "greater": "greater", "less": "less"}
QUIET = {"out_type": "indices", "verbose": "error", "rng": 0}


def planted(*shape, seed=0):
    values = noise(np.random.default_rng(seed), *shape)
    values[..., 2:6] += 1
    values[..., -4:] -= 1.2
    return values


def assert_same_clusters(found, t, clusters, p_values, tolerance):
    np.testing.assert_allclose(found.t, t, rtol=1e-5, atol=1e-6)
    mass, p = np.zeros(t.shape), np.ones(t.shape)
    for cells, p_value in zip(clusters, p_values, strict=True):
        mass[cells], p[cells] = t[cells].sum(), p_value
    assert p.min() < 0.05 and len(md.clusters(found)) == len(clusters)
    np.testing.assert_allclose(found.cluster_mass, mass, rtol=1e-5)
    np.testing.assert_allclose(found.p_cluster, p, atol=tolerance)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    "dims", [("time",), ("time", "test_time"), ("roi", "time"), ("centre", "frequency", "time")]
)
def test_paired_clusters_equal_mnes(tail, dims):
    shape = (4, 3, 16)[-len(dims) :]
    base, differences = noise(np.random.default_rng(1), 8, *shape), planted(8, *shape)
    a, b = (labelled(values, "subject", *dims) for values in (base + differences, base))
    adjacency = mne.stats.combine_adjacency(sparse.eye_array(3), 16) if "roi" in dims else None
    if "centre" in dims:
        a = a.assign_coords(AXES["centre"].list_neighbours([[2], [], [3], []]) | {"centre": range(4)})
        b = b.assign_coords(a.coords)
        links = sparse.coo_array(([1, 1, 1, 1], ([0, 2, 2, 3], [2, 0, 3, 2])), shape=(4, 4))
        adjacency = mne.stats.combine_adjacency(links, 3, 16)
    test = partial(mne.stats.permutation_cluster_1samp_test, differences, adjacency=adjacency, **QUIET)
    t, clusters, p_values, _ = test(tail=TAILS[tail], n_permutations=1000)
    # One-sided, MNE counts the observed signs in place of their opposite, and so twice.
    tolerance = 1e-12 if tail == "both" else 1.001 / 2**8
    assert_same_clusters(md.contrast(a, b[::-1], tail=tail), t, clusters, p_values, tolerance)


@given(st.integers(0, 1000), st.integers(21, 40))
def test_random_flips_of_many_subjects_equal_a_plain_loop_ties_included(seed, subjects):
    values = np.random.default_rng(seed).integers(-2, 4, (subjects, 9)) / 7
    signs = np.vstack([np.ones(subjects), random_signs(seed, range(60), subjects)])
    t = stats.ttest_1samp(signs[:, :, None] * values, 0, axis=1).statistic.round(9)

    def heaviest(course):
        sides = [ndimage.label(side > stats.t.ppf(0.975, subjects - 1)) for side in (course, -course)]
        return max(
            abs(ndimage.sum_labels(course, labels, range(1, n + 1))).max(initial=0) for labels, n in sides
        )

    found, masses = (
        md.contrast(labelled(values), chance=0, permutations=60, seed=seed),
        list(map(heaviest, t)),
    )
    np.testing.assert_allclose(found.p, (abs(t) >= abs(t[0])).mean(axis=0))
    np.testing.assert_allclose(found.p_cluster.min(), np.mean(np.round(masses, 6) >= np.round(masses[0], 6)))


def test_tfce_equals_mnes():
    values, steps = planted(8, 16), {"start": 0, "step": 0.2}
    p = mne.stats.permutation_cluster_1samp_test(values, steps, 1000, **QUIET)[2]
    found = md.contrast(labelled(values), chance=0, correction="tfce")
    np.testing.assert_allclose(found.p_tfce, p)


def test_group_clusters_equal_mnes():
    first, second = planted(11, 20), noise(np.random.default_rng(3), 14, 20)
    welch = partial(mne.stats.ttest_ind_no_p, equal_var=False)
    t, clusters, p_values, _ = mne.stats.permutation_cluster_test(
        [first, second], stats.t.ppf(0.975, 23), 2000, stat_fun=welch, **QUIET
    )
    found = md.contrast(labelled(np.vstack([first, second])), groups=by_subject("a" * 11 + "b" * 14))
    assert_same_clusters(found, t, clusters, p_values, 0.04)


@pytest.mark.parametrize("tail", TAILS)
def test_enumerated_p_values_and_intervals_equal_scipys(tail):
    values, age = planted(9, 12), np.array([20, 31, 25, 47, 33, 62, 28.0])
    exact = partial(stats.permutation_test, n_resamples=np.inf, alternative=ALTERNATIVES[tail])
    size = abs if tail == "both" else np.array
    exact = partial(exact, alternative="greater") if tail == "both" else exact
    welch = partial(stats.ttest_ind, equal_var=False)

    def check(found, test, samples, kind):
        reference = test(*samples)
        np.testing.assert_allclose([found.low, found.high], reference.confidence_interval(0.9))
        p = exact(samples, lambda *x, axis: size(test(*x, axis=axis).statistic), permutation_type=kind).pvalue
        np.testing.assert_allclose(found.p, p)
        np.testing.assert_allclose(found.p_fdr, stats.false_discovery_control(p))

    contrast = partial(md.contrast, tail=tail, confidence=0.9)
    check(contrast(labelled(values), chance=0), partial(stats.ttest_1samp, popmean=0), [values], "samples")
    values[:4], values[4:] = stats.zscore(values[:4], ddof=1) + 1, stats.zscore(values[4:], ddof=1)
    groups = contrast(labelled(values), groups=by_subject("aaaabbbbb"))
    check(groups, welch, [values[:4], values[4:]], "independent")

    def pearson(x, axis=0):
        return stats.pearsonr(np.moveaxis(x, axis, -1), age, axis=-1)

    check(contrast(labelled(values[:7]), covariate=by_subject(age)), pearson, [values[:7]], "pairings")


def test_the_maximum_is_that_of_mnes_t_test():
    values = planted(8, 16)
    p = mne.stats.permutation_t_test(values, "all", verbose="error")[1]
    np.testing.assert_allclose(md.contrast(labelled(values), chance=0).p_max, p, atol=1.001 / 128)


# log Bayes factors of R's BayesFactor 0.9.12-4.8: ttest.tstat(t, n1, n2, nullInterval, rscale="medium").
RANGES = [
    {},
    {"tail": "greater"},
    {"tail": "less"},
    {"effect_range": [0.5, np.inf]},
    {"effect_range": [0.2, 0.8]},
]
FROM_R = [
    (2.5, 12, 0, [0.913979, 1.585638, -2.243861, 1.642082, 2.170938]),
    (-1.2, 30, 0, [-0.985171, -2.340974, -0.429988, -10.076634, -3.758892]),
    (0, 6, 0, [-0.985733, -0.985733, -0.985733, -2.441926, -0.618288]),
    (7, 20, 0, [9.668112, 10.361257, -2.977496, 10.856869, 7.640473]),
    (4, 200, 0, [5.052086, 5.745183, -4.160792, -0.663938, 6.609032]),
    (2.2, 10, 14, [0.679533, 1.334645, -1.915543, 1.478314, 1.681865]),
    (-3.1, 8, 25, [2.276057, -2.154455, 2.963233, -6.464112, -2.854965]),
]


@pytest.mark.parametrize(("t", "first", "second", "expected"), FROM_R)
def test_bayes_factors_equal_rs(t, first, second, expected):
    groups = [stats.zscore(np.arange(count), ddof=1) for count in (first, second) if count]
    groups[0] += t * np.sqrt(sum(1 / len(group) for group in groups))
    design = {"groups": by_subject("a" * first + "b" * second)} if second else {"chance": 0}
    scores = labelled(np.concatenate(groups), "subject")
    found = [md.contrast(scores, **design, **keys, permutations=19).bayes_factor for keys in RANGES]
    np.testing.assert_allclose(np.log(found), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("n", "r", "expected"), [(20, 0.5, 0.896136), (40, -0.1, -1.588507), (12, 0.9, 6.04219)]
)
def test_a_covariates_bayes_factor_equals_rs(n, r, expected):
    """linearReg.R2stat(n, 1, r^2, rscale=sqrt(2) / 2)."""
    x = stats.zscore(np.arange(n))
    scores = labelled(r * x + np.sqrt(1 - r**2) * stats.zscore(x**2), "subject")
    found = md.contrast(scores, covariate=by_subject(x), permutations=19)
    assert (found.difference, np.log(found.bayes_factor)) == pytest.approx((r, expected), abs=1e-5)


@given(st.floats(-1000, 1000), st.integers(3, 1000))
def test_the_two_one_sided_bayes_factors_average_to_the_two_sided(t, n):
    ranges = (0, np.inf), (-np.inf, 0), (-np.inf, np.inf)
    above, below, both = (bayes_factors(np.array([t]), n - 1, n, ends)[0] for ends in ranges)
    assert min(above, below) > 0 and (both > 1e300 or (above + below) / 2 == pytest.approx(both, rel=1e-3))


@pytest.mark.parametrize(
    "design", [{"chance": 0}, {"groups": by_subject("ab" * 6)}, {"covariate": by_subject(range(12))}]
)
def test_a_cell_is_tested_on_the_subjects_who_have_it(design):
    scores = labelled(noise(np.random.default_rng(0), 12, 3, 6), "subject", "roi", "time")
    scores[:2, 1] = scores[1:, 2] = np.nan
    found, alone = md.contrast(scores, **design), md.contrast(scores[2:, 1], **design)
    for name in ("difference", "low", "t", "bayes_factor"):
        np.testing.assert_allclose(found[name][1], alone[name], rtol=1e-5)
    np.testing.assert_allclose(found.p[1], alone.p, atol=0.06)
    assert found.p_cluster[2].isnull().all() and not found.significant[2].any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("correction", ["cluster", "tfce"])
def test_scores_at_their_ceiling_give_numbers(correction):
    scores = labelled(np.tile([0.5, 1.0, 0.7], (8, 1)))
    found = md.contrast(scores, chance=0.5, correction=correction)
    assert found.p.values.tolist() == [1, 1 / 128, 1 / 128] and np.isfinite(found.bayes_factor).all()
    for design in ({"groups": by_subject("ab" * 4)}, {"covariate": by_subject(range(8))}):
        assert (md.contrast(scores, **design, permutations=99).p == 1).all()


def test_each_metric_is_a_family_and_another_tools_dimension_is_corrected_for():
    scores = labelled(planted(8, 2, 12), "subject", "metric", "time")
    np.testing.assert_allclose(
        md.contrast(scores, chance=0).p_max[1], md.contrast(scores[:, 1], chance=0).p_max.values
    )
    foreign, regions = (md.contrast(scores.rename(metric=dim), chance=0) for dim in ("band", "roi"))
    np.testing.assert_array_equal(foreign.p_cluster, regions.p_cluster)
    assert "no cluster reaches along it" in foreign.attrs["notes"][0]


def test_with_shared_stimuli_p_is_no_smaller_than_in_the_stored_nulls():
    rng = np.random.default_rng(0)
    draws = noise(rng, 2, 60, 8, 10) + 2 * noise(rng, 2, 60, 1, 10)
    a, b = (result(labelled(side[0]), side[1:]) for side in draws)
    heights = draws - draws[:, 1:].mean(axis=1, keepdims=True)
    t = abs(stats.ttest_rel(*heights, axis=1).statistic)
    fixed = md.contrast(a, b, stimuli="fixed")
    np.testing.assert_allclose(md.contrast(a, b).p, np.maximum(fixed.p, (t >= t[0]).mean(axis=0)))
    assert (fixed.p < (t >= t[0]).mean(axis=0)).any()
