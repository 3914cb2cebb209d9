"""Where a continuous recording's events come from. Marks count from every place, whichever is used."""

import os
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing, unknown
from megdask.spec.ingest import IngestSpec
from megdask.study.cells import EmptyTable
from megdask.study.readers import triggers
from megdask.study.readers.conditions import choose, named_outright
from megdask.study.readers.events import NAME, event_frame, from_codes, read_event_table
from megdask.study.readers.marks import Marks, merged, split_marks
from megdask.study.readers.notes import collecting, note, reading
from megdask.study.readers.opened import Opened

_MNE_EVENT_FILES = (".fif", ".gz", ".eve", ".lst")
_ANNOTATIONS = "annotations"


def is_file(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).expanduser().is_file()


def find_events(
    opened: Opened, given: Any, named_like_triggers: list[str], spec: IngestSpec
) -> tuple[pd.DataFrame, Marks]:
    """Those that the user gave or named, else the sidecar's, the recording's own, or its triggers."""
    raw, stimuli = opened.recording, named_outright(spec.event_id)
    channels = triggers.default_channels(raw) or named_like_triggers
    sidecar = _sidecar_events(opened, spec, is_needed=given is None and spec.trigger_mask is None)
    if given is not None and not (isinstance(given, str) and given == _ANNOTATIONS):
        source = _given_events(raw, given, spec)
    elif given is not None:
        source = opened.events
    elif spec.trigger_mask is not None:
        source = triggers.trigger_events(raw, channels, spec.trigger_mask)
    elif len(sidecar):
        source = sidecar
    else:
        source = _written_or_triggered(opened, channels, spec)
    if spec.event_id:
        stimuli |= set(source[NAME][choose(source, spec.event_id)[1]].dropna())
    events, marks = split_marks(source, stimuli, spec.bad_spans or ())
    stimuli |= set(events[NAME].dropna())
    others = [table for table in (sidecar, opened.events) if table is not source]
    more = [split_marks(table, stimuli, spec.bad_spans or (), gives_trials=False)[1] for table in others]
    marks = merged([marks, *more])
    if absent := set(spec.bad_spans or ()).difference(marks.bad_spans[NAME]):
        note(f"A recording has no {listing(sorted(absent))}, which `bad_spans` names.")
    if source is not opened.events:
        opened.omitted = 0  # those annotations would not have been trials
    return events, marks


def _sidecar_events(opened: Opened, spec: IngestSpec, is_needed: bool) -> pd.DataFrame:
    """A BIDS table is read for its marks even when the events come from elsewhere."""
    file = opened.sidecar
    if file is None or not (is_needed or file.suffix == ".tsv"):
        return event_frame([])
    opened.files.append(file)
    try:
        return _read_events(opened.recording, file, spec.event_column if is_needed else None, None)
    except EmptyTable:
        return event_frame([])
    except InputError as error:
        if is_needed:
            raise InputError(f"{error} Or say in `events` where else the events are.") from None
        note(f"Any bad spans in its events.tsv were not applied. {error}")
        return event_frame([])


def _given_events(raw: "mne.io.BaseRaw", given: Any, spec: IngestSpec) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return read_event_table(given, spec.event_column)
    if isinstance(given, np.ndarray):
        return from_codes(raw, given)
    if is_file(given):
        return _read_events(raw, Path(given).expanduser(), spec.event_column, spec.encoding.get("events"))
    if isinstance(given, str) and given in raw.ch_names:
        return triggers.trigger_events(raw, [given], spec.trigger_mask)
    choices = [_ANNOTATIONS, *(raw.ch_names[index] for index in mne.pick_types(raw.info, stim=True))]
    raise InputError(f"There is no file {given}. {unknown('source of events', given, choices)}")


def _read_events(raw: "mne.io.BaseRaw", file: Path, column: str | None, encoding: str | None) -> pd.DataFrame:
    """MNE's text files hold only numbers, and a table starts with its header."""
    suffix = file.suffix.lower()
    if suffix in _MNE_EVENT_FILES or (suffix == ".txt" and file.read_bytes().lstrip()[:1].isdigit()):
        with reading(file):
            return from_codes(raw, mne.read_events(file))
    return read_event_table(file, column, encoding)


def _written_or_triggered(opened: Opened, channels: list[str], spec: IngestSpec) -> pd.DataFrame:
    with collecting([]):  # what is assumed is said once the source is known
        written = split_marks(opened.events, named_outright(spec.event_id), spec.bad_spans or (), False)[0]
    is_usable = choose(written, spec.event_id)[1].any()
    if not channels or (is_usable and spec.event_id):
        return opened.events
    triggered = triggers.trigger_events(opened.recording, channels, None)
    if not is_usable:
        return triggered if len(triggered) else opened.events
    if len(triggered) > len(written):
        note(
            f"Its {counted(len(written), 'annotation')} gave the events, and not the {len(triggered):,} "
            f"triggers. To use those, give {channels[0]!r} as `events`."
        )
    return opened.events
