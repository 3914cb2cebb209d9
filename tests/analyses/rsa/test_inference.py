"""False positives and power on simulated recordings. Every sample is drawn afresh, so each is one test."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import megdask as md
from megdask.numerics.rsa.partial import partial_null, partial_statistics
from megdask.study.simulation.design import stimulus_table
from tests.analyses.rsa.designs import SENTENCE_MODELS, rsa, square
from tests.noise import TESTS, assert_holds_level

SENTENCES = stimulus_table("confirmation")
LONG = (SENTENCES["length"] == "long").to_numpy()
KEYS = {"models": SENTENCE_MODELS, "noise_ceiling": False, "permutations": 199}
CHANNELS = 24


def recorded(path, counts, points=None, subjects=3, samples=TESTS):
    """White noise, plus the stimuli's `points` turned at random in each subject and sample."""
    rng, given = np.random.default_rng(0), {}
    for subject in range(subjects):
        codes = rng.permutation(np.arange(32).repeat(counts))
        data = rng.standard_normal((len(codes), CHANNELS, samples), np.float32)
        if points is not None:
            axes = np.linalg.qr(rng.normal(size=(samples, CHANNELS, points.shape[1])))[0]
            data += np.sqrt(CHANNELS) * (axes @ points.T).T[codes]
        given[str(subject)] = md.from_array(data, SENTENCES.iloc[codes].reset_index(drop=True), 1)
    return md.ingest(given, path / "study.zarr")


@pytest.fixture(scope="module")
def rejected(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("rejected"), np.where(LONG, 10, 9))


@pytest.fixture(scope="module")
def geometries(sentences):
    return rsa(sentences, **KEYS | {"permutations": 0, "times": [0, 0]}).model_rdm


@pytest.mark.parametrize("keys", [{}, {"compare": "kendall"}, {"partial": True}])
def test_mantel_on_noise(tmp_path, keys):
    result = rsa(recorded(tmp_path, 2), **KEYS, **keys)
    for model in SENTENCE_MODELS:
        assert_holds_level(result.p.sel(model=model), f"{keys} {model}")


@pytest.mark.parametrize(
    "keys",
    [{}, {"distance": "euclidean"}, {"distance": "crossnobis"}, {"distance": "euclidean", "scale": "whiten"}],
)
def test_mantel_when_rejection_depends_on_the_condition(rejected, keys):
    result = rsa(rejected, **KEYS, **keys, subjects="separate")
    for model in SENTENCE_MODELS:
        assert_holds_level(result.group_p.sel(model=model), f"rejection {keys} {model}")


def test_without_equalize_trial_counts_pass_for_a_geometry(rejected):
    result = rsa(rejected, **KEYS, distance="euclidean", equalize=False, times=[0, 99])
    assert (result.p.sel(model="bag_of_words") <= 0.05).mean() > 0.2
    assert "Without 'equalize'" in result.notes[0]


def points_of(rdm):
    """Classical scaling, to a root-mean-square radius of 1."""
    centring = np.eye(32) - 1 / 32
    variances, axes = np.linalg.eigh(-centring @ squareform(rdm) ** 2 @ centring / 2)
    kept = variances > 1e-9
    return axes[:, kept] * np.sqrt(32 * variances[kept] / variances[kept].sum())


@pytest.mark.parametrize("distance, size", [("correlation", 0.25), ("correlation", 0.7), ("euclidean", 0.5)])
@pytest.mark.parametrize("carrier", SENTENCE_MODELS)
def test_partial_when_another_model_carries_the_signal(tmp_path, geometries, carrier, distance, size):
    study = recorded(tmp_path, 2, size * points_of(geometries.sel(model=carrier)))
    result = rsa(study, **KEYS, partial=True, distance=distance)
    print(f"\n{carrier}, {distance}: partial correlation {result.score.sel(model=carrier).mean():.2f}")
    assert (result.p.sel(model=carrier) <= 0.05).mean() > 0.25
    for model in set(SENTENCE_MODELS) - {carrier}:
        assert_holds_level(result.p.sel(model=model), f"{model} beside {carrier}, {distance}", at_least=0.001)


@pytest.mark.parametrize("stimuli, count", [(6, 2), (8, 4), (12, 4)])
def test_partial_on_noise_with_few_stimuli(stimuli, count):
    rng = np.random.default_rng(0)
    models, rdms = (np.array([pdist(x) for x in rng.normal(size=(n, stimuli, 4))]) for n in (count, TESTS))
    null = partial_null(rdms, models, np.array([rng.permutation(stimuli) for _ in range(199)]))
    p = (1 + (null >= partial_statistics(rdms, models) - 1e-6).sum(0)) / 200
    assert_holds_level(p[0], f"partial, {stimuli} stimuli", at_least=0.01)


def test_contrast_of_equally_good_models(tmp_path):
    points = 0.1 * np.column_stack([LONG, SENTENCES["voice"] == "active"])
    keys = {"models": {"length": "length", "voice": "voice"}, "contrasts": [["length", "voice"]]}
    result = rsa(recorded(tmp_path, 1, 3 * points, subjects=10), **KEYS | keys, distance="euclidean")
    assert_holds_level(result.difference_p, "contrast")


def test_planted_geometries_are_found_at_their_times(tmp_path, geometries):
    spans = {"syntax": [0.2, 0.5], "hierarchical": [1.0, 1.3]}
    tables = {name: square(geometries.sel(model=name), list(SENTENCES["stimulus"])) for name in spans}
    effects = [
        {"column": "stimulus", "times": spans[name], "geometry": tables[name], "code": name} for name in spans
    ]
    sizes = {"subjects": 8, "sensors": 48, "sfreq": 10, "times": (0, 1.5)}
    study = md.simulate(tmp_path / "study.zarr", effects=effects, **sizes)
    keys = {
        "permutations": 999,
        "partial": True,
        "contrasts": [list(spans), list(spans)[::-1]],
        "alpha": 0.01,
    }
    result = md.rsa(study, **KEYS | keys, correction="max")
    for name, (start, stop) in spans.items():
        during = (result.time >= start) & (result.time <= stop)
        assert (result.significant.sel(model=name) == during).all()
        assert (result.score.idxmax("model")[during] == name).all()
        assert (result.difference_p[list(spans).index(name)][during] < 0.05).all()
