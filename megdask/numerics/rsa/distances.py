"""Distances between the stimuli's mean responses, in float64."""

import numpy as np


def subset_rdms(trials: np.ndarray, slots: np.ndarray, members: np.ndarray, distance: str) -> np.ndarray:
    """One RDM for each subset of the trials, as (subset, pair).

    `slots` (stimulus, repetition) holds rows of `trials` (trial, feature), and `members` (stimulus, subset,
    repetition) marks those of each subset.
    """
    trials, members = trials[slots].astype(float), members.astype(float)
    if distance == "crossnobis":
        return _crossnobis(trials, members)
    means = (members / members.sum(-1, keepdims=True) @ trials).swapaxes(0, 1)
    if distance == "euclidean":
        # Centring changes no distance, and keeps a shared offset from cancelling digits.
        return np.sqrt(_squared_distances(_gram(means - means.mean(1, keepdims=True))).clip(0))
    if distance == "correlation":
        means -= means.mean(-1, keepdims=True)
    gram = _gram(means)
    inverse = reciprocal(np.sqrt(gram.diagonal(axis1=1, axis2=2)))
    return 1 - upper_triangle(gram * inverse[:, :, None] * inverse[:, None])


def _crossnobis(trials: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The squared distance per feature, from the mean product of trials of different repetitions."""
    shared = members.swapaxes(0, 1)
    same = _gram(trials.swapaxes(0, 1))
    products = _gram((members @ trials).swapaxes(0, 1)) - np.einsum("sar,sbr,rab->sab", shared, shared, same)
    counts = _gram(shared.sum(-1, keepdims=True)) - _gram(shared)
    return _squared_distances(products / counts) / trials.shape[-1]


def _gram(rows: np.ndarray) -> np.ndarray:
    return rows @ rows.swapaxes(-1, -2)


def _squared_distances(gram: np.ndarray) -> np.ndarray:
    squares = gram.diagonal(axis1=1, axis2=2)
    return upper_triangle(squares[:, :, None] + squares[:, None] - 2 * gram)


def upper_triangle(squares: np.ndarray) -> np.ndarray:
    """(..., stimulus, stimulus) -> (..., pair)"""
    index = np.arange(squares.shape[-1])
    return squares[..., index[:, None] < index]


def square_form(rdms: np.ndarray) -> np.ndarray:
    """(..., pair) -> (..., stimulus, stimulus), with a zero diagonal."""
    stimuli = int(np.sqrt(2 * rdms.shape[-1])) + 1
    first, second = np.triu_indices(stimuli, 1)
    squares = np.zeros((*rdms.shape[:-1], stimuli, stimuli), rdms.dtype)
    squares[..., first, second] = squares[..., second, first] = rdms
    return squares


def reciprocal(lengths: np.ndarray) -> np.ndarray:
    """1 / lengths, but 0 for 0: a flat pattern correlates with nothing."""
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
