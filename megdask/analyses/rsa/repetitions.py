"""Which of a subject's trials make each RDM. Means of fewer trials lie further from everything."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from megdask.design.selection import repetition_numbers
from megdask.errors import InputError, counted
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


def splits_trials(spec: RsaSpec) -> bool:
    """Whether the noise ceiling comes from halves of the repetitions."""
    return spec.noise_ceiling and spec.subjects == "average"


def needs_single_trials(spec: RsaSpec, codes: np.ndarray) -> bool:
    """Otherwise the stimuli's means are all that has to be kept."""
    pooled = spec.distance != "crossnobis" and spec.scale != "whiten"
    return splits_trials(spec) or not pooled or _equalizes(spec, codes)


def _equalizes(spec: RsaSpec, codes: np.ndarray) -> bool:
    if spec.equalize == "auto" and spec.distance == "crossnobis" and spec.scale != "whiten":
        return False
    return bool(spec.equalize and np.ptp(np.bincount(codes)))


def check_counts(spec: RsaSpec, subject: str, codes: np.ndarray, labels: pd.Index) -> None:
    """Refuse a stimulus that has too few trials for the distance, the ceiling or the whitening."""
    crossnobis, counts = spec.distance == "crossnobis", np.bincount(codes)
    needs = [
        (crossnobis, 2, "The crossnobis distance", "choose another 'distance'"),
        (splits_trials(spec), 4 if crossnobis else 2, "The noise ceiling", "set 'noise_ceiling: false'"),
        (spec.scale == "whiten", 2, "Whitening", "choose another 'scale'"),
    ]
    for applies, need, what, fix in needs:
        if applies and counts.min() < need:
            raise InputError(
                f"{what} needs {need} repetitions of each stimulus, but subject {subject!r} has "
                f"{counts.min()} of {labels[counts.argmin()]!r}. Leave it out with 'where', or {fix}."
            )


def kept_trials(spec: RsaSpec, subject: str, codes: np.ndarray) -> np.ndarray:
    """Which trials to read: all, or where one subset has to serve, that subset.

    A whitener fits the noise of the trials that it saw, so it too must see equally many of each stimulus.
    """
    if _one_subset(spec) and _equalizes(spec, codes):
        return _lots(spec, subject, codes) < np.bincount(codes).min()
    return np.ones(len(codes), bool)


def _one_subset(spec: RsaSpec) -> bool:
    return spec.scale == "whiten" or spec.distance == "crossnobis"


def _lots(spec: RsaSpec, subject: str, codes: np.ndarray) -> np.ndarray:
    """Each trial's place in a seeded order of its stimulus's trials."""
    order = np.random.default_rng([spec.seed, 1, zlib.crc32(subject.encode())]).permutation(len(codes))
    return repetition_numbers(codes[order])[np.argsort(order)]


def arrange(spec: RsaSpec, subject: str, codes: np.ndarray) -> Repetitions:
    """`codes` has each reduced row's stimulus."""
    counts = np.bincount(codes)
    slots = np.full((len(counts), counts.max()), -1)
    slots[codes, repetition_numbers(codes)] = np.arange(len(codes))
    present = (slots >= 0)[:, None]
    if not _equalizes(spec, codes):
        return Repetitions(slots, present, slots)
    # Each subset goes on round the seeded order where the last stopped, so all trials count about equally.
    places = _lots(spec, subject, codes)[slots][:, None] - counts.min() * np.arange(SUBSETS)[:, None]
    members = present & (places % counts[:, None, None] < counts.min())
    return Repetitions(slots, members, slots[members[:, 0]].reshape(len(counts), -1))


def count_notes(spec: RsaSpec, codes: dict[str, np.ndarray]) -> list[str]:
    """What was done about unequal numbers of trials."""
    counts = [np.bincount(own) for own in codes.values() if np.ptp(np.bincount(own))]
    if not counts:
        return []
    fewest, most = min(map(min, counts)), max(map(max, counts))
    found = f"In {len(counts)} of {len(codes)} subjects the stimuli have unequal trials ({fewest} to {most})."
    if not any(_equalizes(spec, own) for own in codes.values()):
        unbiased = spec.distance == "crossnobis" and spec.scale != "whiten"
        return (
            [] if unbiased else [f"{found} Without 'equalize', those with fewer lie further from all others."]
        )
    if _one_subset(spec):
        left_out = sum(int((own - own.min()).sum()) for own in counts)
        trials = counted(left_out, "trial")
        return [f"{found} 'equalize' left out {trials} to reach each subject's smallest count."]
    return [f"{found} 'equalize' averaged the RDMs of {SUBSETS} subsets of each subject's smallest count."]
