"""False-positive rates. Set MEGDASK_NOISE_TESTS=2000 and run pytest with -s for the long version."""

import os

import numpy as np
from scipy.stats import binom

TESTS = int(os.environ.get("MEGDASK_NOISE_TESTS", 400))


def assert_holds_level(p, name, at_least=0.025):
    """Independent p-values from noise reach 0.05 at most 5% of the time, and not far less, within error."""
    p = np.ravel(p)
    assert np.isfinite(p).all()
    hits = int((p <= 0.05 + 1e-7).sum())
    print(f"\n{name}: {hits / len(p):.1%} of {len(p)} tests")
    assert binom.ppf(0.001, len(p), at_least) <= hits <= binom.ppf(0.999, len(p), 0.05), hits / len(p)
