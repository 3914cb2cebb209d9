"""The test of each model given the others. MEGDASK_NOISE_TESTS runs the whole grid of signals."""

import os

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import pdist

import megdask as md
from megdask.numerics.rsa.unexplained import partial_null, partial_statistics
from tests.analyses.rsa.designs import SENTENCE_MODELS, SENTENCES, recorded, rsa
from tests.noise import TESTS, assert_holds_level
from tests.references.rsa import points_of

KEYS = {"models": SENTENCE_MODELS, "noise_ceiling": False, "permutations": 199, "partial": True}
DISTANCES = ["correlation", "crossnobis"]
CASES = [("correlation", 10), ("crossnobis", 2)]
if "MEGDASK_NOISE_TESTS" in os.environ:
    CASES = [(distance, size) for size in (10, 2, 0.7, 0.25, 0) for distance in DISTANCES]


@pytest.mark.parametrize(("distance", "size"), CASES)
def test_level_beside_a_model_that_carries_the_signal(tmp_path, geometries, distance, size):
    """Each model carries the signal in turn, and is tested while each of the three others does."""
    p = {}
    for seed, carrier in enumerate(SENTENCE_MODELS):
        points = size * points_of(geometries.sel(model=carrier))
        study = recorded(tmp_path, 2, points, samples=-(-TESTS // 3), correlated=True, seed=seed)
        p[carrier] = rsa(study, **KEYS, distance=distance).p
    for model in SENTENCE_MODELS:
        beside = np.array([p[carrier].sel(model=model) for carrier in SENTENCE_MODELS if carrier != model])
        power, worst = (p[model].sel(model=model) <= 0.05).mean().item(), (beside <= 0.05).mean(1).max()
        name = f"{distance}, size {size}, {model} (worst carrier {worst:.1%}, power {power:.1%})"
        assert_holds_level(beside, name, at_least=0 if size else 0.01)
        assert power > (0.9 if size > 0.5 else 0.1) or not size


@pytest.mark.parametrize("distance", DISTANCES)
def test_power_for_a_weak_model_beside_a_strong_one(tmp_path, geometries, distance):
    strong, weak = (points_of(geometries.sel(model=name)) for name in ("syntax", "hierarchical"))
    study = recorded(tmp_path, 2, np.hstack([10 * strong, 0.4 * weak]), samples=TESTS // 10, correlated=True)
    power = (rsa(study, **KEYS, distance=distance).p.sel(model="hierarchical") <= 0.05).mean().item()
    print(f"\n{distance}, 0.4 x hierarchical beside 10 x syntax: power {power:.1%}")
    assert power > 0.8


def test_level_of_the_group(tmp_path, geometries):
    models = {name: SENTENCE_MODELS[name] for name in ("syntax", "hierarchical")}
    points = 3 * points_of(geometries.sel(model="hierarchical"))
    study = recorded(tmp_path, 1, points, subjects=5, samples=TESTS if TESTS > 400 else 150, correlated=True)
    result = rsa(study, **KEYS | {"models": models}, subjects="separate", group_test="any")
    assert_holds_level(result.group_p.sel(model="syntax"), "group", at_least=0)
    assert (result.group_p.sel(model="hierarchical") <= 0.05).all()


@pytest.mark.parametrize(("stimuli", "count"), [(6, 2), (8, 3), (12, 4)])
@pytest.mark.parametrize("size", [0, 1, 10])
def test_few_stimuli(stimuli, count, size):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(count, stimuli, 2))
    axes = np.linalg.qr(rng.normal(size=(TESTS, 30, 2)))[0]
    patterns = rng.normal(size=(TESTS, stimuli, 30)) + size * np.sqrt(30) * points[0] @ axes.mT
    models, rdms = np.array([*map(pdist, points)]), np.array([pdist(x, "sqeuclidean") for x in patterns])
    null = partial_null(rdms, models, np.array([rng.permutation(stimuli) for _ in range(199)]))
    p = (1 + (null >= partial_statistics(rdms, models) - 1e-6).sum(0)) / 200
    assert_holds_level(p[1], f"{stimuli} stimuli, size {size}, power {(p[0] <= 0.05).mean():.1%}", at_least=0)
    assert not size or (p[0] <= 0.05).mean() > (0.9 if stimuli > 6 or size > 1 else 0.1)


def test_distances_of_means_share_one_test(sentences):
    keys = KEYS | {"times": [0, 0.1], "channels": "grad"}
    euclidean = rsa(sentences, **keys, distance="euclidean")
    for distance in ("correlation", "cosine"):
        xr.testing.assert_equal(rsa(sentences, **keys, distance=distance).p, euclidean.p)


def test_existing_rdms_have_a_test_only_if_their_distance_is_known(sentences):
    direct = rsa(sentences, **KEYS, times=[0, 0.1], distance="euclidean")
    unknown = md.compare_rdms(direct.rdm, stimuli=SENTENCES, **KEYS)
    assert unknown.p.isnull().all() and not unknown.significant.any()
    assert "distance: euclidean" in unknown.notes[0]
    xr.testing.assert_allclose(unknown.score, direct.score)
    known = md.compare_rdms(direct.rdm, stimuli=SENTENCES, **KEYS, distance="euclidean")
    xr.testing.assert_allclose(known.partial_statistic, direct.partial_statistic, atol=1e-6)


def test_a_curve_of_another_model_is_named(sentences):
    models = {"voice": "voice", "syntax": SENTENCE_MODELS["syntax"]}
    result = rsa(sentences, **KEYS | {"models": models}, times=[0, 0])
    assert result.p.isnull().values.ravel().tolist() == [True, False]
    assert "no p-values for 'voice'" in result.notes[0]
