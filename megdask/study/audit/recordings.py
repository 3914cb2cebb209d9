"""What the samples and the subjects' differences say against a study."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from megdask.errors import listing
from megdask.study.store import Subject

FLAT, EXTREME = 0.01, 5
"""Multiples of the median standard deviation of a channel's type."""


def channel_table(subject: Subject, trials: np.ndarray) -> pd.DataFrame:
    """Each good data channel's standard deviation within trials, also relative to its type's median."""
    recording, variance = subject.recording, 0.0
    good, step = subject.sensors.good, recording.chunks[0]
    for chunk in np.unique(trials // step):
        block = recording.read(slice(chunk * step, (chunk + 1) * step))
        variance += (
            block[trials[trials // step == chunk] % step][:, good].var(axis=2, dtype=float).sum(axis=0)
        )
    table = subject.channels.loc[good, ["type"]].assign(sd=np.sqrt(variance / len(trials)))
    return table.assign(relative=(table["sd"] / table.groupby("type")["sd"].transform("median")))


def channel_findings(name: str, table: pd.DataFrame) -> Iterator[str]:
    faults = {
        "flat channels": (table["sd"] == 0) | (table["relative"] < FLAT),
        f"extreme channels, over {EXTREME} times their type's usual amplitude": table["relative"] > EXTREME,
    }
    for fault, found in faults.items():
        if found.any():
            sentence = (
                f"Subject {name!r} has {fault}: {listing(table.index[found])}. Consider marking them bad."
            )
            yield sentence


def subject_findings(subjects: Sequence[Subject]) -> Iterator[str]:
    properties = {
        "sampling rate": [f"{subject.sfreq:g} Hz" for subject in subjects],
        "epoch": [f"{subject.times[0]:.3f} to {subject.times[-1]:.3f} s" for subject in subjects],
    }
    for what, values in properties.items():
        if len(set(values)) > 1:
            yield f"Subjects differ in {what}: {listing(dict.fromkeys(values), 5)}."
    good = [set(subject.channels.index[subject.sensors.good]) for subject in subjects]
    if partial := set.union(*good) - set.intersection(*good):
        yield f"Some subjects lack, or have marked bad, {listing(sorted(partial))}."
