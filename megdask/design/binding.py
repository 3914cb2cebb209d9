"""Binding's two classes must train on equally many stimuli: holding one out favours the other."""

from collections.abc import Iterator

import numpy as np

from megdask.design.design import Split


def balanced_splits(
    split: Split, cases: np.ndarray, labels: np.ndarray, contrast: np.ndarray
) -> Iterator[tuple[Split, np.ndarray]]:
    """The split less the surplus stimuli, each version with the columns of `labels` that need it."""
    _, firsts, positions = np.unique(cases, return_index=True, return_inverse=True)
    training = np.isin(firsts, split.train)
    kept = _kept(labels[firsts], training[:, None], contrast)[positions[split.train]]
    versions, version = np.unique(kept, axis=1, return_inverse=True)
    for number, rows in enumerate(versions.T):
        yield (
            split._replace(train=split.train[rows], inner=split.inner[rows]),
            np.flatnonzero(version == number),
        )


def _kept(labels: np.ndarray, training: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """(stimulus, labelling). First to go is a class's k-th stimulus, if the other's k-th is held out.

    In a table with active sentences before passive ones, both classes then train on the same voice.
    """
    members = labels == np.arange(len(contrast))[:, None, None]
    places = members.cumsum(1) * members
    counts = (members & training).sum(1)
    allowed = counts.copy()
    for _ in contrast:
        allowed = np.minimum(allowed, allowed[contrast])
        np.minimum.at(allowed, contrast, allowed.copy())
    kept = np.zeros(labels.shape, bool)
    for label, other in enumerate(contrast):
        held_out = np.zeros((len(labels) + 1, labels.shape[1]), bool)
        np.put_along_axis(held_out, places[other] * ~training, True, axis=0)
        counterpart = np.take_along_axis(held_out, places[label], axis=0)
        candidates = members[label] & training
        turn = np.where(candidates, counterpart, 2).argsort(0, kind="stable").argsort(0)
        kept |= candidates & (turn < allowed[label])
    return kept
