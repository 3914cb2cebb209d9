"""Similarities between RDMs. Each RDM is encoded once, and then compared with many."""

import numpy as np

from megdask.numerics.rsa.distances import reciprocal
from megdask.numerics.rsa.ranks import concordance, rank, sort_keys, untied

KENDALL = ("kendall", "tau_a")


def encode(rdms: np.ndarray, method: str) -> np.ndarray:
    """(..., pair) in the form that `similarity` takes: for Kendall's tau levels, else scaled deviations."""
    if method == "pearson":
        return unit(rdms - rdms.mean(-1, keepdims=True, dtype=float))
    if method in KENDALL:
        return _rank(rdms, dense=True).astype(np.uint32)
    ranks, pairs = centred_ranks(rdms), rdms.shape[-1]
    untied_squares = np.array([(pairs**3 - pairs) / 12])
    squares = np.vecdot(ranks, ranks)[..., None] if method == "spearman" else untied_squares
    ranks *= reciprocal(np.sqrt(squares))
    return ranks


def similarity(first: np.ndarray, second: np.ndarray, method: str) -> np.ndarray:
    """Encoded ([batch], m, pair) against ([batch], n, pair) -> ([batch], m, n). A constant RDM scores 0."""
    if method not in KENDALL:
        return first @ second.swapaxes(-1, -2)
    if first.ndim == 3:
        return np.array([similarity(a, b, method) for a, b in zip(first, second, strict=True)])
    pairs = first.shape[-1]
    excess = concordance(np.ascontiguousarray(first), np.ascontiguousarray(second))
    if method == "tau_a":
        return excess / (pairs * (pairs - 1) / 2)
    return excess * reciprocal(np.sqrt(np.outer(untied(first), untied(second))))


def compare(first: np.ndarray, second: np.ndarray, method: str) -> np.ndarray:
    """RDMs (m, pair) against (n, pair) -> (m, n)."""
    return similarity(encode(first, method), encode(second, method), method)


def centred_ranks(rdms: np.ndarray) -> np.ndarray:
    """Mid-ranks along the last axis, less their mean."""
    return _rank(rdms, dense=False)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1 along the last axis."""
    return vectors * reciprocal(np.sqrt(np.vecdot(vectors, vectors)))[..., None]


def _rank(rdms: np.ndarray, dense: bool) -> np.ndarray:
    rows = np.ascontiguousarray(rdms).reshape(-1, rdms.shape[-1])
    return rank(sort_keys(rows), dense).reshape(rdms.shape)


def merge_ties(rdm: np.ndarray) -> np.ndarray:
    """Make distances that are equal to within rounding exactly equal."""
    values, index = np.unique(rdm, return_inverse=True)
    rounding = 1e-9 * np.abs(values) + 1e-14 * np.abs(values).max()
    starts = np.diff(values, prepend=-np.inf) > rounding
    return values[starts][np.cumsum(starts) - 1][index]
