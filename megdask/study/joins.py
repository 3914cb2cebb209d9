"""Add a user's tables to a subject's trials without ever misaligning them."""

import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing, unknown
from megdask.study.epoched import UNLISTED, Epoched
from megdask.study.names import find_column, label, labels


def trial_rows(epoched: Epoched, table: pd.DataFrame) -> pd.DataFrame:
    """A table's row for each trial, whether or not it still lists those that were dropped."""
    fitting = [rows for count, rows in epoched.numberings if count == len(table)]
    fitting = [rows for rows in fitting if (rows != UNLISTED).any()]
    if not fitting:
        raise _wrong_length(epoched, table)
    if len({(rows == UNLISTED).any() for rows in fitting}) > 1:
        raise InputError(
            "The trial table fits the events both with and without those that have no name. Name the events "
            "that it lists in `event_id`, or put its columns in the table of events."
        )
    if any(not np.array_equal(rows, fitting[0]) for rows in fitting):
        raise InputError(
            "The epochs were reordered, or the table fits both the epochs given and the events chosen, so "
            "the order of its rows is unclear. Set it as `epochs.metadata` instead."
        )
    return table.reset_index(drop=True).reindex(fitting[0]).reset_index(drop=True)


def _wrong_length(epoched: Epoched, table: pd.DataFrame) -> InputError:
    counts = {count for count, _ in epoched.numberings if count}
    longer = sorted(count for count in counts if count > len(epoched.trials))
    before = f" ({' or '.join(map(str, longer))} before some were dropped)" if longer else ""
    telling = [name for name, cells in table.items() if cells.count() in counts]
    example = f", such as {listing(telling, 3)}" if telling else ""
    skipping = (
        f" To skip rows that are no trials, name in `trial_rows` a column that only trials fill{example}."
    )
    return InputError(
        f"The trial table has {counted(len(table), 'row')} for {counted(len(epoched.trials), 'trial')}"
        f"{before}. Give one row for each, in recorded order.{skipping * (len(table) > len(epoched.trials))}"
    )


def stimulus_key(stimuli: pd.DataFrame, column: str) -> str:
    key = find_column(stimuli.columns, column) or find_column(stimuli.columns, "stimulus")
    if key is None:
        raise InputError(
            f"The stimulus table lacks the stimulus column. {unknown('column', column, stimuli)}"
        )
    return key


def stimulus_rows(shown: pd.Series, stimuli: pd.DataFrame) -> pd.DataFrame:
    """Each trial's row of the stimulus table. Trials without a stimulus get empty cells."""
    key = stimulus_key(stimuli, str(shown.name))
    stimuli = stimuli[stimuli[key].notna()]
    known, wanted = labels(stimuli[key]), labels(shown)
    if shown.dtype.kind in "iuf":
        known = labels(pd.to_numeric(known, errors="coerce")).fillna(known)
    if known.duplicated().any():
        repeated = listing(known[known.duplicated()].unique())
        raise InputError(f"The stimulus table has more than one row for {repeated}. Keep one.")
    if len(missing := wanted[wanted.notna() & ~wanted.isin(known)].unique()):
        raise InputError(
            f"The stimulus table has no row for {listing(sorted(missing))}; its {key!r} holds "
            f"{listing(known, 5)}. Add the rows, or correct the spelling."
        )
    return stimuli.drop(columns=key).set_index(known).reindex(wanted).reset_index(drop=True)


def beside(trials: pd.DataFrame, added: pd.DataFrame, what: str, mending: bool) -> pd.DataFrame:
    """Both tables' columns. Unless `mending`, shared ones must agree, which also catches a shifted table."""
    joined = dict(trials.items())
    for name, values in added.items():
        shared = find_column(trials.columns, str(name))
        if shared is None:
            joined[name] = values
        elif shared == "condition" and "event" not in trials and _is_another_kind(values, trials[shared]):
            joined["event"], joined[shared] = trials[shared], values
        elif mending:
            joined[shared] = values
        elif (differs := differ(trials[shared], values)).any():
            row = int(differs.argmax())
            raise InputError(
                f"The {what} has {name} {label(values[row])!r} for trial {row} (counting from 0), where the "
                f"recording has {label(trials[shared][row])!r}. Check the rows' order, or rename the column."
            )
        elif trials[shared].hasnans:
            joined[shared] = trials[shared].astype(object).where(trials[shared].notna(), values)
    return pd.DataFrame(joined, trials.index)


def _is_another_kind(values: pd.Series, conditions: pd.Series) -> bool:
    return conditions.notna().any() and not labels(values).dropna().isin(labels(conditions)).any()


def differ(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Where both have a value, and it is neither the same number nor the same text in any case."""
    texts = [labels(values).astype(str).str.lower() for values in (first, second)]
    a, b = (pd.to_numeric(text, errors="coerce").to_numpy(float) for text in texts)
    same = (texts[0] == texts[1]) | np.isclose(a, b, rtol=1e-9, atol=1e-9)
    return (first.notna() & second.notna() & ~same).to_numpy()
