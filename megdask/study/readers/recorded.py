"""From a subject's opened runs to their trials: channels first, then events, then the samples."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, unknown
from megdask.spec.ingest import IngestSpec
from megdask.study import history
from megdask.study.epoched import UNLISTED, Epoched, Numbering
from megdask.study.readers import channels
from megdask.study.readers.conditions import trial_table
from megdask.study.readers.continuous import cut_trials
from megdask.study.readers.epochs import adjust_epochs
from megdask.study.readers.events import NAME
from megdask.study.readers.files import open_recording
from megdask.study.readers.finding import find_events, is_file
from megdask.study.readers.naming import Run
from megdask.study.readers.notes import collecting, reading
from megdask.study.readers.opened import Opened
from megdask.study.readers.signal import Trials, steps_applied
from megdask.study.sensors import from_info


class _Channels(NamedTuple):
    """What holds for all of a subject's runs."""

    stated: dict[str, str]
    inferred: dict[str, str]
    bads: list[str]


def read_runs(runs: Sequence[Run], spec: IngestSpec) -> list[Epoched]:
    """Files and MNE's objects. A run from which no trial is left still brings its counts."""
    opened = [open_recording(run.recording, run.name, spec) for run in runs]
    settled = _settle_channels(runs, opened, spec)
    return [_read_run(run, one, settled, spec) for run, one in zip(runs, opened, strict=True)]


def _settle_channels(runs: Sequence[Run], opened: list[Opened], spec: IngestSpec) -> _Channels:
    names = opened[0].recording.ch_names
    for name in (*spec.channel_types, *(spec.bads or ())):
        if name not in names:
            raise unknown("channel", name, names)
    sources = [run.events for run in runs if isinstance(run.events, str) and run.events in names]
    stated = spec.channel_types | dict.fromkeys(set(sources) - set(spec.channel_types), "stim")
    # Without such steps or a projector, triggers are spotted in the pass that writes the samples.
    needs_types = bool(spec.filter or spec.reference or spec.reject or spec.resample)
    inferred: dict[str, str] = {}
    for run, one in zip(runs, opened, strict=True):
        by_shape = needs_types or bool(one.recording.info["projs"])
        with reading(run.name):
            inferred |= channels.true_types(one.recording, stated, by_shape)
    bads = [name for one in opened for name in one.recording.info["bads"]]
    return _Channels(stated, inferred, [*bads, *(spec.bads or ())])


def _read_run(run: Run, opened: Opened, settled: _Channels, spec: IngestSpec) -> Epoched:
    as_opened = opened.recording.info.copy()
    try:
        with collecting(opened.notes):
            trials = _trials(opened, run.events, settled, spec)
    except (ValueError, TypeError, KeyError, RuntimeError, OSError) as error:
        raise InputError(f"{run.name}: {error}") from error
    was_projected = opened.awaits_projection or isinstance(opened.recording, mne.io.BaseRaw)
    applied = [projector for projector in as_opened["projs"] if was_projected and not projector["active"]]
    steps = steps_applied(applied, channels.wrongly_averaged(as_opened, opened.recording.info), spec)
    run_history = history.History(steps, _counts(trials, opened), list(dict.fromkeys(opened.notes)))
    epoched = _as_epoched(trials, opened, run, spec)
    sensors = epoched.sensors._replace(stated=set(settled.stated), retyped=list(settled.inferred))
    return replace(epoched, sensors=sensors, history=run_history)


def _trials(opened: Opened, source: Any, settled: _Channels, spec: IngestSpec) -> Trials:
    recording, types = opened.recording, settled.inferred | settled.stated
    if isinstance(recording, mne.io.BaseRaw):
        triggers = [name for name in recording.ch_names if types.get(name) == "stim"]
        events, marks = find_events(opened, source, triggers, spec)  # while the types are the file's
        channels.amend(recording, types, settled.bads)
        return cut_trials(recording, events, marks, spec)
    if source is not None:
        raise InputError("It holds epochs. Give them without `events`.")
    as_opened = recording.info.copy()
    channels.amend(recording, types, settled.bads)
    return adjust_epochs(opened, channels.wrongly_averaged(as_opened, recording.info), spec)


def _as_epoched(trials: Trials, opened: Opened, run: Run, spec: IngestSpec) -> Epoched:
    stored = (trials.fates == history.STORED).to_numpy()
    places, epochs = np.flatnonzero(stored[trials.rows]), trials.epochs

    def read(rows: slice) -> np.ndarray:
        assert epochs is not None
        with reading(run.name):
            return epochs.get_data(item=rows if len(places) == len(epochs) else places[rows], copy=False)

    source = opened.recording if epochs is None else epochs
    files = [*opened.files, *([Path(os.fspath(run.events)).expanduser()] if is_file(run.events) else [])]
    return Epoched(
        read,
        trial_table(trials.events[stored], trials.conditions[stored], spec.event_id),
        from_info(source.info),
        np.empty(0) if epochs is None else epochs.times,
        float(source.info["sfreq"]),
        tuple(dict.fromkeys(file.absolute() for file in files)),
        _numberings(trials, opened),
    )


def _earlier_fates(opened: Opened) -> pd.Series:
    """For each event that MNE's epochs were made from: stored if they hold it, else why not."""

    def fate(reasons: tuple[str, ...]) -> str:
        if not reasons:
            return history.STORED
        return history.NOT_CHOSEN if reasons == ("IGNORED",) else history.EARLIER

    return pd.Series(map(fate, opened.recording.drop_log), dtype=object)


def _numberings(trials: Trials, opened: Opened) -> tuple[Numbering, ...]:
    """The stored trials' rows in each list of `Epoched.before_drops`."""
    is_single = (trials.fates != history.DUPLICATE).to_numpy()
    fates = trials.fates.to_numpy()[is_single]
    is_stored, is_chosen = fates == history.STORED, fates != history.NOT_CHOSEN
    every = np.ones(len(fates), bool)
    if isinstance(opened.recording, mne.io.BaseRaw):
        is_named = trials.events[NAME].notna().to_numpy()[is_single]
        named = [is_stored & is_named, is_chosen & is_named, is_named]
        return tuple(
            _among(listed, np.flatnonzero(is_stored)) for listed in (is_chosen, every, every, *named)
        )
    selection = opened.recording.selection
    earlier = _earlier_fates(opened).to_numpy(copy=True)
    earlier[selection] = fates
    chosen = _among(earlier != history.NOT_CHOSEN, selection[is_stored])
    everything = len(earlier), selection[is_stored]
    stored, given = (_among(listed, np.flatnonzero(is_stored)) for listed in (is_stored, every))
    return chosen, everything, given, stored, chosen, everything


def _among(is_listed: np.ndarray, events: np.ndarray) -> Numbering:
    rows = np.where(is_listed, np.cumsum(is_listed) - 1, UNLISTED)
    return int(is_listed.sum()), rows[events]


def _counts(trials: Trials, opened: Opened) -> history.Counts:
    """The conditions of events that MNE left out are not known."""
    is_epoched = isinstance(opened.recording, mne.BaseEpochs)
    earlier = int((_earlier_fates(opened) == history.EARLIER).sum()) if is_epoched else 0
    earlier -= sum(sum(counts.values()) for counts in opened.dropped.values())
    unnamed = {history.EARLIER: earlier, history.OUTSIDE: opened.omitted}
    left_out = {fate: {"": count} for fate, count in unnamed.items() if count}
    return history.added([history.count_events(trials.conditions, trials.fates), opened.dropped, left_out])
