"""Scores of whole (time, row, part, labelling) predicted vectors: matched to stimuli, or as angles."""

from collections.abc import Callable

import numpy as np

from megdask.numerics.pooling import mean_matrix
from megdask.numerics.truth import Truth

_TIE = 1e-7  # cosines this close differ by rounding alone
_COSINES = 2**22  # in memory at once


def two_vs_two(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """Of the fold's ordered pairs of stimuli: how many are better matched than swapped, and their number."""

    def margins(cosines: np.ndarray, matched: np.ndarray) -> np.ndarray:
        return matched[..., None] + matched[..., None, :] - cosines - cosines.swapaxes(-1, -2)

    wins, stimuli = _wins(decisions, truth, margins)
    return np.stack([wins, np.full_like(wins, stimuli * (stimuli - 1))])


def retrieval(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """The sum of the true vectors' rank accuracies among the fold's, and their number."""
    wins, stimuli = _wins(decisions, truth, lambda cosines, matched: matched[..., None] - cosines)
    return np.stack([wins / max(stimuli - 1, 1), np.full_like(wins, stimuli * (stimuli > 1))])


def _wins(decisions: np.ndarray, truth: Truth, margins: Callable) -> tuple[np.ndarray, int]:
    """(time, labelling): the ordered pairs of two stimuli with a margin above 0, ties as halves."""
    assert truth.vectors is not None
    times, _, parts, lanes = decisions.shape
    predicted = _unit_means(decisions.transpose(1, 0, 3, 2), truth).reshape(-1, times * lanes, parts)
    true = _unit_means(truth.vectors[truth.labels], truth)
    stimuli, wins = len(true), np.empty(times * lanes)
    batches = min(len(wins), 1 + len(wins) * stimuli**2 // _COSINES)
    for cells in np.array_split(np.arange(len(wins)), batches):
        cosines = predicted[:, cells].transpose(1, 0, 2) @ true[:, cells % lanes].transpose(1, 2, 0)
        margin = margins(cosines, cosines.diagonal(axis1=1, axis2=2))
        above, not_below = (np.count_nonzero(margin > bar, axis=(1, 2)) for bar in (_TIE, -_TIE))
        wins[cells] = (above + not_below - stimuli) / 2  # each stimulus ties with itself
    return wins.reshape(times, lanes), stimuli


def _unit_means(vectors: np.ndarray, truth: Truth) -> np.ndarray:
    """(row, ..., part) -> (stimulus, ..., part): the mean of each one's rows, at length 1."""
    means = vectors.astype(float, order="C")
    if truth.stimulus_count < len(vectors):
        stimuli = np.unique(np.asarray(truth.stimuli), return_inverse=True)[1]
        means = mean_matrix(stimuli, np.arange(len(vectors)), np.float64) @ means.reshape(len(vectors), -1)
        means = means.reshape(-1, *vectors.shape[1:])
    lengths = np.linalg.norm(means, axis=-1, keepdims=True)
    return means / np.where(lengths > 0, lengths, 1)


def angular(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """The fold's share of 1 - mean absolute error / right angle. The parts are a cosine and a sine."""
    return truth.weights @ _agreement(_predicted_angles(decisions), _angles(truth)[truth.labels])


def unrelated_angular(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """The same against every held-out angle of all folds, for the true labels."""
    whole = truth.whole or truth
    shares = np.bincount(whole.labels[:, 0], whole.weights, len(_angles(truth)))
    by_time = [_agreement(angles, _angles(truth)) @ shares for angles in _predicted_angles(decisions)]
    return np.array(by_time) @ truth.weights[:, None]


def _predicted_angles(decisions: np.ndarray) -> np.ndarray:
    return np.arctan2(decisions[:, :, 1], decisions[:, :, 0], dtype=float)


def _angles(truth: Truth) -> np.ndarray:
    assert truth.vectors is not None
    return np.arctan2(truth.vectors[:, 1], truth.vectors[:, 0])


def _agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    error = np.abs((first - second + np.pi) % (2 * np.pi) - np.pi)
    return 1 - error / (np.pi / 2)
