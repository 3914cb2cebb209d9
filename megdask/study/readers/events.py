"""Events as a table: a row each, with the four columns named here and any fields of their own."""

import re
from typing import Any

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, listing, unknown
from megdask.study.names import find_column, first_column, labels
from megdask.study.readers.notes import note
from megdask.study.tables import Table, read_table

NAME, CODE, ONSET, DURATION = KEYS = ["event name", "event code", "event onset", "event duration"]
"""Names and codes are text, or missing. Onsets are seconds from the first sample."""
JOIN = "EDGE boundary"
"""MNE's name for a place where two pieces of a recording meet."""
EPOCH = "event epoch"
"""Of an event within an epoch: that epoch's row. Its onset then counts from the epoch's time 0."""

NAME_COLUMNS = ("trial_type", "condition", "value", "stim_type", "event_type", "trigger")
_CODE_COLUMNS = ("value", "trigger", "event_value", "code")
_BRAINVISION = re.compile(r"(?:(?:Stimulus|Response|Optic)/)?([SRO]) *(\d+)")
_BRAINVISION_OFFSETS = {"S": 0, "R": 1000, "O": 2000}


def event_frame(
    names: Any,
    onsets: Any = np.nan,
    durations: Any = 0,
    codes: Any = None,
    fields: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The fields, if any, have a row for each name."""
    names = _texts(names)
    events = pd.DataFrame(index=names.index) if fields is None else fields.reset_index(drop=True)
    codes = _texts(map(_brainvision_code, names) if codes is None else codes)
    # An event that is called 5 has no other number, or choosing 5 would mean two things.
    codes = codes.mask(pd.to_numeric(names, errors="coerce").notna(), names)
    times = np.asarray(onsets, float), np.nan_to_num(np.asarray(durations, float)).clip(0)
    return events.assign(**dict(zip(KEYS, (names, codes, *times), strict=True)))


def _texts(values: Any) -> pd.Series:
    texts = labels(pd.Series(list(values), dtype=object)).astype(object)
    return texts.where(texts != "")


def _brainvision_code(name: object) -> int | None:
    """As MNE numbers BrainVision's markers: `Stimulus/S  5` is 5."""
    found = _BRAINVISION.fullmatch(str(name))
    return _BRAINVISION_OFFSETS[found[1]] + int(found[2]) if found else None


def from_annotations(annotations: mne.Annotations, first_time: float = 0) -> pd.DataFrame:
    return event_frame(annotations.description, annotations.onset - first_time, annotations.duration)


def from_codes(raw: "mne.io.BaseRaw", events: np.ndarray, mask: int | None) -> pd.DataFrame:
    if events.ndim != 2 or events.shape[1] != 3:
        raise InputError(
            f"An array of events has three columns, as in MNE; this one has shape {events.shape}."
        )
    if (events[:, 0] % 1 > 0).any():
        raise InputError(
            "An array of events gives samples, not seconds. For seconds give a table of `onset`."
        )
    codes: Any = events[:, 2]
    if mask is not None:
        codes = [int(code) & mask if np.isfinite(code) else None for code in codes]
    return event_frame(codes, (events[:, 0] - raw.first_samp) / raw.info["sfreq"])


def of_epochs(epochs: "mne.BaseEpochs") -> pd.DataFrame:
    """A row for each epoch. MNE keeps their metadata in line."""
    names = {code: name for name, code in epochs.event_id.items()}
    codes = epochs.events[:, 2]
    fields = None if epochs.metadata is None else read_table(epochs.metadata.reset_index(drop=True))
    return event_frame([names.get(code) for code in codes], codes=codes, fields=fields)


def read_event_table(
    table: Table, name_column: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A table as in BIDS: `onset` in seconds, and any other columns."""
    fields = read_table(table, encoding=encoding, bids=True)
    source = "The event table" if isinstance(table, pd.DataFrame) else str(table)
    onset = find_column(fields, "onset")
    if onset is None:
        raise InputError(f"{source} needs a column `onset`, in seconds; it has {listing(fields.columns)}.")
    if name_column and not find_column(fields, name_column):
        raise InputError(f"{source}: {unknown('event column', name_column, fields.columns)}")
    onsets = _seconds(fields[onset], source)
    fields = fields.drop(columns=onset).dropna(axis=1, how="all")
    named = first_column(fields.columns, (name_column,) if name_column else NAME_COLUMNS)
    coded, lasting = first_column(fields.columns, _CODE_COLUMNS), first_column(fields.columns, ("duration",))
    if named is None:
        note("No column names the events, so they have no condition. Choose one with `event_column`.")
    names = fields[named] if named else pd.Series(None, fields.index, object)
    return event_frame(
        names,
        onsets,
        _seconds(fields[lasting], source) if lasting else 0,
        fields[coded] if coded else None,
        fields.drop(columns=named) if named and named.lower() == "condition" else fields,
    )


def _seconds(column: pd.Series, source: str) -> pd.Series:
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if len(odd := column[numbers.isna() & column.notna()]):
        raise InputError(f"{source} has {listing(odd, 3)} in the column {column.name!r}. Give seconds.")
    return numbers
