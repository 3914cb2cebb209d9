"""The stimuli that an RDM compares."""

import numpy as np
import pandas as pd

from megdask.design.selection import Tables, texts
from megdask.errors import InputError, listing
from megdask.features.stimuli import Stimuli, in_order

MAX_STIMULI = 2_000


def check_number(labels: pd.Index) -> None:
    if not 3 <= len(labels) <= MAX_STIMULI:
        raise InputError(
            f"RSA compares 3 to {MAX_STIMULI:,} stimuli, but there are {len(labels):,} "
            f"({listing(labels, 3)}). Change 'where', or name another column in 'stimulus'."
        )


def find_stimuli(tables: Tables, stimulus: str | None) -> tuple[Stimuli, dict[str, np.ndarray]]:
    """The stimuli, and per subject each trial's place among them."""
    if stimulus is None and len(tables) > 1:
        raise InputError(
            "RSA matches subjects by stimulus. Name the column in 'stimulus', or for an RDM of single "
            "trials choose one subject with 'where: {subject: ...}'."
        )
    shown = {
        subject: texts(table, stimulus) if stimulus else table.index.astype(str).to_numpy()
        for subject, table in tables.items()
    }
    every = np.concatenate(list(shown.values()))
    labels = in_order(every)
    check_number(labels)
    for subject, seen in shown.items():
        if len(missing := labels.difference(seen)):
            raise InputError(
                f"Subject {subject!r} has no trial of the stimuli {listing(missing)}. "
                "Leave them or the subject out with 'where'."
            )
    stimuli = Stimuli(labels, pd.concat(tables.values()).set_axis(every))
    return stimuli, {subject: labels.get_indexer(seen) for subject, seen in shown.items()}
