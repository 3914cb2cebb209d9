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
from megdask.study.readers.conditions import EventId, choose, matching, named_outright
from megdask.study.readers.events import NAME, event_frame, from_codes, read_event_table
from megdask.study.readers.marks import Marks, is_spelt_as_mark, may_be_mark, merged, split_marks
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
    sidecar = _sidecar_events(opened, spec, is_needed=given is None and spec.trigger_mask is None)
    source = _source(opened, given, sidecar, named_like_triggers, spec)
    if spec.event_column and source is not sidecar and not _is_table(given):
        raise InputError("`event_column` is for a table of events, and these come from none. Leave it out.")
    stimuli = _chosen_names(source, spec.event_id)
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


def _source(
    opened: Opened, given: Any, sidecar: pd.DataFrame, named_like_triggers: list[str], spec: IngestSpec
) -> pd.DataFrame:
    raw = opened.recording
    channels = triggers.default_channels(raw) or named_like_triggers
    is_annotations = isinstance(given, str) and given == _ANNOTATIONS
    lacks_triggers = is_annotations or _is_table(given) or (given is None and not channels)
    if spec.trigger_mask is not None and lacks_triggers:
        raise InputError(
            "`trigger_mask` is for a trigger channel or MNE's events. Name one in `events`, or leave it out."
        )
    if given is not None:
        return opened.events if is_annotations else _given_events(raw, given, spec)
    if spec.trigger_mask is not None:
        return triggers.trigger_events(raw, channels, spec.trigger_mask)
    return sidecar if len(sidecar) else _written_or_triggered(opened, channels, spec)


def _chosen_names(events: pd.DataFrame, event_id: EventId) -> set[str]:
    """A code or a tag that stimuli share with a mark leaves that one a mark."""
    chosen = named_outright(event_id)
    for choice in named_outright(event_id):
        names = set(events[NAME][matching(events, choice)].dropna())
        chosen |= {name for name in names if not is_spelt_as_mark(name)} or names
    return chosen


def _sidecar_events(opened: Opened, spec: IngestSpec, is_needed: bool) -> pd.DataFrame:
    """A BIDS table is read for its marks even when the events come from elsewhere."""
    file = opened.sidecar
    if file is None or not (is_needed or file.suffix == ".tsv"):
        return event_frame([])
    opened.files.append(file)
    try:
        if _is_table(file):
            return read_event_table(file, spec.event_column if is_needed else None, spec.encoding.get("bids"))
        return _read_mne_events(opened.recording, file, None)
    except EmptyTable:
        return event_frame([])
    except InputError as error:
        if is_needed:
            raise InputError(f"{error} Or say in `events` where else the events are.") from None
        note(f"Any bad spans in its events.tsv were not applied. {error}")
        return event_frame([])


def _given_events(raw: "mne.io.BaseRaw", given: Any, spec: IngestSpec) -> pd.DataFrame:
    if _is_table(given):
        return read_event_table(given, spec.event_column, spec.encoding.get("events"))
    if isinstance(given, np.ndarray):
        return from_codes(raw, given, spec.trigger_mask)
    if is_file(given):
        return _read_mne_events(raw, Path(given).expanduser(), spec.trigger_mask)
    if isinstance(given, str) and given in raw.ch_names:
        return triggers.trigger_events(raw, [given], spec.trigger_mask)
    choices = [_ANNOTATIONS, *(raw.ch_names[index] for index in mne.pick_types(raw.info, stim=True))]
    raise InputError(f"There is no file {given}. {unknown('source of events', given, choices)}")


def _is_table(given: Any) -> bool:
    """MNE's text files hold only numbers, and a table starts with its header."""
    if not is_file(given):
        return isinstance(given, pd.DataFrame)
    file = Path(given).expanduser()
    if file.suffix.lower() == ".txt":
        return not file.read_bytes().lstrip()[:1].isdigit()
    return file.suffix.lower() not in _MNE_EVENT_FILES


def _read_mne_events(raw: "mne.io.BaseRaw", file: Path, mask: int | None) -> pd.DataFrame:
    with reading(file):
        return from_codes(raw, mne.read_events(file), mask)


def _written_or_triggered(opened: Opened, channels: list[str], spec: IngestSpec) -> pd.DataFrame:
    with collecting([]):  # what is assumed is said once the source is known
        written = split_marks(opened.events, named_outright(spec.event_id), spec.bad_spans or (), False)[0]
    if spec.event_id:
        is_usable = bool(choose(written, spec.event_id)[1].any())
    else:
        is_usable = not all(map(may_be_mark, written[NAME].dropna().unique()))
    if not channels or (is_usable and spec.event_id):
        return opened.events
    triggered = triggers.trigger_events(opened.recording, channels, None)
    if not is_usable:
        if len(triggered) and len(written) and not spec.event_id:
            note(
                f"Its triggers gave the events, and not its {counted(len(written), 'annotation')}. "
                "To use those, give 'annotations' as `events`."
            )
        return triggered if len(triggered) else opened.events
    if len(triggered) > len(written):
        note(
            f"Its {counted(len(written), 'annotation')} gave the events, and not the {len(triggered):,} "
            f"triggers. To use those, give {channels[0]!r} as `events`."
        )
    return opened.events
