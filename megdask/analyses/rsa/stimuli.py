"""The stimuli that an RDM compares."""

import numpy as np
import pandas as pd

from megdask.analyses.rsa.limits import check_stimuli
from megdask.design.selection import Tables, texts
from megdask.errors import InputError, listing
from megdask.features.stimuli import Stimuli, numbers_first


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
    labels = numbers_first(every)
    check_stimuli(labels)
    for subject, seen in shown.items():
        if len(missing := labels.difference(seen)):
            raise InputError(
                f"Subject {subject!r} has no trial of the stimuli {listing(missing)}. "
                "Leave them or the subject out with 'where'."
            )
    stimuli = Stimuli(labels, pd.concat(tables.values()).set_axis(every))
    return stimuli, {subject: labels.get_indexer(seen) for subject, seen in shown.items()}
