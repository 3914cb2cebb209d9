"""False-positive rates. Set MEGDASK_NOISE_TESTS=2000 and run pytest with -s for the long version.

Telling a true 8% from 5% takes about 2,000 tests of fixed number, but only 560 on average if tests are drawn
until the evidence suffices. So a case that can draw more does, and the others are pooled by test file.
"""

import itertools
import os

import numpy as np
from scipy.stats import binom

TESTS = int(os.environ.get("MEGDASK_NOISE_TESTS", 400))
LEVEL, TOO_HIGH = 0.05, 0.08
FALSE_ALARM, MISS = 0.001, 0.02
POOL = []
"""Whether each test of the running file's fixed cases reached the level; see `assert_pool_holds_level`."""


def assert_holds_level(p, name, at_least=0.025):
    """Independent p-values from noise reach 0.05 at most 5% of the time, and not far less, within error.

    `p` holds them, or better is a function from a seed to a batch of them.
    """
    hits = _draw_until_clear(p, name) if callable(p) else _hits(p)
    print(f"\n{name}: {hits.mean():.1%} of {len(hits)} tests")
    assert hits.sum() >= binom.ppf(FALSE_ALARM, len(hits), at_least), hits.mean()
    if not callable(p):
        POOL.extend(hits)
        _assert_not_above_level(hits, name)


def assert_pool_holds_level():
    """After each test file. Five cases of 400 reject a true 8% in 99 of 100 runs."""
    hits = np.array(POOL)
    POOL.clear()
    if len(hits):
        _assert_not_above_level(hits, "this file's cases together")


def _hits(p):
    p = np.ravel(p)
    assert np.isfinite(p).all()
    return p <= LEVEL + 1e-7


def _assert_not_above_level(hits, name):
    assert hits.sum() <= binom.ppf(1 - FALSE_ALARM, len(hits), LEVEL), f"{name}: {hits.mean():.1%}"


def _draw_until_clear(draw, name):
    """Wald's sequential test of LEVEL against TOO_HIGH, with at least the number of tests asked for."""
    fewest, hits = int(os.environ.get("MEGDASK_NOISE_TESTS", 0)), np.zeros(0, bool)
    for seed in itertools.count():
        hits = np.append(hits, _hits(draw(seed)))
        too_high, holds = binom.logpmf(hits.sum(), len(hits), [TOO_HIGH, LEVEL])
        assert too_high - holds < -np.log(FALSE_ALARM), f"{name}: {hits.mean():.1%} of {len(hits)} tests"
        if too_high - holds < np.log(MISS) and len(hits) >= fewest:
            return hits
