"""The sentences of an analysis, and the trials that stand for them."""

import pandas as pd

from megdask.design.selection import Tables, first_repetitions, select_trials, stimulus_column, texts
from megdask.errors import InputError, counted, listing
from megdask.spec.sequence import SequenceSpec
from megdask.study.store import Study

MAX_SENTENCES = 2000
SENTENCE = "_sentence"
"""The column of the chosen trials that names their sentence."""


def choose_trials(spec: SequenceSpec, study: Study) -> tuple[pd.Index, Tables, Tables, list[str]]:
    """The sentences' names, the trials that are averaged to train and to test, and notes for the user."""
    notes: list[str] = []
    tables = select_trials(study.subjects.values(), spec.where, [spec.target or spec.pairs or ""], notes)
    stimulus = stimulus_column(spec, study)
    if stimulus is None and (len(tables) > 1 or spec.repetitions):
        raise InputError(
            "Matching subjects and counting 'repetitions' need a column that names each trial's sentence. "
            "Give it in 'stimulus'."
        )
    tables = {name: name_sentences(table, stimulus) for name, table in tables.items()}
    names = _shared_sentences(tables)
    if spec.state_columns is None:
        tables = first_repetitions(tables, SENTENCE, spec.repetitions)
    train = {name: _equalized(table) for name, table in tables.items()} if spec.equalize else tables
    notes += [
        f"Subject {name!r}: equal repetitions per sentence leave out {left} of {len(tables[name])} trials."
        for name, table in train.items()
        if (left := len(tables[name]) - len(table))
    ]
    notes += [
        f"Subject {name!r} has only {counted(fewest, 'trial')} of a sentence; more 'repetitions' cannot be "
        "averaged."
        for name, table in train.items()
        if (fewest := table[SENTENCE].value_counts().min()) < (spec.repetitions or 0)
    ]
    return names, train, first_repetitions(train, SENTENCE, spec.repetitions), notes


def name_sentences(table: pd.DataFrame, stimulus: str | None) -> pd.DataFrame:
    """Without a stimulus column, each trial is a sentence, named by its position."""
    names = texts(table, stimulus) if stimulus else [f"{trial:05}" for trial in table.index]
    return table.assign(**{SENTENCE: names})


def _shared_sentences(tables: Tables) -> pd.Index:
    names = pd.Index(sorted({name for table in tables.values() for name in table[SENTENCE]}))
    if not 4 <= len(names) <= MAX_SENTENCES:
        raise InputError(
            f"A sequence analysis takes 4 to {MAX_SENTENCES:,} sentences, and the chosen trials have "
            f"{len(names):,}. Change 'where' or 'stimulus'."
        )
    for subject, table in tables.items():
        if len(missing := names.difference(table[SENTENCE])):
            raise InputError(
                f"Subject {subject!r} has no trial of the sentences {listing(missing)}. Leave those "
                "sentences or that subject out with 'where'."
            )
    return names


def _equalized(table: pd.DataFrame) -> pd.DataFrame:
    """A mean of fewer trials has a larger variance, which the states would learn as a label."""
    return table.groupby(SENTENCE).head(table[SENTENCE].value_counts().min())
