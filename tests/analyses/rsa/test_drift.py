"""Models that follow the order of the recording, on simulated AR(1) drift. Each sample is one test."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

import megdask as md
from megdask.numerics.rsa.order import order_evidence
from tests.analyses.rsa.designs import rsa
from tests.noise import TESTS, assert_holds_level

STIMULI, REPETITIONS, CHANNELS = 32, 4, 12
BLOCK = np.arange(STIMULI) // 8
SIZE = BLOCK + np.random.default_rng(0).normal(size=STIMULI)
KEYS = {"models": {"size": "size"}, "noise_ceiling": False, "permutations": 99, "distance": "euclidean"}


def shuffled(rng):
    return rng.permutation(np.arange(STIMULI).repeat(REPETITIONS))


def blocked(rng):
    order = shuffled(rng)
    return order[np.argsort(rng.permutation(4)[BLOCK[order]], kind="stable")]


def drifting(path, orders, samples=TESTS, effect=0):
    rng, given = np.random.default_rng(1), {}
    for subject, order in enumerate(orders):
        noise = rng.normal(size=(len(order), CHANNELS, samples))
        data = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise, axis=0)
        data += effect * SIZE[order, None, None] * rng.normal(size=(CHANNELS, samples))
        table = pd.DataFrame({"stimulus": order, "block": BLOCK[order], "size": SIZE[order]})
        given[str(subject)] = md.from_array(data.astype(np.float32), table, 1)
    return md.ingest(given, path / "study.zarr")


@pytest.fixture(scope="module")
def in_blocks(tmp_path_factory):
    rng = np.random.default_rng(2)
    return drifting(tmp_path_factory.mktemp("blocks"), [blocked(rng) for _ in range(3)])


def test_unguarded_drift_passes_for_a_geometry(in_blocks):
    rate = float((rsa(in_blocks, **KEYS, blocks=None).p <= 0.05).mean())
    print(f"\nblocks, unguarded: {rate:.1%}")
    assert rate > 0.5


@pytest.mark.parametrize(
    "keys", [{}, {"regression": True}, {"partial": True, "models": {"size": "size", "block": "block"}}]
)
def test_blocks_are_refused(in_blocks, keys):
    with pytest.raises(md.InputError, match=r"model 'size'.*drift.*'permute_within'.*'blocks: null'"):
        rsa(in_blocks, **KEYS | keys)


def test_nothing_is_refused_without_permutations(in_blocks):
    assert np.isfinite(rsa(in_blocks, **KEYS | {"permutations": 0}, times=[0, 1]).score).all()


def test_contrasts_are_refused_even_within_blocks(in_blocks):
    keys = {"models": {"size": "size", "block": "block"}, "contrasts": [["block", "size"]]}
    with pytest.raises(md.InputError, match="does not protect 'contrasts'"):
        rsa(in_blocks, **KEYS | keys, permute_within="block")


def test_one_subject_in_blocks_is_named(tmp_path):
    rng = np.random.default_rng(3)
    study = drifting(tmp_path, [blocked(rng), *(shuffled(rng) for _ in range(7))], samples=2)
    with pytest.raises(md.InputError, match="in subject '0'"):
        rsa(study, **KEYS | {"models": {"block": {"columns": "block", "metric": "hamming"}}})


@pytest.mark.parametrize(("draw", "keys"), [(shuffled, {}), (blocked, {"permute_within": "block"})])
def test_level_and_power_under_drift(tmp_path, draw, keys):
    """The level holds over the draws of an order, so each subject has its own."""
    rng = np.random.default_rng(4)
    orders = [draw(rng) for _ in range(TESTS // 20)]
    noise = drifting(tmp_path / "noise", orders, samples=20)
    assert_holds_level(rsa(noise, **KEYS, **keys, subjects="separate").p, f"drift, {draw.__name__}")
    planted = drifting(tmp_path / "planted", orders[:3], samples=TESTS // 4, effect=0.2)
    result = rsa(planted, **KEYS, **keys)
    assert (result.null == rsa(planted, **KEYS, **keys, blocks=None).null).all()
    power = float((result.p <= 0.05).mean())
    print(f"drift, {draw.__name__}: power {power:.1%}")
    assert power > 0.8


RANDOM_ORDERS = {
    "fresh": lambda rng, n: [rng.permutation(np.arange(n).repeat(rng.integers(1, 9, n))) for _ in range(3)],
    "fresh in each run": lambda rng, n: [np.concatenate([rng.permutation(n) for _ in range(10)])],
    "one for all runs and subjects": lambda rng, n: [np.tile(rng.permutation(n), 5)] * 3,
    "repetitions in a row": lambda rng, n: [rng.permutation(n).repeat(5)],
}


@pytest.mark.parametrize("name", RANDOM_ORDERS)
def test_random_orders_stay_far_from_refusal(name):
    rng, evidence = np.random.default_rng(5), []
    for _ in range(TESTS // 8):
        stimuli = rng.choice([4, 8, 32, 100])
        values = rng.choice([rng.random(stimuli), np.arange(stimuli) % 2, np.arange(stimuli) // 2])
        model = pdist(values[:, None], rng.choice(["hamming", "euclidean"]))
        evidence.append(order_evidence(model, RANDOM_ORDERS[name](rng, stimuli), np.zeros(stimuli, int))[0])
    print(f"\n{name}: odds of at most {np.exp(max(evidence)):.0f} in {len(evidence)} orders")
    assert max(evidence) < np.log(1000)


def test_sorted_stimuli_are_certain():
    model = pdist(np.arange(STIMULI)[:, None] // 16)
    orders = [np.arange(STIMULI).repeat(10)] * 5
    assert order_evidence(model, orders, np.zeros(STIMULI, int))[0] > np.log(1e5)


def sticky(rng):
    """Each trial repeats the last one's half of the stimuli with a chance of 63%."""
    halves = np.cumsum(rng.random(STIMULI * REPETITIONS) > 0.63) % 2
    order = halves * STIMULI // 2
    for half in range(2):
        order[halves == half] += rng.permutation((halves == half).sum()) % (STIMULI // 2)
    return order


def test_a_slight_tendency_to_repeat_gets_a_null_that_has_it_too(tmp_path):
    keys, found = KEYS | {"models": {"half": "half"}, "permutations": 39}, []

    def draw(seed):
        order = sticky(np.random.default_rng(seed))
        rng = np.random.default_rng([seed, 1])
        data = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(len(order), CHANNELS, 24)), axis=0)
        data[..., 20:] += 0.4 * (order[:, None, None] >= STIMULI // 2) * rng.normal(size=(CHANNELS, 4))
        table = pd.DataFrame({"stimulus": order, "half": order >= STIMULI // 2})
        study = md.ingest({"a": md.from_array(data, table, 1)}, tmp_path / f"{seed}.zarr")
        try:
            p = rsa(study, **keys, seed=seed).p.values.ravel()
        except md.InputError:  # the order is certain
            return np.empty(0)
        found.append([*p[20:], (rsa(study, **keys, seed=seed, blocks=None).p[..., :20] <= 0.05).mean()])
        return p[:20]

    assert_holds_level(draw, "drift, 63% repeats", at_least=0)
    power, unguarded = (np.array(found)[:, :4] <= 0.05).mean(), np.array(found)[:, 4].mean()
    print(f"drift, 63% repeats: power {power:.0%}; {unguarded:.0%} false positives with blocks: null")
    assert power > 0.5 and unguarded > 0.1
