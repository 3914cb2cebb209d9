"""The gate on false-positive rates can fail."""

import numpy as np
import pytest

from tests import noise


def sequential(rng, rate):
    noise.assert_holds_level(lambda _: rng.random(100) * noise.LEVEL / rate, "drawn")


def pooled(rng, rate):
    try:
        for _ in range(5):
            noise.assert_holds_level(rng.random(400) * noise.LEVEL / rate, "fixed")
    finally:
        noise.assert_pool_holds_level()


@pytest.mark.parametrize("gate", [sequential, pooled])
@pytest.mark.parametrize(("rate", "fewest", "most"), [(0.05, 0, 2), (0.08, 96, 100)])
def test_a_true_8_percent_fails_and_5_passes(gate, rate, fewest, most, capsys):
    rng, failures = np.random.default_rng(0), 0
    for _ in range(100):
        try:
            gate(rng, rate)
        except AssertionError:
            failures += 1
    capsys.readouterr()
    assert fewest <= failures <= most
