"""What a user adds to recordings, at ingest or later: three tables and a montage."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from megdask.errors import InputError, listing, unknown
from megdask.spec.ingest import TablesSpec
from megdask.study import joins
from megdask.study.epoched import Epoched
from megdask.study.names import find_column, first_column, labels
from megdask.study.participants import SUBJECT_COLUMNS, Participant, find_subject, read_participants
from megdask.study.tables import Table, read_table


class Additions:
    """All are read and checked at once, before any recording. When `mending`, a table's columns win."""

    def __init__(
        self,
        subjects: list[str],
        spec: TablesSpec,
        stimulus: str | None,
        stimuli: Table | None,
        trials: Table | Mapping[str, Table] | None,
        participants: Table | None,
        montage: Any,
        mending: bool = False,
    ) -> None:
        self.spec, self.mending = spec, mending
        self.column = stimulus or "stimulus"
        self.needs_column = stimulus is not None or stimuli is not None
        self.stimuli, self.stimulus_file = None, _file(stimuli)
        if stimuli is not None:
            self.stimuli = self._read_stimuli(stimuli)
        self.trials = {} if trials is None else self._trial_tables(trials, subjects)
        self.participants: dict[str, Participant] = {}
        if participants is not None:
            self._read_participants(participants, subjects)
        self.montage = None
        if montage is not None:
            from megdask.study.montage import read_montage  # it imports MNE, which arrays do without

            self.montage = read_montage(montage)

    def _read_stimuli(self, table: Table) -> pd.DataFrame:
        """A row without a stimulus, such as one of units, must not turn numbers into text."""
        read = partial(read_table, table, [self.column, "stimulus"], self.spec.encoding.get("stimuli"))
        stimuli = read()
        key = joins.stimulus_key(stimuli, self.column)
        return read({key: []}) if stimuli[key].hasnans else stimuli

    def _trial_tables(
        self, trials: Table | Mapping[str, Table], subjects: list[str]
    ) -> dict[str, tuple[pd.DataFrame, Path | None]]:
        def read(table: Table) -> pd.DataFrame:
            text = [self.column, *SUBJECT_COLUMNS]
            return read_table(table, text, self.spec.encoding.get("trials"), self.spec.trial_rows)

        if isinstance(trials, Mapping):
            tables = {str(name): (read(table), _file(table)) for name, table in trials.items()}
        else:
            tables = {
                name: (rows, _file(trials)) for name, rows in _by_subject(read(trials), subjects).items()
            }
        names = {subject: find_subject(subject, tables, subjects) for subject in subjects}
        lacking = [subject for subject, name in names.items() if name is None]
        if self.mending and isinstance(trials, Mapping):
            for name in tables.keys() - set(names.values()):
                raise unknown("subject", name, subjects)
        elif lacking:
            raise InputError(
                f"`trials` has no rows for subject {listing(lacking)}, only for {listing(tables)}."
            )
        return {subject: tables[name] for subject, name in names.items() if name is not None}

    def _read_participants(self, table: Table, subjects: list[str]) -> None:
        rows = read_participants(table, self.spec.encoding.get("participants"))
        names = {subject: find_subject(subject, rows, subjects) for subject in subjects}
        if lacking := [subject for subject, name in names.items() if name is None]:
            raise InputError(
                f"`participants` has no row for subject {listing(lacking)}, only for {listing(rows)}. Add it."
            )
        self.participants = {
            subject: Participant(name, rows[name], _file(table)) for subject, name in names.items() if name
        }

    def added_to(self, subject: str, epoched: Epoched) -> Epoched:
        if subject in self.trials:
            table, file = self.trials[subject]
            epoched = self._joined(epoched, joins.trial_rows(epoched, table), "trials", file)
        column = find_column(epoched.trials.columns, self.column)
        if column is None and self.needs_column:
            raise InputError(
                f"{unknown('stimulus column', self.column, epoched.trials)} Name it in `stimulus`."
            )
        epoched = replace(epoched, trials=epoched.trials.rename(columns={column: self.column}))
        if self.stimuli is not None:
            epoched = self.with_stimuli(epoched, self.stimuli, self.stimulus_file)
        if subject in self.participants:
            epoched = self._with_participant(epoched, self.participants[subject])
        if self.montage is not None:
            from megdask.study.montage import placed

            epoched = placed(epoched, self.montage)
        return epoched

    def with_stimuli(self, epoched: Epoched, stimuli: pd.DataFrame, file: Path | None) -> Epoched:
        return self._joined(
            epoched, joins.stimulus_rows(epoched.trials[self.column], stimuli), "stimuli", file
        )

    def _with_participant(self, epoched: Epoched, participant: Participant) -> Epoched:
        """A column that the trials already have, such as a stimulus's `age`, is another thing."""
        taken = epoched.trials.columns.difference(epoched.history.columns_from("participants"))
        row = participant.values
        cells = {f"participant_{name}" if find_column(taken, name) else name: row[name] for name in row}
        rows = pd.DataFrame(cells, epoched.trials.index)
        epoched = self._joined(epoched, rows, "participants", participant.file)
        epoched.history.tables["participants"]["row"] = participant.name
        history = replace(epoched.history, participant=epoched.history.participant | row)
        return replace(epoched, history=history)

    def _joined(self, epoched: Epoched, rows: pd.DataFrame, table: str, file: Path | None) -> Epoched:
        """With a table's columns, and a record of where they came from."""
        what = {"trials": "trial table", "stimuli": "stimulus table", "participants": "participants' table"}
        trials = joins.beside(epoched.trials, rows, what[table], self.mending)
        new = [name for name in rows if self.mending or not find_column(epoched.trials.columns, name)]
        columns = [*epoched.history.columns_from(table), *(find_column(trials.columns, name) for name in new)]
        record = {"columns": list(dict.fromkeys(columns)), "file": file and str(file)}
        history = replace(epoched.history, tables=epoched.history.tables | {table: record})
        return replace(epoched, trials=trials, history=history, files=(*epoched.files, *filter(None, [file])))


def _file(table: Table | None) -> Path | None:
    return None if table is None or isinstance(table, pd.DataFrame) else Path(table).expanduser().absolute()


def _by_subject(table: pd.DataFrame, subjects: list[str]) -> dict[str, pd.DataFrame]:
    """PsychoPy's `participant` will do, where a column is needed."""
    names = ("subject", *SUBJECT_COLUMNS) if len(subjects) > 1 else ("subject",)
    column = first_column(table.columns, names)
    if column is None and len(subjects) > 1:
        raise InputError("One trial table for several subjects needs a column `subject`. Add it.")
    if column is None:
        return {subjects[0]: table}
    if table[column].hasnans:
        raise InputError(
            f"The trial table has rows without a {column}. Fill them, or skip them with `trial_rows`."
        )
    return {str(name): rows.drop(columns=column) for name, rows in table.groupby(labels(table[column]))}
