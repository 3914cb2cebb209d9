"""Mend a study's tables and positions without reading a recording."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing
from megdask.spec.ingest import TablesSpec
from megdask.study import origins
from megdask.study.additions import Additions
from megdask.study.epoched import Epoched
from megdask.study.names import find_column, labels
from megdask.study.store import Study, Subject, open_study
from megdask.study.tables import Table
from megdask.study.telling import tell_notes
from megdask.study.writer import rewrite_subjects


def update(
    study: str | os.PathLike[str],
    *,
    stimuli: Table | None = None,
    trials: Table | Mapping[str, Table] | None = None,
    participants: Table | None = None,
    montage: Any = None,
    stimulus: str | None = None,
    **options: Any,
) -> Study:
    """Give a study new tables or electrode positions. No recording is read, and a failure changes nothing.

    A table's columns replace those of the same names, and the others stay. The study's notes count the
    trials whose values changed.

    Parameters
    ----------
    study : Study or path
    stimuli, trials, participants, montage : optional
        As in `ingest`. A dict of trial tables may name only some of the subjects.
    stimulus : str, optional
        Another column to say which trials repeat a stimulus.
    **options
        `encoding` and `trial_rows`, as in `ingest`.

    Returns
    -------
    Study
        As it is now. One that was opened before must be opened again.

    Examples
    --------
    >>> import numpy as np, pandas as pd, megdask as md
    >>> data = np.random.default_rng(0).normal(size=(4, 2, 5))
    >>> study = md.ingest(md.from_array(data, {"stimulus": ["dog", "door"] * 2}, sfreq=100), "nouns.zarr")
    >>> study = md.update(study, stimuli=pd.DataFrame({"stimulus": ["dog", "door"], "letters": [3, 4]}))
    >>> study.subjects["01"].trials["letters"].tolist()
    [3, 4, 3, 4]
    """
    if all(given is None for given in (stimuli, trials, participants, montage, stimulus)):
        raise InputError(
            "Nothing to update. Give `stimuli`, `trials`, `participants`, `montage` or `stimulus`."
        )
    spec = TablesSpec.parse(options)

    def mend(opened: Study) -> tuple[dict[str, tuple[Epoched, dict[str, Any]]], str | None]:
        column = stimulus or opened.stimulus
        additions = Additions(
            list(opened.subjects), spec, column, stimuli, trials, participants, montage, True
        )
        mended = {name: _mended(opened, subject, additions) for name, subject in opened.subjects.items()}
        has_default = any("stimulus" in epoched.trials for epoched, _ in mended.values())
        return mended, column or ("stimulus" if has_default else None)

    before = open_study(study)
    updated = rewrite_subjects(before.path, mend)
    tell_notes(updated.subjects.values(), known=before.subjects.values())
    return updated


def _mended(study: Study, subject: Subject, additions: Additions) -> tuple[Epoched, dict[str, Any]]:
    """A subject's new description, and the records of the files that it now depends on."""
    stored = _as_stored(subject)
    try:
        epoched = additions.added_to(subject.name, stored)
        if additions.stimuli is None and study.stimulus == additions.column:
            epoched = _following_stimuli(study, stored, epoched, additions)
    except InputError as error:
        raise InputError(f"Subject {subject.name!r}: {error}") from None
    changes = _changes(stored.trials, epoched.trials)
    history = epoched.history.with_note("The last update changed", changes and f"{changes}.")
    epoched = replace(epoched, history=history)
    return epoched, {"files": _file_records(subject, epoched)}


def _as_stored(subject: Subject) -> Epoched:
    masks = (np.array(list(kept)) == "1" for kept in subject.history.kept)
    numberings = tuple((len(mask), np.flatnonzero(mask)) for mask in masks)
    described = subject.trials, subject.sensors, subject.times, subject.sfreq
    return Epoched(subject.recording.read, *described, before_drops=numberings, history=subject.history)


def _following_stimuli(study: Study, stored: Epoched, epoched: Epoched, additions: Additions) -> Epoched:
    """A trial that now shows another stimulus takes that one's columns."""
    column = additions.column
    if column not in stored.trials or not _is_changed(stored.trials[column], epoched.trials[column]).any():
        return epoched
    given = epoched.history.columns_from("trials")
    if "stimuli" not in stored.history.tables:
        _check_none_follow(stored.trials, column, given)
        return epoched
    columns = [column, *(name for name in stored.history.columns_from("stimuli") if name not in given)]
    known = pd.concat([other.trials.reindex(columns=columns) for other in study.subjects.values()])
    following = additions.with_stimuli(epoched, known[~labels(known[column]).duplicated()], None)
    return replace(epoched, trials=following.trials)


def _check_none_follow(trials: pd.DataFrame, column: str, given: list[str]) -> None:
    """Without a record of the stimulus table, its columns show only by being constant for each stimulus."""
    others = trials.drop(columns=[column, *given, "condition", "event"], errors="ignore")
    is_constant = (others.groupby(labels(trials[column])).nunique() <= 1).all() & (others.nunique() > 1)
    if is_constant.any() and trials[column].duplicated().any():
        raise InputError(
            f"The trial table changes {column!r}, and {listing(others.columns[is_constant])} seem to "
            "describe the stimuli. Give `stimuli` as well, or put those columns in the trial table."
        )


def _is_changed(old: pd.Series, new: pd.Series) -> pd.Series:
    return labels(old).fillna("") != labels(new).fillna("")


def _changes(old: pd.DataFrame, new: pd.DataFrame) -> str:
    shared = {name: found for name in old if (found := find_column(new.columns, name))}
    counts = {name: int(_is_changed(old[name], new[found]).sum()) for name, found in shared.items()}
    return ", ".join(f"{name!r} in {counted(count, 'trial')}" for name, count in counts.items() if count)


def _file_records(subject: Subject, epoched: Epoched) -> list[dict[str, Any]]:
    """A table's earlier file no longer matters, whatever becomes of it."""
    before, after = (
        {table["file"] for table in history.tables.values()} for history in (subject.history, epoched.history)
    )
    outdated = {Path(file).resolve() for file in (*(before - after - {None}), *epoched.files)}
    kept = [record for record in subject.attrs["files"] if Path(record["path"]).resolve() not in outdated]
    return [*kept, *map(origins.describe, epoched.files)]
