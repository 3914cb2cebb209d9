"""Distances between the stimuli's mean responses, in float64."""

import math

import numpy as np

from megdask.numerics.jit import kernel


def subset_rdms(trials: np.ndarray, slots: np.ndarray, members: np.ndarray, distance: str) -> np.ndarray:
    """One RDM for each window and subset of the trials, as (window, subset, pair).

    `slots` (stimulus, repetition) holds rows of `trials` (window, trial, feature), and `members` (stimulus,
    subset, repetition) marks those of each subset.
    """
    if distance == "crossnobis":
        subsets = members.swapaxes(0, 1)
        return np.array([[_crossnobis(window, slots, subset) for subset in subsets] for window in trials])
    means = _means(trials, slots, members)
    if distance in ("euclidean", "sqeuclidean"):
        # Centring changes no distance, and keeps a shared offset from cancelling digits.
        squared = squared_distances(_gram(means - means.mean(1, keepdims=True))).clip(0)
        rdms = np.sqrt(squared) if distance == "euclidean" else squared
    else:
        _normalise(means, distance == "correlation")
        rdms = squared_distances(_gram(means)) / 2  # 1 - cos = |a - b|^2 / 2 at length 1
    return rdms.reshape(len(trials), members.shape[1], -1)


@kernel
def _means(trials: np.ndarray, slots: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(window and subset, stimulus, feature)"""
    stimuli, subsets, repetitions = members.shape
    means = np.zeros((len(trials) * subsets, stimuli, trials.shape[2]))
    for index in range(len(means)):
        window, subset = trials[index // subsets], index % subsets
        for stimulus in range(stimuli):
            mean, count = means[index, stimulus], 0
            for repetition in range(repetitions):
                if members[stimulus, subset, repetition]:
                    trial, count = window[slots[stimulus, repetition]], count + 1
                    for feature in range(len(mean)):
                        mean[feature] += trial[feature]
            for feature in range(len(mean)):
                mean[feature] /= count
    return means


@kernel
def _normalise(means: np.ndarray, demean: bool) -> None:
    """Scale each mean to length 1. A flat one has no direction, and stays 0."""
    rows = means.reshape(-1, means.shape[2])
    for row in range(len(rows)):
        mean, level, squares = rows[row], 0.0, 0.0  # indexed, and not iterated over, a row stays contiguous
        for feature in range(len(mean) if demean else 0):
            level += mean[feature]
        level /= len(mean)
        for feature in range(len(mean)):
            squares += (mean[feature] - level) ** 2
        scale = 1 / np.sqrt(squares) if squares else 0.0
        for feature in range(len(mean)):
            mean[feature] = (mean[feature] - level) * scale


def _crossnobis(trials: np.ndarray, slots: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The squared distance per feature, from the mean product of trials of different repetitions."""
    used = members.any(0)
    present = members[:, used].astype(float)
    chosen = trials[slots[:, used]] * present[..., None]
    products = _gram(chosen.sum(1)) - _gram(chosen.reshape(len(chosen), -1))
    products /= _gram(present.sum(1, keepdims=True)) - _gram(present)
    return squared_distances(products[None])[0] / trials.shape[-1]


def _gram(rows: np.ndarray) -> np.ndarray:
    return rows @ rows.swapaxes(-1, -2)


@kernel
def squared_distances(grams: np.ndarray) -> np.ndarray:
    """(subset, stimulus, stimulus) products -> (subset, pair)"""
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


def count_stimuli(pairs: int) -> int:
    return math.isqrt(2 * pairs) + 1


def square_form(rdms: np.ndarray) -> np.ndarray:
    """(..., pair) -> (..., stimulus, stimulus), with a zero diagonal."""
    stimuli = count_stimuli(rdms.shape[-1])
    squares = np.zeros((*rdms.shape[:-1], stimuli, stimuli), rdms.dtype)
    _fill_squares(
        np.ascontiguousarray(rdms).reshape(-1, rdms.shape[-1]), squares.reshape(-1, stimuli, stimuli)
    )
    return squares


@kernel
def _fill_squares(rdms: np.ndarray, squares: np.ndarray) -> None:
    for index in range(len(rdms)):
        rdm, square, pair = rdms[index], squares[index], 0
        for a in range(len(square)):
            for b in range(a + 1, len(square)):
                square[a, b] = square[b, a] = rdm[pair]
                pair += 1


def reciprocal(lengths: np.ndarray) -> np.ndarray:
    """1 / lengths, but 0 for 0: a flat pattern correlates with nothing."""
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
