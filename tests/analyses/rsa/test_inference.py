"""False positives and power on simulated recordings. Every sample is drawn afresh, so each is one test."""

import numpy as np
import pytest

import megdask as md
from tests.analyses.rsa.designs import SENTENCE_MODELS, SENTENCES, recorded, rsa, square
from tests.noise import assert_holds_level

LONG = (SENTENCES["length"] == "long").to_numpy()
KEYS = {"models": SENTENCE_MODELS, "noise_ceiling": False, "permutations": 199}


@pytest.fixture(scope="module")
def rejected(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("rejected"), np.where(LONG, 10, 9))


@pytest.mark.parametrize("keys", [{}, {"compare": "kendall"}])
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
