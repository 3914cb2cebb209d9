"""False positives and power of contrasts. Each of many metrics is an independent test of 30 windows."""

import os

import numpy as np
import pytest

import megdask as md
from tests.analyses.contrast.scores import by_subject, labelled, noise, result
from tests.noise import TESTS, assert_holds_level

FAMILIES = TESTS if "MEGDASK_NOISE_TESTS" in os.environ else 120  # the cases are also judged together
DIMS = ("subject", "metric", "time")
WINDOWS, PLANTED = 30, slice(10, 18)
KEYS = {"permutations": 199, "correction": "tfce"}


def paired(rng, tests, effect):
    spreads = rng.uniform(0.5, 1.5, (12, 1, 1))
    sides = spreads * noise(rng, 2, 12, tests, WINDOWS) / np.sqrt(2) + noise(rng, 12, tests, WINDOWS)
    return md.contrast(labelled(sides[0] + effect, *DIMS), labelled(sides[1], *DIMS), **KEYS)


def groups(sizes, spread):
    def contrast(rng, tests, effect):
        values = noise(rng, sum(sizes), tests, WINDOWS)
        values[: sizes[0]] = spread * values[: sizes[0]] + max(spread, 1.4) * effect
        return md.contrast(
            labelled(values, *DIMS), groups=by_subject("a" * sizes[0] + "b" * sizes[1]), **KEYS
        )

    return contrast


def covariate(rng, tests, effect):
    age = rng.gamma(2, size=20)
    values = noise(rng, 20, tests, WINDOWS) + 0.7 * effect * (age / age.std())[:, None, None]
    return md.contrast(labelled(values, *DIMS), covariate=by_subject(age), **KEYS)


def shared_stimuli(rng, tests, effect, stimuli="random"):
    """Each labelling gives all subjects a common error, as large as half of their own."""
    sides = []
    for planted in (1.5 * effect, 0):
        draws = (noise(rng, 40, 12, tests, WINDOWS) + noise(rng, 40, 1, tests, WINDOWS) / 2) / np.sqrt(2)
        sides.append(result(labelled(draws[0] + planted, *DIMS), draws[1:].astype("f4")))
    return md.contrast(*sides, **KEYS, stimuli=stimuli)


CASES = {
    "paired": paired,
    "groups of 8 and 24, the smaller three times as variable": groups((8, 24), 3),
    "groups of 8 and 24, the larger three times as variable": groups((8, 24), 1 / 3),
    "groups of 10 and 14, the smaller twice as variable": groups((10, 14), 2),
    "covariate": covariate,
    "shared stimuli": shared_stimuli,
}


@pytest.mark.parametrize("case", CASES)
def test_false_positives(case):
    found = CASES[case](np.random.default_rng(1), FAMILIES, 0)
    assert_holds_level(found.p[:, 0], f"{case}: p", at_least=0.015)
    for name in ("p_fdr", "p_max", "p_cluster", "p_tfce"):
        assert_holds_level(
            found[name].min("time"), f"{case}: {name}", at_least=0 if name == "p_fdr" else 0.01
        )
    if case != "shared stimuli":
        covered = float(((found.low <= 0) & (found.high >= 0)).mean())
        print(f"{case}: intervals cover {covered:.1%}")
        assert covered == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("case", CASES)
def test_power(case):
    effect = np.zeros(WINDOWS)
    effect[PLANTED] = 1
    found = CASES[case](np.random.default_rng(2), FAMILIES // 4, effect)
    power = float((found.p_cluster[:, PLANTED] <= 0.05).any("time").mean())
    print(f"\n{case}: power {power:.0%} in {found.sizes['metric']} tests")
    assert power > 0.4


def test_sign_flips_alone_fail_where_stimuli_are_shared():
    found = shared_stimuli(np.random.default_rng(3), FAMILIES // 4, 0, "fixed")
    print(f"\nshared stimuli taken as fixed: p {float((found.p <= 0.05).mean()):.1%}")
    assert (found.p <= 0.05).mean() > 0.15
