"""Values and column names as text, so that those which people mean alike are equal."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from megdask.errors import InputError

SUBJECT_IN_TABLE = "subject_in_table"
"""To an analysis `subject` is the participant. A column of that name, such as a sentence's, has this one."""


def label(value: object) -> str:
    """A value as text, such that 1 and 1.0, or two encodings of an accent, are equal."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).replace("\0", "").replace("\xa0", " ").strip()


def labels(values: pd.Series) -> pd.Series:
    """A column's values as text; missing ones stay missing."""
    return values.astype(object).map(label, na_action="ignore")


def has_tags(name: str, tags: str) -> bool:
    """As in MNE, the event `aud/left` has the tags `aud`, and also `left/aud`."""
    return set(tags.split("/")) <= set(name.split("/"))


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The column of this name, else the only one that differs from it in case."""
    matches = [column for column in columns if label(column).lower() == label(name).lower()]
    return name if name in matches else matches[0] if len(matches) == 1 else None


def first_column(columns: Collection[str], names: Iterable[str]) -> str | None:
    """The first of some well-known columns, also as people write it: `Trial Type` for `trial_type`."""
    spelt = {re.sub(r"[\s_-]", "", label(column).lower()): column for column in columns}
    found = (find_column(columns, name) or spelt.get(name.replace("_", "")) for name in names)
    return next(filter(None, found), None)


def with_subject(trials: pd.DataFrame, subject: str) -> pd.DataFrame:
    """One subject's trials as an analysis reads them: with the participant's name in `subject`."""
    found = find_column(trials.columns, "subject")
    if found and labels(trials[found]).nunique() > 1:
        trials = trials.assign(**{SUBJECT_IN_TABLE: trials[found]})
    return trials.assign(subject=subject)


def check_unambiguous(trials: pd.DataFrame, column: str) -> None:
    if column == "subject" and SUBJECT_IN_TABLE in trials:
        raise InputError(
            "To an analysis 'subject' is the participant, but the trials have another column of that name. "
            f"Call that one {SUBJECT_IN_TABLE!r}."
        )
