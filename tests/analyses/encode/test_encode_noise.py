"""False positives and power of the tests of encodings, and of vector and circular targets.

Each seed draws a design. Its channels or windows have independent noise, and its last few a planted effect.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.analyses.decode.designs import decoded, study_of
from tests.analyses.encode.encodings import encoded
from tests.noise import assert_holds_level

NOISY, PLANTED, PERMUTATIONS = 100, 10, 39


def drifting(rng, shape, memory):
    """Of unit variance along the first axis, with this correlation between neighbours."""
    return lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(shape[0] + 100, *shape[1:])), axis=0
    )[100:]


def study_with(folder, rng, table, drive, channels=1, drift=0.0, background=0.0):
    """`drive` (trial, part) moves the planted windows. Repeated stimuli have responses of their own."""
    shape = len(table), channels, NOISY + PLANTED
    data = drifting(rng, shape, drift) + background
    if "stimulus" in table:
        data += rng.normal(size=shape)[table["stimulus"] - 1000]
    data[..., NOISY:] += np.einsum(
        "ip,pct->ict", drive, rng.choice([-1, 1], (drive.shape[1], channels, PLANTED))
    )
    return study_of(folder, {"a": (data, table)})


def predictors(rng, trials, memory=0.0):
    a, other, c = drifting(rng, (trials, 3), memory).T
    return pd.DataFrame({"a": a, "b": 0.7 * a + 0.7 * other, "c": c})


def single_trials(folder, rng, metric="r"):
    table = predictors(rng, 40)
    study = study_with(folder, rng, table, table[["a"]].values)
    return encoded(
        study, predictors=["a", "c"], metrics=metric, model={"alpha": [1, 100]}, permutations=PERMUTATIONS
    ).p


def repeated_stimuli(folder, rng):
    index = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 4, 30)))
    table = predictors(rng, 30).iloc[index].assign(stimulus=1000 + index)
    study = study_with(folder, rng, table, 1.5 * table[["a"]].values)
    return encoded(study, predictors=["a", "c"], noise_ceiling=False, permutations=PERMUTATIONS).p


def under_drift(folder, rng):
    table = predictors(rng, 120, memory=0.7)
    study = study_with(folder, rng, table, table[["a"]].values, drift=0.9)
    return encoded(study, predictors=["a", "c"], permutations=PERMUTATIONS).p


def pooled(folder, rng, metric):
    table = predictors(rng, 30)
    study = study_with(folder, rng, table, 0.7 * table[["a", "c"]].values, channels=4)
    return encoded(study, predictors=["a", "c"], pool=True, metrics=metric, cv=3, permutations=PERMUTATIONS).p


def unique(folder, rng, drift=0.0, memory=0.0):
    """`a` drives every window strongly; `b` goes with it, and adds something only where planted."""
    table = predictors(rng, 120 if drift else 50, memory)
    background = 3 * table["a"].values[:, None, None]
    study = study_with(folder, rng, table, 1.2 * table[["b"]].values, drift=drift, background=background)
    return encoded(study, predictors=["a", "b"], unique=True, cv=3, permutations=PERMUTATIONS).unique_p[1]


def confounded(folder, rng):
    table = predictors(rng, 60)
    study = study_with(
        folder, rng, table, 1.5 * table[["b"]].values, background=3 * table["a"].values[:, None, None]
    )
    return encoded(study, predictors="b", confounds="a", permutations=PERMUTATIONS).p


def vector_target(folder, rng, metric):
    table = predictors(rng, 30)
    study = study_with(folder, rng, table, table.values, channels=4)
    return decoded(study, target=["a", "b", "c"], metrics=metric, cv=3, permutations=PERMUTATIONS).p


def angles(folder, rng):
    angle = rng.vonmises(0, 1, 40)
    study = study_with(
        folder, rng, pd.DataFrame({"y": angle}), np.column_stack([np.cos(angle), np.sin(angle)]), channels=4
    )
    return decoded(study, circular=2 * np.pi, cv=3, permutations=PERMUTATIONS).p


CASES = {
    "encode, r": single_trials,
    "encode, r2": lambda *given: single_trials(*given, "r2"),
    "encode, repeated stimuli": repeated_stimuli,
    "encode, autocorrelated predictors under drift": under_drift,
    "encode, two_vs_two": lambda *given: pooled(*given, "two_vs_two"),
    "encode, retrieval": lambda *given: pooled(*given, "retrieval"),
    "encode, a strong confound": confounded,
    "unique, beside a strong correlated set": unique,
    "unique, the same under drift": lambda *given: unique(*given, drift=0.9, memory=0.7),
    "vector target, r": lambda *given: vector_target(*given, "r"),
    "vector target, two_vs_two": lambda *given: vector_target(*given, "two_vs_two"),
    "vector target, retrieval": lambda *given: vector_target(*given, "retrieval"),
    "circular target": angles,
}


@pytest.mark.parametrize("name", CASES)
def test_level_and_power(name, tmp_path):
    found = []

    def draw(seed):
        p = CASES[name](tmp_path, np.random.default_rng(seed)).values.ravel()
        found.extend(p[NOISY:] <= 0.05)
        return p[:NOISY]

    assert_holds_level(draw, name, at_least=0 if "confound" in name or "drift" in name else 0.02)
    print(f"{name}, power: {np.mean(found):.0%} of {len(found)}")
    assert np.mean(found) > 0.6


def test_unique_credits_the_right_one_of_two_correlated_sets(tmp_path):
    rng = np.random.default_rng(0)
    table = predictors(rng, 100)
    study = study_with(tmp_path, rng, table, table[["b"]].values)
    result = encoded(study, predictors=["a", "b"], unique=True).isel(time=slice(NOISY, None))
    idle, driving = result.unique.mean(["subject", "channel", "time"]).values
    alone = encoded(study, predictors="a", metrics="r2").score[..., NOISY:].mean()
    assert abs(idle) < 0.02 and driving > 0.15 and alone > 0.1
