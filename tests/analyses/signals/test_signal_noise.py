"""On noise every signal and transform holds its level, and each finds an effect that is there."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.analyses.decode.designs import decoded, study_of
from tests.analyses.signals.recordings import ingested, rhythmic
from tests.analyses.test_inference import infer
from tests.noise import TESTS, assert_holds_level

TRIALS, CHANNELS, WIDTH = 30, 3, 30
FAMILIES = TESTS if "MEGDASK_NOISE_TESTS" in os.environ else TESTS // 4
BATCH = 50
KEYS = {"metrics": "auc", "cv": 2, "permutations": 39, "blocks": None}
WINDOW = {"width": 0.2, "stride": WIDTH / 100}
WAVELETS = {"frequencies": [20, 40], "cycles": 3, "window": WINDOW}
BANDS = {"frequencies": {"low": [16, 24], "high": [34, 42]}, "window": WINDOW}
SIGNALS = {
    "power": {"signal": "power", **WAVELETS},
    "phase": {"signal": "phase", **WAVELETS, "window": {"stride": WIDTH / 100}},
    "covariance": {"signal": "covariance", **BANDS},
    "csp": {"signal": "csp", "components": 2, **BANDS},
}
CHAINS = {"confounds": {"confounds": "length"}, "whiten": {"whiten": True}, "components": {"components": 3}}


def p_values(results, cells):
    """Consecutive windows are dealt into independent families of this many, as if they were subjects."""
    found = []
    for result in results:
        maps = xr.concat([result["score"].expand_dims(permutation=[-1]), result["null"]], "permutation")
        maps = maps.reset_coords(drop=True).squeeze(["metric", "subject"], drop=True).drop_vars("time")
        maps = maps.coarsen(time=cells).construct(time=("subject", "time"))
        found.append(infer(maps.transpose("permutation", "subject", ...).drop_vars("permutation")))
    return xr.concat([each[["p", "p_max", "p_cluster"]] for each in found], "subject")


def assert_hold(p, name):
    family = [dim for dim in p["p"].dims if dim != "subject"]
    assert_holds_level(p["p"], f"{name}, per cell")
    assert_holds_level(p["p_max"].min(family), f"{name}, per family by max")
    assert_holds_level(p["p_cluster"].min(family), f"{name}, per family by cluster", at_least=0.01)


def rhythm_results(folder, batches, strength, keys):
    for seed in range(batches):
        rng = np.random.default_rng([seed, len(keys["signal"])])
        labels = rng.permutation(np.arange(TRIALS) % 2)
        data = rhythmic(rng, labels, CHANNELS, 2 * BATCH * WIDTH, strength)
        yield decoded(ingested(folder, {"a": (data, pd.DataFrame({"y": labels}))}), **KEYS | keys, seed=seed)


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_holds_its_level(tmp_path, name):
    assert_hold(p_values(rhythm_results(tmp_path, FAMILIES // BATCH, 0, SIGNALS[name]), 2), name)


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_finds_its_effect(tmp_path, name):
    """20 Hz with half the noise's amplitude, at other channels in each class, and locked only for `phase`."""
    found = []
    for seed in range(max(1, FAMILIES // 200)):
        rng = np.random.default_rng(seed)
        labels = rng.permutation(np.arange(2 * TRIALS) % 2)
        phases = 0 if name == "phase" else rng.uniform(0, 2 * np.pi, (len(labels), 1, 1))
        wave = 0.5 * np.sqrt(2) * np.cos(2 * np.pi * 0.2 * np.arange(20 * WIDTH) + phases)
        data = rng.normal(size=(len(labels), CHANNELS, 20 * WIDTH)) + np.eye(CHANNELS)[labels, :, None] * wave
        result = decoded(
            ingested(tmp_path, {"a": (data, pd.DataFrame({"y": labels}))}), **KEYS | SIGNALS[name]
        )
        found.append(result["p"].squeeze().values <= 0.05)
    at_20_hz, at_40_hz = np.hstack(found).mean(1)
    print(f"\n{name}: found in {at_20_hz:.0%} of {20 * len(found)} windows")
    assert at_20_hz >= 0.8 and at_40_hz <= 0.2


def confounded(folder, seed, keys, confound=0.0, effect=0.0, windows=2 * BATCH):
    """`length` correlates with the class at about 0.6, and each drives its own pattern."""
    rng = np.random.default_rng([seed, *map(ord, "".join(keys))])
    labels = rng.permutation(np.arange(60) % 2)
    length = 1.5 * labels + rng.normal(size=60)
    data = rng.normal(size=(6, 6)) / 2 @ rng.normal(size=(60, 6, windows)) + rng.normal(size=(60, 6, windows))
    for strength, cause in (confound, length), (effect, labels):
        data += strength * cause[:, None, None] * rng.normal(size=(6, windows))
    table = pd.DataFrame({"y": labels, "length": length})
    return decoded(study_of(folder, {"a": (data, table)}), **KEYS | keys, seed=seed)


@pytest.mark.parametrize("name", CHAINS)
def test_a_transform_holds_its_level_and_keeps_an_effect(tmp_path, name):
    noise = (confounded(tmp_path, seed, CHAINS[name], windows=4 * BATCH) for seed in range(FAMILIES // BATCH))
    assert_hold(p_values(noise, 4), name)
    found = [
        confounded(tmp_path, seed, CHAINS[name], effect=2)["p"] <= 0.05 for seed in range(FAMILIES // 400 + 1)
    ]
    print(f"{name}: found in {np.mean(found):.0%} of {np.size(found)} windows")
    assert np.mean(found) > 0.6


def test_a_signal_driven_only_by_a_confound_gives_chance_while_a_true_effect_stays(tmp_path):
    seeds, keys = range(TESTS // 100), CHAINS["confounds"]
    plain = confounded(tmp_path, 0, {}, confound=2)
    controlled = xr.concat(
        [confounded(tmp_path, seed, keys, confound=2)[["score", "p"]] for seed in seeds], "seed"
    )
    both = confounded(tmp_path, 0, keys, confound=2, effect=2)
    for name, result in {"uncontrolled": plain, "controlled": controlled, "with an effect": both}.items():
        print(f"\n{name}: AUC {result['score'].mean():.3f}, p <= 0.05 in {(result['p'] <= 0.05).mean():.1%}")
    assert plain["score"].mean() > 0.7 and both["score"].mean() > 0.7
    assert controlled["score"].mean() == pytest.approx(0.5, abs=0.02)
    assert_holds_level(controlled["p"], "a confound alone", at_least=0)
