"""Which trials an analysis uses."""

from collections.abc import Iterable, Mapping
from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd

from megdask.design.matching import matcher
from megdask.errors import InputError, unknown
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.where import Where
from megdask.study.names import check_unambiguous, find_column, label, with_subject
from megdask.study.store import Study, Subject

Tables = Mapping[str, pd.DataFrame]
"""Subject -> its chosen trials in recorded order, indexed by their position in the recording."""


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A column of one subject's trials."""
    found = name if name in table else find_column(table.columns, name)
    if found is None:
        raise InputError(f"Subject {table['subject'].iloc[0]!r}: {unknown('column', name, table.columns)}")
    check_unambiguous(table, found)
    return table[found]


def texts(table: pd.DataFrame, name: str) -> np.ndarray:
    """A column as labels. None may be missing; 1 and 1.0 are the same label."""
    codes, distinct = pd.factorize(_complete(table, name))
    return np.array([label(value) for value in distinct], dtype=object)[codes]


def numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """A column as finite numbers."""
    given = _complete(table, name)
    values = pd.to_numeric(given, errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        example = given[~np.isfinite(values)].iloc[0]
        raise InputError(
            f"The column {name!r} must hold finite numbers, but holds {example!r}. Name another."
        )
    return values


def is_numeric(tables: Iterable[pd.DataFrame], name: str) -> bool:
    """A few words among numbers are more likely a slip than categories, and `numbers` then names one."""
    given = pd.concat([column(table, name) for table in tables]).dropna()
    return bool(pd.to_numeric(given, errors="coerce").notna().mean() > 0.5)


def _complete(table: pd.DataFrame, name: str) -> pd.Series:
    values = column(table, name)
    if values.isna().any():
        raise InputError(
            f"Subject {table['subject'].iloc[0]!r} has no {name!r} in trial {values.isna().idxmax()}. "
            "Fill the column, or leave such trials out with 'where'."
        )
    return values


def stimulus_column(spec: AnalysisSpec, study: Study) -> str | None:
    """The column whose equal values mark repetitions, if there is one."""
    return study.stimulus if spec.stimulus == "auto" else spec.stimulus


def select_trials(
    subjects: Iterable[Subject], where: Where, required: Iterable[str] = (), notes: list[str] | None = None
) -> Tables:
    """The trials that match `where` and have a value in each required column.

    Subjects without such trials are left out. `notes` is told how many trials lack a value.
    """
    notes = [] if notes is None else notes
    every = {subject.name: with_subject(subject.trials, subject.name) for subject in subjects}
    tables: Tables = every
    for name in sorted(where, key=lambda name: name != "subject"):
        condition = where[name]
        if isinstance(condition, Mapping) and {"min", "max"} & set(condition):
            tables = _with_value(tables, name, notes)
        read = itemgetter("subject") if name == "subject" else partial(column, name=name)
        known = pd.concat([read(every[subject]) for subject in tables]).dropna().drop_duplicates()
        matches = matcher(name, condition, known, tagged=name != "subject" and is_tagged(tables, name))
        tables = _kept({subject: table[matches(read(table))] for subject, table in tables.items()})
        if not tables:
            raise InputError(f"where.{name} matches no trial among those chosen so far. Widen 'where'.")
    for name in required:
        tables = _with_value(tables, name, notes)
    return tables


def is_tagged(tables: Tables, name: str) -> bool:
    """Whether the column holds MNE's event names, whose parts between slashes are tags."""
    return column(next(iter(tables.values())), name).name == "condition"


def _with_value(tables: Tables, name: str, notes: list[str]) -> Tables:
    chosen = sum(map(len, tables.values()))
    tables = _kept({subject: table[column(table, name).notna()] for subject, table in tables.items()})
    if not tables:
        raise InputError(f"No chosen trial has a value in {name!r}. Change 'where' or the column.")
    if empty := chosen - sum(map(len, tables.values())):
        notes.append(f"Trials with an empty {name!r} are left out: {empty:,} of {chosen:,}.")
    return tables


def _kept(tables: Tables) -> dict[str, pd.DataFrame]:
    return {subject: table for subject, table in tables.items() if len(table)}


def onsets_from(tables: Tables, align: str | None) -> Mapping[str, np.ndarray | None]:
    """Per subject, each trial's time that becomes 0."""
    return {subject: None if align is None else numbers(table, align) for subject, table in tables.items()}


def repetition_numbers(stimuli: np.ndarray) -> np.ndarray:
    """For each trial, how many earlier trials had its stimulus."""
    return pd.Series(stimuli).groupby(stimuli).cumcount().to_numpy()


def first_repetitions(tables: Tables, stimulus: str | None, count: int | None) -> Tables:
    """Each stimulus's first `count` trials."""
    if count is None:
        return tables
    if stimulus is None:
        raise InputError("'repetitions' counts the trials of a stimulus. Name the column in 'stimulus'.")
    return {key: table[repetition_numbers(texts(table, stimulus)) < count] for key, table in tables.items()}
