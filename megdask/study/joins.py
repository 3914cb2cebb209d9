"""Add a user's tables to a subject's trials without ever misaligning them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing, unknown
from megdask.study.epoched import Epoched
from megdask.study.tables import Table, find_column, label, labels, read_table


class Tables:
    """The stimulus table and the trial tables of one ingest."""

    def __init__(
        self,
        stimulus: str | None,
        stimuli: Table | None,
        trials: Table | Mapping[str, Table] | None,
        subjects: list[str],
    ) -> None:
        self.column = stimulus or "stimulus"
        self.required = stimulus is not None or stimuli is not None
        self.stimuli = None if stimuli is None else read_table(stimuli, [self.column, "stimulus"])
        text = [self.column, "subject"]
        if isinstance(trials, Mapping):
            given = {str(name): table for name, table in trials.items()}
            self.trials = {name: read_table(table, text) for name, table in given.items()}
        else:
            given = dict.fromkeys(subjects, trials)  # type: ignore[arg-type]
            self.trials = {} if trials is None else _by_subject(read_table(trials, text), subjects)
        if trials is not None and (lacking := [name for name in subjects if name not in self.trials]):
            raise InputError(
                f"`trials` has no rows for subject {listing(lacking)}, only for {listing(self.trials)}."
            )
        self.given = {name: (stimuli, given[name]) for name in subjects}

    def joined(self, subject: str, epoched: Epoched) -> Epoched:
        trials = join_trials(epoched, self.trials[subject]) if self.trials else epoched.trials
        own = find_column(trials.columns, self.column)
        if own is None and self.required:
            raise InputError(f"{unknown('stimulus column', self.column, trials)} Name it in `stimulus`.")
        trials = trials.rename(columns={own: self.column})
        if self.stimuli is not None:
            trials = join_stimuli(trials, self.stimuli, self.column)
        files = [Path(t).expanduser() for t in self.given[subject] if not isinstance(t, pd.DataFrame | None)]
        return replace(epoched, trials=trials, files=(*epoched.files, *files))


def _by_subject(table: pd.DataFrame, subjects: list[str]) -> dict[str, pd.DataFrame]:
    column = find_column(table.columns, "subject")
    if column is None and len(subjects) > 1:
        raise InputError("One trial table for several subjects needs a column `subject`. Add it.")
    if column is None:
        return {subjects[0]: table}
    return {str(name): rows.drop(columns=column) for name, rows in table.groupby(labels(table[column]))}


def join_trials(epoched: Epoched, table: pd.DataFrame) -> pd.DataFrame:
    """Add a table with a row for each epoch, whether or not it still lists those that MNE dropped."""
    fitting = [rows for count, rows in epoched.numberings if count == len(table)]
    if not fitting:
        counts = sorted({count for count, _ in epoched.numberings} - {len(epoched.trials)})
        before = f" ({' or '.join(map(str, counts))} before some were dropped)" if counts else ""
        raise InputError(
            f"The trial table has {counted(len(table), 'row')} for {counted(len(epoched.trials), 'trial')}"
            f"{before}. Give one row for each, in recorded order."
        )
    if any(not np.array_equal(rows, fitting[0]) for rows in fitting):
        raise InputError(
            "The epochs were reordered, so the order of the trial table is unclear. "
            "Set it as `epochs.metadata` instead."
        )
    return _beside(epoched.trials, table.iloc[fitting[0]], "trial table")


def join_stimuli(trials: pd.DataFrame, stimuli: pd.DataFrame, column: str) -> pd.DataFrame:
    """Add to each trial its stimulus's row. Trials without a stimulus get empty cells."""
    key = find_column(stimuli.columns, column) or find_column(stimuli.columns, "stimulus")
    if key is None:
        raise InputError(
            f"The stimulus table lacks the stimulus column. {unknown('column', column, stimuli)}"
        )
    stimuli = stimuli[stimuli[key].notna()]
    known, wanted = labels(stimuli[key]), labels(trials[column])
    if trials[column].dtype.kind in "iuf":
        known = labels(pd.to_numeric(known, errors="coerce")).fillna(known)
    if known.duplicated().any():
        repeated = listing(known[known.duplicated()].unique())
        raise InputError(f"The stimulus table has more than one row for {repeated}. Keep one.")
    if len(missing := wanted[wanted.notna() & ~wanted.isin(known)].unique()):
        raise InputError(
            f"The stimulus table has no row for {listing(sorted(missing))}; its {key!r} holds "
            f"{listing(known, 5)}. Add the rows, or correct the spelling."
        )
    return _beside(trials, stimuli.drop(columns=key).set_index(known).reindex(wanted), "stimulus table")


def _beside(trials: pd.DataFrame, added: pd.DataFrame, what: str) -> pd.DataFrame:
    """Both tables' columns. Those that they share must agree, which also catches a shifted table."""
    joined = trials.copy()
    for name, values in added.reset_index(drop=True).items():
        own = find_column(trials.columns, str(name))
        if own is None:
            joined[name] = values
        elif own == "condition" and "event" not in trials and not labels(values).isin(trials[own]).any():
            joined["event"], joined[own] = trials[own], values
        elif (differs := _differ(trials[own], values)).any():
            row = int(differs.argmax())
            raise InputError(
                f"The {what} has {name} {label(values[row])!r} for trial {row} (counting from 0), where the "
                f"recording has {label(trials[own][row])!r}. Check the rows' order, or rename the column."
            )
        elif trials[own].hasnans:
            joined[own] = trials[own].astype(object).where(trials[own].notna(), values)
    return joined


def _differ(first: pd.Series, second: pd.Series) -> np.ndarray:
    texts = [labels(values).astype(str).str.lower() for values in (first, second)]
    a, b = (pd.to_numeric(text, errors="coerce").to_numpy(float) for text in texts)
    same = (texts[0] == texts[1]) | np.isclose(a, b, rtol=1e-9, atol=1e-9)
    return (first.notna() & second.notna() & ~same).to_numpy()
