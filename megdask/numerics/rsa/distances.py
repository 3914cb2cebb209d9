"""Distances between the stimuli's mean responses, in float64."""

import numpy as np

from megdask.numerics.jit import kernel


def subset_rdms(trials: np.ndarray, slots: np.ndarray, members: np.ndarray, distance: str) -> np.ndarray:
    """One RDM for each subset of the trials, as (subset, pair).

    `slots` (stimulus, repetition) holds rows of `trials` (trial, feature), and `members` (stimulus, subset,
    repetition) marks those of each subset.
    """
    if distance == "crossnobis":
        return _crossnobis(trials[slots].astype(float), members.astype(float))
    means = _means(trials, slots, members)
    if distance == "euclidean":
        # Centring changes no distance, and keeps a shared offset from cancelling digits.
        return np.sqrt(_squared_distances(_gram(means - means.mean(1, keepdims=True))).clip(0))
    _normalise(means, distance == "correlation")
    return _squared_distances(_gram(means)) / 2  # 1 - cos = |a - b|^2 / 2 at length 1


@kernel
def _means(trials: np.ndarray, slots: np.ndarray, members: np.ndarray) -> np.ndarray:
    stimuli, subsets, _ = members.shape
    means = np.zeros((subsets, stimuli, trials.shape[1]))
    for stimulus in range(stimuli):
        for subset in range(subsets):
            rows, mean = slots[stimulus][members[stimulus, subset]], means[subset, stimulus]
            for row in rows:
                for feature in range(len(mean)):
                    mean[feature] += trials[row, feature]
            for feature in range(len(mean)):
                mean[feature] /= len(rows)
    return means


@kernel
def _normalise(means: np.ndarray, demean: bool) -> None:
    """Scale each mean to length 1. A flat one has no direction, and stays 0."""
    for mean in means.reshape(-1, means.shape[2]):
        level = squares = 0.0
        for feature in range(len(mean) if demean else 0):
            level += mean[feature]
        level /= len(mean)
        for feature in range(len(mean)):
            squares += (mean[feature] - level) ** 2
        scale = 1 / np.sqrt(squares) if squares else 0.0
        for feature in range(len(mean)):
            mean[feature] = (mean[feature] - level) * scale


def _crossnobis(trials: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The squared distance per feature, from the mean product of trials of different repetitions."""
    shared = members.swapaxes(0, 1)
    same = _gram(trials.swapaxes(0, 1))
    products = _gram((members @ trials).swapaxes(0, 1)) - np.einsum("sar,sbr,rab->sab", shared, shared, same)
    counts = _gram(shared.sum(-1, keepdims=True)) - _gram(shared)
    return _squared_distances(products / counts) / trials.shape[-1]


def _gram(rows: np.ndarray) -> np.ndarray:
    return rows @ rows.swapaxes(-1, -2)


@kernel
def _squared_distances(grams: np.ndarray) -> np.ndarray:
    subsets, stimuli, _ = grams.shape
    distances = np.empty((subsets, stimuli * (stimuli - 1) // 2))
    for subset in range(subsets):
        gram, pair = grams[subset], 0
        for a in range(stimuli):
            for b in range(a + 1, stimuli):
                distances[subset, pair] = gram[a, a] + gram[b, b] - 2 * gram[a, b]
                pair += 1
    return distances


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
