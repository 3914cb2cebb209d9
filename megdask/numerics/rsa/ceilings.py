"""Noise ceilings: how well the data's RDMs agree with each other."""

from collections.abc import Iterable

import numpy as np

from megdask.numerics.pace import paced
from megdask.numerics.rsa.compare import centred_ranks, encode, similarity
from megdask.numerics.slices import in_steps

RANKED = 2**21
"""About this many half-data distances are ranked at once."""


def split_half_ceiling(
    batches: Iterable[np.ndarray], whole: np.ndarray, models: np.ndarray, method: str
) -> tuple[float, float, np.ndarray]:
    """Half against half, half against all, and half against each encoded model.

    Each batch holds the RDMs of some splits, as (first or second half, split, pair).
    """
    whole, step = encode(whole[None], method), 1 + RANKED // (2 * len(whole))
    by_split = [
        _compare_halves(batch[:, some], whole, models, method)
        for batch in batches
        for some in paced(in_steps(batch.shape[1], step))
    ]
    means = np.concatenate(by_split).mean(0)
    return means[0], means[1], means[2:]


def _compare_halves(halves: np.ndarray, whole: np.ndarray, models: np.ndarray, method: str) -> np.ndarray:
    first, second = encode(halves, method)
    together = similarity(first[:, None], second[:, None], method)[:, 0]
    against = [
        (similarity(first, others, method) + similarity(second, others, method)) / 2
        for others in (whole, models)
    ]
    return np.hstack([together, *against])


def subject_ceiling(rdms: np.ndarray, method: str) -> tuple[float, float]:
    """Each subject against the pool of the others, and against the pool of all (Nili et al. 2014)."""
    if len(rdms) < 2:
        return np.nan, np.nan
    standard = encode(rdms, method) if method == "pearson" else centred_ranks(rdms)
    pool = standard.sum(0, keepdims=True)
    everyone, step, bounds = encode(pool, method), 1 + RANKED // pool.size, []
    for some in in_steps(len(rdms), step):
        subjects, others = encode(rdms[some], method), encode(pool - standard[some], method)
        lower = similarity(subjects[:, None], others[:, None], method)[:, 0]
        bounds.append(np.hstack([lower, similarity(subjects, everyone, method)]))
    return tuple(np.concatenate(bounds).mean(0))
