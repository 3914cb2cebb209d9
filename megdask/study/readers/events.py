"""A continuous recording's events: a table with `onset` (seconds from the first sample) and a name."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, listing, unknown
from megdask.study.tables import Table, find_column, labels, read_table

NAME = "event name"
_NAME_COLUMNS = (NAME, "trial_type", "condition", "value")
_NOT_EVENTS = r"(?i)bad($|[_ ])|edge($|[_ ])|boundary$|New Segment/"


def read_event_table(table: Table) -> pd.DataFrame:
    """A table as in BIDS, where `n/a` is a missing value."""
    events = read_table(table).replace("n/a", None).dropna(axis=1, how="all")
    onset = find_column(events, "onset")
    names = [found for name in _NAME_COLUMNS if (found := find_column(events, name))]
    if onset is None or not names or events[onset].dtype.kind not in "iuf":
        raise InputError(
            f"An event table needs `onset` in seconds and one of {listing(_NAME_COLUMNS[1:])}; this one has "
            f"{listing(events.columns)}."
        )
    named = events.assign(onset=events[onset], **{NAME: events[names[0]]})
    return named.drop(columns=names[0]) if names[0].lower() == "condition" else named


def event_file_beside(path: Path) -> Path | None:
    """`name-eve.fif` beside `name_raw.fif` or `name.fif`, as MNE's users keep them."""
    stem = path.name.partition(".")[0]
    candidates = (path.with_name(f"{s}-eve.fif") for s in (stem, re.sub(r"[-_]raw$", "", stem)))
    return next((file for file in candidates if file.is_file()), None)


def find_events(raw: "mne.io.BaseRaw", given: Any, event_id: Mapping[str, str] | None) -> pd.DataFrame:
    """The events that the user gave or named, else the annotations, else those of the trigger channel."""
    if isinstance(given, pd.DataFrame):
        return _tidy(read_event_table(given))
    if isinstance(given, np.ndarray):
        return _from_codes(raw, given)
    if isinstance(given, str | os.PathLike) and Path(given).is_file():
        if Path(given).suffix.lower() in (".fif", ".gz", ".eve", ".lst", ".txt"):
            return _from_codes(raw, mne.read_events(given))
        return _tidy(read_event_table(given))
    if given not in (None, "annotations", *raw.ch_names):
        choices = ["annotations", *(raw.ch_names[index] for index in mne.pick_types(raw.info, stim=True))]
        raise InputError(f"There is no file {given}. {unknown('source of events', given, choices)}")
    notes = raw.annotations
    annotated = _tidy(pd.DataFrame({"onset": notes.onset - raw.first_time, NAME: list(notes.description)}))
    usable = annotated[NAME].isin(event_id.values()).any() if event_id else len(annotated)
    if given == "annotations" or (given is None and (usable or "stim" not in raw.get_channel_types())):
        return annotated
    return _from_codes(raw, mne.find_events(raw, given, shortest_event=1))


def _from_codes(raw: "mne.io.BaseRaw", events: np.ndarray) -> pd.DataFrame:
    if events.ndim != 2 or events.shape[1] != 3:
        raise InputError(
            f"An array of events has three columns, as in MNE; this one has shape {events.shape}."
        )
    onsets = (events[:, 0] - raw.first_samp) / raw.info["sfreq"]
    return _tidy(pd.DataFrame({"onset": onsets, NAME: events[:, 2]}))


def _tidy(events: pd.DataFrame) -> pd.DataFrame:
    events = events.assign(**{NAME: labels(events[NAME])})
    marks = events[NAME].map(lambda name: bool(re.match(_NOT_EVENTS, str(name)))).astype(bool)
    return events[~marks].dropna(subset=["onset", NAME]).sort_values("onset", kind="stable")
