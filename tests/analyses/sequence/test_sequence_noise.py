import numpy as np
import pytest

from tests.analyses.sequence.sentences import SUPERVISED, design, recording, run, study_of
from tests.noise import TESTS, assert_holds_level

TABLE = design(32, 2)
# Passive sentences lose a trial, so that the number of trials is a label.
KEPT = (TABLE.index < 32) | (TABLE.voice == "active")
SUBJECTS = TESTS // 5 if TESTS < 1000 else TESTS


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    recordings = (recording(TABLE, seed)[KEPT] for seed in range(SUBJECTS))
    return study_of(tmp_path_factory.mktemp("noise"), TABLE[KEPT], *recordings)


@pytest.mark.parametrize("keys", [{}, {"model": "mixture"}, {"model": "mixture", "position": 3}], ids=str)
def test_supervised_models_are_at_chance(noise, keys):
    result = run(noise, **SUPERVISED, **keys, permutations=19)
    assert abs(result.group_score.item() - 0.5) < 0.04
    assert_holds_level(result.p, f"supervised {keys}, mean {result.group_score.item():.3f}", at_least=0.01)


@pytest.mark.parametrize("model", ["hmm", "mixture"])
def test_unsupervised_tests_hold_their_level(noise, model):
    keys = {"n_states": [2, 6], "restarts": 1, "iterations": 4, "target": "voice", "pairs": "pair"}
    result = run(noise, **keys, model=model, permutations=99)
    for metric in result.metric.values:
        own = result.sel(metric=metric)
        assert_holds_level(own.p.sel(n_states=6), f"{model} {metric} p", at_least=0.01)
        assert_holds_level(own.p_max.min("n_states"), f"{model} {metric} p_max", at_least=0.01)
    assert np.allclose(result.group_chance.sel(metric="pair_rank"), 0.5, atol=0.01)


@pytest.mark.parametrize(
    "keys",
    [
        SUPERVISED,
        SUPERVISED | {"model": "mixture"},
        {"n_states": [6], "restarts": 1, "iterations": 4, "target": "voice"},
    ],
    ids=["hmm", "mixture", "clusters"],
)
def test_chance_without_permutations_is_what_noise_scores(noise, keys):
    result = run(noise, **keys, where={"subject": list(noise.subjects)[: SUBJECTS // 4]})
    excess = (result.score - result.chance).values
    print(f"\nnoise scores {result.score.mean():.3f}; chance is {result.chance.mean():.3f}")
    assert abs(excess.mean()) < 3 * excess.std() / np.sqrt(excess.size)
    assert (result.chance.mean() > 0.54) == ("n_states" in keys)
