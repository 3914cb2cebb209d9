"""Noise ceilings: how well the data's RDMs agree with each other."""

import numpy as np

from megdask.numerics.rsa.compare import centred_ranks, encode, similarity


def split_half_ceiling(
    halves: np.ndarray, whole: np.ndarray, models: np.ndarray, method: str
) -> tuple[float, float, np.ndarray]:
    """Half against half, half against all, and half against each encoded model.

    `halves` holds the RDMs of all splits' first halves, then those of their second halves.
    """
    halves = encode(halves, method)
    first, second = np.split(halves[:, None], 2)
    means = similarity(halves, np.vstack([encode(whole, method), models]), method).mean(0)
    return similarity(first, second, method).mean(), means[0], means[1:]


def subject_ceiling(rdms: np.ndarray, method: str) -> tuple[float, float]:
    """Each subject against the pool of the others, and against the pool of all (Nili et al. 2014)."""
    standard = encode(rdms, method) if method == "pearson" else centred_ranks(rdms)
    own, pool = encode(rdms, method), standard.sum(0, keepdims=True)
    lower = similarity(own[:, None], encode(pool - standard, method)[:, None], method)
    return lower.mean(), similarity(own, encode(pool, method), method).mean()
