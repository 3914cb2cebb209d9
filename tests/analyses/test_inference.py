"""The statistics of any analysis, on made-up scores, against plain formulas, SciPy and MNE."""

import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from mne.stats import combine_adjacency
from mne.stats.cluster_level import _find_clusters
from scipy import sparse, stats
from scipy.ndimage import gaussian_filter

from megdask.inference import tiles as inference_tiles
from megdask.inference.stages import inference_stages
from megdask.numerics.clusters import TFCE_STEP, THRESHOLD
from megdask.numerics.significance import Z_TIE
from megdask.plan.axes import axis
from megdask.spec.analysis import AnalysisSpec
from tests.noise import TESTS, assert_holds_level


class Arrays:
    """A workspace that remembers its largest read of the null."""

    def __init__(self, dataset):
        self.dataset, self.largest = dataset, 0

    def read(self, variable, region):
        values = self.dataset.variables[variable].isel(region).values
        self.largest = max(self.largest, values.size * (variable == "null"))
        return values

    def chunks(self, variable):
        return {dim: min(size, 3) for dim, size in self.dataset[variable].sizes.items()}


def infer(maps, nominal=0.5, folds=None, prefix="", region=None, **keys):
    """The result where the first of `maps` is the observed one, and the largest read."""
    maps = maps.astype(np.float32)
    data = xr.Dataset({"score": maps[0], "null": maps[1:]} | ({} if folds is None else {"folds": folds}))
    spec = AnalysisSpec(kind="decode", permutations=len(maps) - 1, **keys)
    robust = None if folds is None else "folds"
    workspace, found = Arrays(data), {}
    for stage in inference_stages(spec, data, data.score.dims, nominal, robust=robust, prefix=prefix):
        values = pickle.loads(pickle.dumps(stage.compute))(workspace, region or {})
        assert {name: v.dtype for name, v in values.items()} == {n: v.dtype for n, v in stage.writes.items()}
        found |= {
            name: (variable.dims, values[name], variable.attrs) for name, variable in stage.writes.items()
        }
        if region:
            return xr.Dataset(found)
        data.update(found)
    return data.assign_attrs(largest=workspace.largest)


def noise(permutations, seed=0, **sizes):
    """Scores about 0.5 that are smooth in time, with a spread that differs from cell to cell."""
    rng = np.random.default_rng(seed)
    smoothing = [0, *(1.5 * dim.endswith("time") for dim in sizes)]
    values = gaussian_filter(rng.normal(size=(permutations + 1, *sizes.values())), smoothing)
    spread = rng.uniform(0.05, 0.15, values.shape[1:])
    return xr.DataArray(0.5 + values * spread, dims=("permutation", *sizes))


def share_reaching(values, bar):
    return (values >= bar).mean("permutation")


def test_p_values_follow_their_definitions():
    maps = noise(199, metric=2, subject=3, roi=2, time=9)
    maps[0, :, :, 0, 3:6] += 0.2
    result = infer(maps, group_test="any")
    for prefix, each in {"": maps, "group_": maps.mean("subject")}.items():
        p = share_reaching(each, each[0])
        fdr = stats.false_discovery_control(p.values.reshape(-1, 18), axis=1).reshape(p.shape)
        np.testing.assert_allclose(result[f"{prefix}score"], each[0], rtol=1e-6)
        np.testing.assert_allclose(result[f"{prefix}chance"], each[1:].mean("permutation"), rtol=1e-6)
        np.testing.assert_allclose(result[f"{prefix}p"], p)
        np.testing.assert_allclose(result[f"{prefix}p_fdr"], fdr)
        np.testing.assert_allclose(
            result[f"{prefix}p_max"], share_reaching(each.max(["roi", "time"]), each[0])
        )
        np.testing.assert_array_equal(result[f"{prefix}significant"], result[f"{prefix}p_fdr"] <= 0.05)
    assert result.group_significant[:, 0, 3:6].all()
    assert "p_tfce" not in result


def mne_masses(z, adjacency=None):
    masses = np.zeros(z.size)
    for cluster, mass in zip(*_find_clusters(z, THRESHOLD, tail=1, adjacency=adjacency), strict=True):
        masses[cluster] = mass
    return masses.reshape(z.shape)


def mne_tfce(z, adjacency=None):
    return _find_clusters(z, {"start": 0, "step": TFCE_STEP}, tail=1, adjacency=adjacency)[1].reshape(z.shape)


@pytest.mark.parametrize("sizes", [{"time": 30}, {"time": 9, "test_time": 7}])
def test_clusters_and_tfce_agree_with_mne(sizes):
    maps = noise(49, metric=1, roi=2, **sizes)
    maps[0, :, 1, 2:8] += 0.3
    result = infer(maps, correction="tfce")
    z = stats.zscore(maps.values[:, 0])
    for name, enhance in {"p_cluster": mne_masses, "p_tfce": mne_tfce}.items():
        enhanced = np.array([[enhance(roi) for roi in rois] for rois in z])
        maxima = enhanced.reshape(50, -1).max(axis=1)
        np.testing.assert_allclose(result[name][0], (maxima >= enhanced[0][..., None]).mean(axis=-1))
        assert result[name].min() == 1 / 50
    np.testing.assert_array_equal(result.significant, result.p_tfce <= 0.05)


def test_signed_rank_test_and_prevalence():
    maps = (noise(99, metric=1, subject=8, time=300) * 64).round() / 64
    maps[0, :, :6, :2] += 0.5
    maps[50:] = 1 - maps[:50].values  # centred on 0.5 exactly, so SciPy sees the ties and zeros too
    result = infer(maps)
    test = stats.wilcoxon(
        maps - 0.5, zero_method="zsplit", alternative="greater", axis=2, method="asymptotic"
    )
    np.testing.assert_allclose(result.wilcoxon_p, (test.statistic >= test.statistic[0]).mean(axis=0))
    detected = (result.p <= 0.05).mean("subject")
    np.testing.assert_allclose(result.prevalence, ((detected - 0.05) / 0.95).clip(0), rtol=1e-6)
    assert (result.prevalence[0, :2] > 0.7).all()


@pytest.mark.parametrize("scale", [1e-12, 1, 1e6])
def test_rounding_breaks_no_tie_at_any_scale(scale):
    exact = (noise(99, metric=1, subject=4, time=12) * 16).round() / 16
    rounded = exact * scale * (1 + np.random.default_rng(1).uniform(-3e-7, 3e-7, exact.shape))
    expected, result = infer(exact), infer(rounded)
    np.testing.assert_allclose(expected.p, share_reaching(exact, exact[0]))
    for name in ("p", "p_max", "p_cluster", "group_p", "group_p_max", "wilcoxon_p"):
        np.testing.assert_array_equal(result[name], expected[name])


def test_a_constant_score_is_never_significant():
    result = infer(noise(19, metric=1, subject=2, time=4) * 0 + 0.5, correction="tfce")
    assert all((result[name] == 1).all() for name in ("p", "p_max", "p_cluster", "p_tfce", "wilcoxon_p"))


def test_missing_rois_leave_the_family_and_the_mean():
    maps = noise(39, metric=1, subject=3, roi=3, time=6)
    maps[:, :, 0, 1] = maps[:, :, :, 2] = np.nan
    result = infer(maps, correction="tfce")
    alone, others = infer(maps[:, :, :1, :1], correction="tfce"), infer(maps[:, :, 1:, 1:2])
    for name in ("chance", "p", "p_fdr", "p_max", "p_cluster", "p_tfce"):
        np.testing.assert_array_equal(result[name][:, :1, :1], alone[name])
        np.testing.assert_array_equal(result[name].isnull(), maps[0].isnull())
    for name in ("group_score", "group_p", "wilcoxon_p", "prevalence"):
        np.testing.assert_array_equal(result[name][:, 1:2], others[name])
        assert result[name][:, 2].isnull().all()
    assert not result.significant.where(maps[0].isnull(), False).any()


def test_no_p_value_comes_from_a_null_with_a_gap():
    maps = noise(39, metric=1, subject=2, time=4)
    maps[7, 0, 0, 1] = np.nan
    result = infer(maps)
    for values in (result.p[0, 0], result.p_max[0, 0], result.group_p[0], result.wilcoxon_p[0]):
        assert values.isnull().values.tolist() == [False, True, False, False]


def test_without_permutations_chance_is_nominal():
    result = infer(noise(0, metric=2, subject=2, time=3), xr.DataArray([0.5, 0.25], dims="metric"))
    assert set(result) == {"score", "null", "chance", "group_score"}
    assert result.chance.attrs["source"] == "nominal"
    assert result.chance[:, 1, 2].values.tolist() == [0.5, 0.25]


def test_numbers_of_states_are_one_family_and_names_take_the_prefix():
    maps = noise(39, metric=2, subject=2, n_states=4)
    result = infer(maps, prefix="x_")
    np.testing.assert_allclose(result.x_p_max, share_reaching(maps.max("n_states"), maps[0]))
    assert "x_group_p" in result
    assert "x_p_cluster" not in result
    assert "p_cluster" in infer(maps[..., 0], correction="cluster")


@pytest.mark.parametrize("sizes", [{}, {"test_time": 3}])
def test_one_subject_fold_at_chance_vetoes_its_window(sizes):
    maps = noise(39, metric=1, time=3, **sizes)
    maps[0] += 1
    folds = xr.DataArray(np.ones((4, 1, 3)), dims=("left_out", "metric", "time"))
    folds[2, 0, 1] = 0.4
    significant = infer(maps, folds=folds).significant[0]
    assert significant[[0, 2]].all()
    assert not significant[1].any()


@given(st.integers(30, 3000))
def test_reads_are_bounded_and_change_nothing(batch):
    maps = noise(10, metric=2, subject=2, roi=4, time=5, test_time=4)
    whole = infer(maps, correction="tfce")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference_tiles, "BATCH", batch)
        tiled = infer(maps, correction="tfce")
    assert tiled.largest <= batch
    xr.testing.assert_allclose(tiled, whole)


def test_a_block_equals_its_part_of_the_whole():
    maps, region = noise(19, metric=2, subject=3, time=5), {"metric": slice(1, 2), "subject": slice(1, 3)}
    block = infer(maps, region=region)
    xr.testing.assert_equal(block, infer(maps)[list(block)].isel(region))


@pytest.mark.parametrize("sizes", [{"roi": 2, "time": 30}, {"time": 10, "test_time": 10}])
def test_corrections_hold_their_level_on_correlated_noise(sizes):
    result = infer(noise(59, metric=TESTS, **sizes), correction="tfce")
    assert_holds_level(result.p[:, 1, 5], f"p, {sizes}")
    for name in ("p_max", "p_cluster", "p_tfce"):
        assert_holds_level(result[name].min(list(sizes)), f"{name}, {sizes}", at_least=0.04)


def test_fdr_holds_its_level_on_correlated_noise():
    """With enough permutations for a single cell to survive."""
    result = infer(noise(399, metric=TESTS, roi=2, time=8))
    assert_holds_level(result.p_fdr.min(["roi", "time"]), "p_fdr")


def test_group_tests_hold_their_level_where_subjects_share_their_noise():
    """Responses to single stimuli that all subjects share make their scores rise and fall together."""
    shared = noise(59, seed=1, metric=TESTS, time=10) - 0.5
    result = infer(noise(59, metric=TESTS, subject=10, time=10) + 0.4 * shared)
    for name in ("group_p", "wilcoxon_p"):
        assert_holds_level(result[name][:, 5], name)
    for name in ("group_p_max", "group_p_cluster"):
        assert_holds_level(result[name].min("time"), name)
    textbook = stats.wilcoxon(result.score[..., 5] - 0.5, alternative="greater", axis=1).pvalue
    assert (textbook <= 0.05).mean() > 0.1


def test_consistent_group_p_is_no_smaller_than_that_of_the_subjects_t():
    maps = noise(199, metric=1, subject=6, time=12)
    maps[0, :, :, 2:5] += 0.1
    maps[0, :, 0, 8:] += 1
    maps[:, :, 3:, 0] = np.nan
    consistent, some = infer(maps, correction="tfce"), infer(maps, correction="tfce", group_test="any")
    t = stats.ttest_1samp(maps - maps.mean("permutation"), 0, axis=2).statistic[..., 1:]
    np.testing.assert_allclose(consistent.consistency_p[:, 1:], (t >= t[0]).mean(axis=0))
    assert consistent.consistency_p[:, 0].isnull().all()  # three subjects
    for name in ("p", "p_fdr", "p_max", "p_cluster", "p_tfce"):
        expected = np.fmax(some[f"group_{name}"], consistent.consistency_p)
        np.testing.assert_array_equal(consistent[f"group_{name}"], expected)
    assert some.group_significant[0, 8:].all()
    assert not consistent.group_significant[0, 8:].any()
    assert consistent.group_significant[0, 2:5].all()


@pytest.mark.parametrize("subjects", [5, 12])
def test_the_group_test_is_not_carried_by_one_subject_and_finds_a_common_effect(subjects):
    maps = noise(59, metric=TESTS, subject=subjects, time=4)
    spread = maps.std("permutation")
    one, everyone = maps.copy(), maps.copy()
    one[0, :, 0] += 10 * spread[:, 0]
    everyone[0] += 2 * spread
    results = [infer(each, correction="tfce") for each in (maps, one, everyone)]
    for name in ("group_p", "group_p_fdr", "group_p_max", "group_p_cluster", "group_p_tfce"):
        on_noise, with_one, with_all = (result[name] for result in results)
        family = on_noise[:, 1] if name == "group_p" else on_noise.min("time")
        assert_holds_level(family, f"{name}, {subjects} subjects", at_least=0)
        assert_holds_level(with_one[:, 1], f"{name}, one responder of {subjects}", at_least=0)
        power = float((with_all[:, 1] <= 0.05).mean())
        print(f"{name}, power with {subjects} subjects: {power:.0%}")
        assert power > 0.75


@given(st.integers(0, 10**6), st.sampled_from([(), ("time",), ("frequency", "time", "test_time")]))
def test_clusters_across_space_frequency_and_time_agree_with_mne(seed, dims):
    rng = np.random.default_rng(seed)
    sizes = {"centre": 9} | {dim: int(rng.integers(2, 5)) for dim in dims}
    links = np.triu(rng.random((9, 9)) < 0.25, 1)
    names = np.array(list("abcdefghi"))
    maps = noise(19, seed, metric=1, **sizes)
    maps[0, :, :5] += 0.2
    maps = maps.assign_coords(centre=names, **axis("centre").list_neighbours(names[row] for row in links))
    result = infer(maps, correction="tfce")
    adjacency = combine_adjacency(sparse.coo_array(links | links.T), *(sizes[dim] for dim in dims))
    z = stats.zscore(maps.values[:, 0]).reshape(20, -1)
    for name, enhance in {"p_cluster": mne_masses, "p_tfce": mne_tfce}.items():
        enhanced = np.array([enhance(each, adjacency) for each in z])
        reaching = enhanced.max(axis=1) >= enhanced[0][:, None] * (1 - Z_TIE)
        np.testing.assert_allclose(result[name].values.ravel(), reaching.mean(axis=1))
    np.testing.assert_allclose(result.cluster_mass.values.ravel(), mne_masses(z[0], adjacency), rtol=1e-4)
