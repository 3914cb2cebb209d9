"""Which of a subject's trials make each RDM. Means of fewer trials lie further from everything."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from megdask.design.selection import repetition_numbers
from megdask.errors import InputError, counted
from megdask.numerics.rsa.halves import draw_splits
from megdask.numerics.streams import Stream, generator
from megdask.spec.rsa import RsaSpec

SUBSETS = 10


@dataclass(frozen=True)
class Repetitions:
    """Trials by their row among the reduced ones.

    `slots` (stimulus, repetition) has -1 after a stimulus's last trial. The RDM is the mean over the subsets
    in `members` (stimulus, subset, repetition). `halved` are the slots that the noise ceiling splits.
    """

    slots: np.ndarray
    members: np.ndarray
    halved: np.ndarray


def needs_single_trials(spec: RsaSpec, stimuli: np.ndarray) -> bool:
    """Otherwise the stimuli's means are all that has to be kept."""
    pooled = spec.distance != "crossnobis" and spec.scale != "whiten" and spec.signal != "covariance"
    return spec.splits_trials or not pooled or _equalizes(spec, stimuli)


def _unbiased(spec: RsaSpec) -> bool:
    """Whether the distance's expectation is the same for any number of trials."""
    return spec.distance == "crossnobis" and spec.scale != "whiten"


def _equalizes(spec: RsaSpec, stimuli: np.ndarray) -> bool:
    if spec.equalize == "auto" and _unbiased(spec):
        return False
    return bool(spec.equalize and np.ptp(np.bincount(stimuli)))


def check_counts(spec: RsaSpec, subject: str, stimuli: np.ndarray, labels: pd.Index) -> None:
    """Refuse a stimulus that has too few trials for the distance, the ceiling or the whitening."""
    crossnobis, counts = spec.distance == "crossnobis", np.bincount(stimuli)
    needs = [
        (crossnobis, 2, "The crossnobis distance", "choose another 'distance'"),
        (spec.splits_trials, 4 if crossnobis else 2, "The noise ceiling", "set 'noise_ceiling: false'"),
        (spec.scale == "whiten", 2, "Whitening", "choose another 'scale'"),
    ]
    for applies, need, what, fix in needs:
        if applies and counts.min() < need:
            raise InputError(
                f"{what} needs {need} repetitions of each stimulus, but subject {subject!r} has "
                f"{counts.min()} of {labels[counts.argmin()]!r}. Leave it out with 'where', or {fix}."
            )


def kept_trials(spec: RsaSpec, subject: str, stimuli: np.ndarray) -> np.ndarray:
    """Which trials to read: all, or where one subset has to serve, that subset.

    A whitener fits the noise of the trials that it saw, so it too must see equally many of each stimulus.
    """
    if _one_subset(spec) and _equalizes(spec, stimuli):
        return _seeded_order(spec, subject, stimuli) < np.bincount(stimuli).min()
    return np.ones(len(stimuli), bool)


def _one_subset(spec: RsaSpec) -> bool:
    return spec.scale == "whiten" or spec.distance == "crossnobis"


def _seeded_order(spec: RsaSpec, subject: str, stimuli: np.ndarray) -> np.ndarray:
    """Each trial's place in a seeded order of its stimulus's trials."""
    order = generator((spec.seed,), Stream.RSA_TRIAL_ORDER, zlib.crc32(subject.encode())).permutation(
        len(stimuli)
    )
    return repetition_numbers(stimuli[order])[np.argsort(order)]


def arrange(spec: RsaSpec, subject: str, stimuli: np.ndarray) -> Repetitions:
    """`stimuli` has each reduced row's stimulus."""
    counts = np.bincount(stimuli)
    slots = np.full((len(counts), counts.max()), -1)
    slots[stimuli, repetition_numbers(stimuli)] = np.arange(len(stimuli))
    present = (slots >= 0)[:, None]
    if not _equalizes(spec, stimuli):
        return Repetitions(slots, present, slots)
    # Each subset goes on round the seeded order where the last stopped, so all trials count about equally.
    places = (
        _seeded_order(spec, subject, stimuli)[slots][:, None] - counts.min() * np.arange(SUBSETS)[:, None]
    )
    members = present & (places % counts[:, None, None] < counts.min())
    return Repetitions(slots, members, slots[members[:, 0]].reshape(len(counts), -1))


def shared_splits(spec: RsaSpec, subjects: list[Repetitions]) -> tuple[np.ndarray, ...]:
    """Subjects with equal repetitions share their splits. One with fewer splits goes round them again."""
    if not spec.splits_trials:
        return ()
    counts = [(subject.halved >= 0).sum(1) for subject in subjects]
    ranges = [(int(by_stimulus.max()), int(by_stimulus.min())) for by_stimulus in counts]
    need = 2 if spec.distance == "crossnobis" else 1
    drawn = {
        (most, fewest): draw_splits(
            most, fewest, need, spec.splits, generator((spec.seed,), Stream.RSA_HALVES)
        )
        for most, fewest in set(ranges)
    }
    splits = max(map(len, drawn.values()))
    return tuple(np.resize(drawn[most, fewest], (splits, most)) for most, fewest in ranges)


def count_notes(spec: RsaSpec, shown: dict[str, np.ndarray]) -> list[str]:
    """What was done about unequal numbers of trials."""
    unequal = [counts for counts in map(np.bincount, shown.values()) if np.ptp(counts)]
    if not unequal:
        return []
    fewest, most = min(map(min, unequal)), max(map(max, unequal))
    found = (
        f"In {len(unequal)} of {len(shown)} subjects the stimuli have unequal trials ({fewest} to {most})."
    )
    if not any(_equalizes(spec, stimuli) for stimuli in shown.values()):
        biased = f"{found} Without 'equalize', those with fewer lie further from all others."
        return [] if _unbiased(spec) else [biased]
    if _one_subset(spec):
        trials = counted(sum(int((counts - counts.min()).sum()) for counts in unequal), "trial")
        return [f"{found} 'equalize' left out {trials} to reach each subject's smallest count."]
    return [f"{found} 'equalize' averaged the RDMs of {SUBSETS} subsets of each subject's smallest count."]
