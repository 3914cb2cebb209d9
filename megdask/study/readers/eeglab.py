"""EEGLAB files, with the event fields that MNE drops, and each epoch's time-locking event."""

from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd
from pymatreader import read_mat

from megdask.errors import counted, listing
from megdask.study.readers.conditions import EventId, choose
from megdask.study.readers.events import EPOCH, JOIN, NAME, ONSET, event_frame
from megdask.study.readers.matlab import scalar
from megdask.study.readers.notes import note
from megdask.study.readers.opened import Opened
from megdask.study.tables import read_table

_BOOKKEEPING = ["latency", "epoch", "urevent"]
_NUMERIC_BOUNDARY = "-99"
_AT_ZERO_SAMPLES = 1.5
"""Resampling and EEGLAB's rounding move an event from time 0 by up to about a sample."""


def read_eeglab(path: Path, event_id: EventId) -> Opened:
    content = read_mat(path, variable_names=["EEG", "event", "trials", "srate"])
    content = content.get("EEG", content)
    content = content.get("EEG", content)
    fields, trials = _event_fields(content.get("event")), int(content.get("trials", 1))
    del content  # it may hold the samples
    if trials == 1:
        raw = mne.io.read_raw(path)
        return Opened(raw, _events(fields, raw.info["sfreq"]))
    # Given events, MNE does not join the names of all that an epoch holds.
    numbered = np.column_stack([np.arange(trials), np.zeros(trials, int), np.ones(trials, int)])
    epochs = mne.read_epochs_eeglab(path, numbered, {"epoch": 1})
    within = _within_epochs(fields, epochs)
    return Opened(epochs, _time_locking(within, epochs, event_id), within)


def _event_fields(events: Any) -> pd.DataFrame:
    if isinstance(events, list) and events:
        events = {name: [event[name] for event in events] for name in events[0]}
    if not isinstance(events, dict) or not np.size(np.array(events.get("latency", []), object)):
        return pd.DataFrame({"type": [], "latency": []})
    if not isinstance(events["latency"], list | np.ndarray):
        events = {name: [value] for name, value in events.items()}
    return read_table(pd.DataFrame({name: list(map(scalar, values)) for name, values in events.items()}))


def _events(fields: pd.DataFrame, sfreq: float) -> pd.DataFrame:
    """Latencies count samples from 1. A boundary's duration is that of the data that were cut out."""
    onsets = (fields["latency"].astype(float) - 1) / sfreq
    durations = pd.to_numeric(fields["duration"], errors="coerce") / sfreq if "duration" in fields else 0
    names = fields["type"] if "type" in fields else [None] * len(fields)
    events = event_frame(names, onsets, durations, fields=fields.drop(columns=_BOOKKEEPING, errors="ignore"))
    events.loc[events[NAME].astype(str).str.lower().isin(["boundary", _NUMERIC_BOUNDARY]), NAME] = JOIN
    return events


def _within_epochs(fields: pd.DataFrame, epochs: "mne.BaseEpochs") -> pd.DataFrame:
    """Latencies count through the epochs end to end."""
    sfreq, length = epochs.info["sfreq"], len(epochs.times)
    events = _events(fields, sfreq)
    samples = events[ONSET] * sfreq
    epoch = samples.round() // length
    if "epoch" in fields:
        epoch = (fields["epoch"].astype(float) - 1).fillna(epoch)
    events = events.assign(**{EPOCH: epoch, ONSET: epochs.tmin + (samples - epoch * length) / sfreq})
    return events[epoch.between(0, len(epochs) - 1)]


def _time_locking(events: pd.DataFrame, epochs: "mne.BaseEpochs", event_id: EventId) -> pd.DataFrame:
    """Each epoch's event at time 0."""
    distance = (events[ONSET] * epochs.info["sfreq"]).abs().round(1)
    candidates = pd.DataFrame({"epoch": events[EPOCH], "distance": distance})[events[NAME] != JOIN].dropna()
    candidates = _at_zero(candidates)
    candidates["passed over"] = ~choose(events.loc[candidates.index], event_id)[1]
    nearest = candidates.sort_values(["passed over", "distance"], kind="stable").drop_duplicates("epoch")
    _note_unclear(events[NAME], candidates, nearest, len(epochs))
    rows = pd.Series(nearest.index, nearest["epoch"].astype(int)).reindex(range(len(epochs)))
    return events.drop(columns=EPOCH).reindex(rows).reset_index(drop=True)


def _at_zero(candidates: pd.DataFrame) -> pd.DataFrame:
    """Some exporters put an epoch's event anywhere in it, and then a few fall on time 0 by chance."""
    at_zero = candidates[candidates["distance"] <= _AT_ZERO_SAMPLES]
    if 2 * at_zero["epoch"].nunique() >= candidates["epoch"].nunique():
        return at_zero.copy()
    note("Most epochs have no event at time 0, so each takes its condition from the event nearest to it.")
    return candidates.copy()


def _note_unclear(names: pd.Series, candidates: pd.DataFrame, nearest: pd.DataFrame, epochs: int) -> None:
    if lacking := epochs - len(nearest):
        note(f"There is no event at time 0, and so no condition, in {counted(lacking, 'epoch')}.")
    tied = candidates.assign(name=names).merge(nearest)
    tied = tied[tied.groupby("epoch")["name"].transform("nunique") > 1]
    if len(tied):
        note(
            f"{listing(tied['name'].dropna().unique(), 5)} share time 0 in "
            f"{counted(tied['epoch'].nunique(), 'epoch')}, and the first gave the condition. "
            "Choose with `event_id`."
        )
