"""The participants' table: a row per subject, whose columns join each of the subject's trials."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from megdask.errors import InputError, listing
from megdask.study.names import first_column, label, labels
from megdask.study.tables import Table, read_table

SUBJECT_COLUMNS = ("participant_id", "subject", "participant")


class Participant(NamedTuple):
    name: str
    """As the table spells it."""
    values: dict[str, Any]
    file: Path | None


def read_participants(table: Table, encoding: str | None = None) -> dict[str, dict[str, Any]]:
    """Each subject's values, by the table's name for the subject."""
    frame = read_table(table, SUBJECT_COLUMNS, encoding, bids=True)
    source = "The participants' table" if isinstance(table, pd.DataFrame) else str(table)
    key = first_column(frame.columns, SUBJECT_COLUMNS)
    if key is None:
        raise InputError(f"{source} needs a column `participant_id` or `subject`; it has {listing(frame)}.")
    # Again, as a row without a subject, such as one of units, must not turn numbers into text.
    frame = read_table(table, [key], encoding, {key: []}, bids=True).drop_duplicates()
    names = labels(frame.pop(key))
    if names.duplicated().any():
        raise InputError(
            f"{source} has more than one row for {listing(names[names.duplicated()])}. Keep one."
        )
    columns = {column: list(map(_as_json, values.tolist())) for column, values in frame.items()}
    return {
        name: {column: values[row] for column, values in columns.items()} for row, name in enumerate(names)
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple) or not pd.isna(value):
        return value if isinstance(value, bool | int | float | str) else str(value)
    return None


def has_same_row(file: Path, name: str, stored: dict[str, Any]) -> bool:
    try:
        row = read_participants(file).get(name)
    except InputError:
        return False
    return row is not None and all(
        label(row[key]) == label(stored[key]) for key in row.keys() & stored.keys()
    )


def find_subject(subject: str, names: Collection[str], subjects: Collection[str] = ()) -> str | None:
    """A table's name for a subject: `01`, else `sub-01`, else `1`, as a spreadsheet or E-Prime has it.

    A name that is another of the `subjects` is never taken.
    """
    if subject in names:
        return subject
    for plain in (_without_prefix, _as_number):
        alike = [name for name in names if plain(name) == plain(subject)]
        rivals = [other for other in subjects if other != subject and plain(other) == plain(subject)]
        if len(alike) == 1 and not rivals:
            return alike[0]
    return None


def _without_prefix(name: str) -> str:
    return name.removeprefix("sub-")


def _as_number(name: str) -> str:
    name = _without_prefix(name)
    return name.lstrip("0") if name.isdigit() else name
