"""The stimuli that an RDM compares, and their attributes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from megdask.design.selection import Tables, texts
from megdask.errors import InputError, listing, unknown
from megdask.study.tables import find_column

MAX_STIMULI = 2_000


@dataclass(frozen=True)
class Stimuli:
    """`labels` in the RDMs' order, and a table whose rows are indexed by stimulus and may repeat it."""

    labels: pd.Index
    table: pd.DataFrame

    def __post_init__(self) -> None:
        if not 3 <= len(self.labels) <= MAX_STIMULI:
            raise InputError(
                f"RSA compares 3 to {MAX_STIMULI:,} stimuli, but there are {len(self.labels):,} "
                f"({listing(self.labels, 3)}). Change 'where', or name another column in 'stimulus'."
            )

    def attribute(self, name: str, gaps: bool = False) -> pd.Series:
        """Each stimulus's value in a column. Only with `gaps` may it be missing."""
        if (found := find_column(self.table.columns, name)) is None:
            raise unknown("column of the trials or of 'stimuli'", name, self.table.columns)
        values = self.table[found].groupby(level=0)
        varied = values.nunique(dropna=False)[self.labels] > 1
        if varied.any():
            raise InputError(
                f"The column {name!r} differs between the trials of stimulus {varied.idxmax()!r}. "
                "Use a column that describes the stimuli, or name another in 'stimulus'."
            )
        first = values.first()[self.labels]
        if first.isna().any() and not gaps:
            raise InputError(
                f"The column {name!r} is empty for the stimuli {listing(first.index[first.isna()])}. "
                "Fill it, or leave them out with 'where'."
            )
        return first


def in_order(labels: Iterable[str]) -> pd.Index:
    """The distinct labels: numbers by value, then the others alphabetically."""
    index = pd.Index(sorted(set(labels)))
    return index[np.argsort(np.asarray(pd.to_numeric(index, errors="coerce"), float), kind="stable")]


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
    for subject, seen in shown.items():
        if len(missing := labels.difference(seen)):
            raise InputError(
                f"Subject {subject!r} has no trial of the stimuli {listing(missing)}. "
                "Leave them or the subject out with 'where'."
            )
    stimuli = Stimuli(labels, pd.concat(tables.values()).set_axis(every))
    return stimuli, {subject: labels.get_indexer(seen) for subject, seen in shown.items()}
