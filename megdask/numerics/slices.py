"""Cutting a range into consecutive parts."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np


def in_steps(count: int, step: int) -> list[slice]:
    """Parts of `step` each, but for the last."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def batches(count: int, values_each: int, values: int = 2**21) -> list[slice]:
    """Parts of `count` items that need about `values` numbers each."""
    return in_steps(count, max(1, values // max(values_each, 1)))


def end_to_end(lengths: Iterable[int]) -> list[slice]:
    """Parts of these lengths."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def true_spans(inside: np.ndarray) -> np.ndarray:
    """(span, 2): where each unbroken series of True starts, and where it has stopped."""
    return np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
