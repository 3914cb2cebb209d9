"""The stacked kernels give the float64 solvers' decisions, or leave a problem to them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from megdask.numerics.models.table import MODELS
from megdask.numerics.stacked.stack import Stack
from tests.references.decoding import disagreement, fit_fold

STACKED = [name for name, model in MODELS.items() if model.stacked]


def stack_of(rng, samples, features, rank=70, floor=1.0, members=9):
    """Members that overlap, with heavy tails, a tiny unit and an offset."""
    values = rng.standard_t(4, (2 * samples + 20, rank)) @ rng.normal(size=(rank, 2 * features)) / rank**0.5
    values = (1e-13 * (values + floor * rng.normal(size=values.shape) + 3)).astype(np.float32)
    rows, columns = (
        np.stack([rng.permutation(total)[:size] for _ in range(members)])
        for total, size in zip(values.shape, (samples + 20, features), strict=True)
    )
    return Stack(values, rows, columns, samples, samples, exact=True)


def shuffled(rng, stack, classes, labellings):
    codes = np.arange(stack.train, dtype=np.int16) % max(classes, 3) % classes
    return np.stack([rng.permutation(codes) for _ in range(len(stack.rows) * labellings)], axis=1)


@pytest.mark.parametrize("name", STACKED)
@pytest.mark.parametrize(
    ("samples", "features", "classes"), [(80, 15, 2), (12, 100, 2), (30, 5, 3), (15, 15, 3)]
)
def test_ordinary_problems_are_solved_in_the_lanes(name, samples, features, classes):
    rng, penalty = np.random.default_rng(0), np.nan if name == "lda" else 1.0
    stack = stack_of(rng, samples, features)
    stack.values[:, stack.columns[2, 0]] = 7e-13
    labels = shuffled(rng, stack, classes, 3)
    found, unsolved = MODELS[name].stacked(stack, labels, classes, np.full((1, 27), penalty))
    assert not unsolved.any()
    for lane in (0, 7, 26):
        raw = stack.values[stack.rows[lane // 3]][:, stack.columns[lane // 3]].astype(float)
        expected = fit_fold(name, [penalty], raw[:samples], labels[:, lane], raw[None, samples:])[0]
        assert disagreement(found[0, :, :, lane], expected[:, -found.shape[2] :]) < 1e-4


@pytest.mark.parametrize("name", STACKED)
@settings(max_examples=150)
@given(
    samples=st.sampled_from([4, 8, 16, 40, 150]),
    features=st.sampled_from([1, 2, 15, 40, 300]),
    rank=st.sampled_from([1, 3, 70]),
    floor=st.sampled_from([0, 1e-3, 0.05, 1]),
    exponent=st.integers(-8, 7),
    classes=st.sampled_from([2, 3]),
    seed=st.integers(0, 1000),
)
def test_awkward_problems(name, samples, features, rank, floor, exponent, classes, seed):
    rng, model = np.random.default_rng(seed), MODELS[name]
    stack = stack_of(rng, samples, min(features, 3000 // samples), rank, floor, members=4)
    labels = shuffled(rng, stack, classes, 2)
    labels[:, 0] = stack.member(0).train[:, 0] + 0.1 * rng.normal(size=samples) > 0  # nearly separable
    path = [np.nan, min(10.0**exponent, 1)] if name == "lda" else [10.0**exponent, 10.0 ** (exponent + 1)]
    penalties = np.repeat(np.array(path)[:, None], 8, axis=1)
    found, unsolved = model.stacked(stack, labels, classes, penalties)
    finished = model.decide_stack(stack, labels, classes, penalties)
    for lane in range(8):
        expected = model.decide(stack.member(lane // 2), labels[:, [lane]], classes, penalties[:, :1])[..., 0]
        for ours, exact in zip((finished if unsolved[lane] else found)[..., lane], expected, strict=True):
            np.testing.assert_allclose(ours, exact, rtol=1e-6, atol=1e-3 * np.ptp(exact))


@pytest.mark.parametrize("name", STACKED)
def test_a_lane_depends_on_no_other(name):
    rng = np.random.default_rng(1)
    stack = stack_of(rng, 30, 8, members=20)
    labels, penalties = shuffled(rng, stack, 2, 1), rng.choice([1e-3, 0.5, 1], (1, 20))
    together = MODELS[name].decide_stack(stack, labels, 2, penalties)
    for member in (0, 9, 19):
        alone = stack._replace(rows=stack.rows[[member]], columns=stack.columns[[member]])
        found = MODELS[name].decide_stack(alone, labels[:, [member]], 2, penalties[:, [member]])
        np.testing.assert_array_equal(found[..., 0], together[..., member])
