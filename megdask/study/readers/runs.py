"""Read a subject's runs, whatever their kind, and join them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.spec.ingest import IngestSpec
from megdask.study.epoched import UNLISTED, Epoched, Numbering, from_array, from_xarray
from megdask.study.history import NOT_CHOSEN, STORED, History, describe_losses
from megdask.study.readers.naming import Run
from megdask.study.sensors import amended, compensation_grade
from megdask.study.tables import read_table


def read_subject(runs: Sequence[Run], spec: IngestSpec) -> Epoched:
    parts = _read_runs(runs, spec)
    tables = [part.trials for part in parts]
    for column, values in _run_columns(runs).items():
        tables = _with_column(tables, column, values)
    for column in runs[0].columns:
        tables = _overriding(tables, column, _given_values(runs, column))
    whole = _join([replace(part, trials=table) for part, table in zip(parts, tables, strict=True)])
    return replace(whole, sensors=amended(whole.sensors, spec.channel_types, spec.bads or ()))


def _read_runs(runs: Sequence[Run], spec: IngestSpec) -> list[Epoched]:
    is_array = [
        isinstance(run.recording, np.ndarray | Epoched) or hasattr(run.recording, "dims") for run in runs
    ]
    if (spec.sfreq or spec.tmin) and not all(isinstance(run.recording, np.ndarray) for run in runs):
        raise InputError(
            "`sfreq` and `tmin` describe bare arrays. For recordings use `resample` and `epoch`."
        )
    if all(is_array):
        return [_read_array(run, spec) for run in runs]
    from megdask.study.readers.recorded import read_runs  # it imports MNE, which arrays do without

    recorded = iter(read_runs([run for run, array in zip(runs, is_array, strict=True) if not array], spec))
    return [
        _read_array(run, spec) if array else next(recorded) for run, array in zip(runs, is_array, strict=True)
    ]


def _read_array(run: Run, spec: IngestSpec) -> Epoched:
    given = run.recording
    if spec.changes_signal or spec.event_id or run.events is not None:
        raise InputError("Arrays are taken as they are. To process one, wrap it in `mne.EpochsArray`.")
    if isinstance(given, np.ndarray):
        if spec.sfreq is None:
            raise InputError("An array needs its sampling rate. Give `sfreq`.")
        return from_array(given, None, spec.sfreq, spec.tmin)
    return given if isinstance(given, Epoched) else from_xarray(given)


def _run_columns(runs: Sequence[Run]) -> dict[str, list]:
    """`run` tells all of a subject's recordings apart: by their names' numbers if these do, else by order."""
    columns: dict[str, list] = {}
    for entity, column in {"ses": "session", "task": "task", "run": "run"}.items():
        values = [run.entities.get(entity) for run in runs]
        if all(values):
            columns[column] = values
    numbers = [int(value) for value in columns.pop("run", ()) if value.isdigit()]
    if len(set(numbers)) == len(runs):
        columns["run"] = numbers
    elif len(runs) > 1:
        columns["run"] = list(range(1, len(runs) + 1))
    return {column: values for column, values in columns.items() if column not in runs[0].columns}


def _given_values(runs: Sequence[Run], column: str) -> list:
    values = [run.columns[column] for run in runs]
    if any(map(pd.api.types.is_list_like, values)):
        raise InputError(
            f"The column {column!r} takes one value per recording. For one per trial, give `trials`."
        )
    return read_table(pd.DataFrame({column: values}, dtype=object))[column].tolist()


def _with_column(tables: list[pd.DataFrame], column: str, values: list) -> list[pd.DataFrame]:
    """The recordings' own column stands, unless it would merge runs of different recordings."""
    if all(column in table for table in tables):
        in_files = [value for table in tables for value in table[column].unique()]
        if column != "run" or len(in_files) == len(set(in_files)):
            return tables
    return _overriding(tables, column, values)


def _overriding(tables: list[pd.DataFrame], column: str, values: list) -> list[pd.DataFrame]:
    renamed = (table.rename(columns={column: f"{column}_in_file"}) for table in tables)
    return [table.assign(**{column: value}) for table, value in zip(renamed, values, strict=True)]


def _join(runs: list[Epoched]) -> Epoched:
    history = History.of_runs([run.history for run in runs])
    numbered = {number: run for number, run in enumerate(runs, 1) if len(run.trials)}
    if not numbered and history.events:
        raise _no_trials(history)
    if len(runs) == 1 or not numbered:
        return runs[0]
    parts = list(numbered.values())
    first = parts[0]
    orders = [_channel_order(first, part, min(numbered), number) for number, part in numbered.items()]
    starts = np.cumsum([0, *(len(part.trials) for part in parts)])

    def read(trials: slice) -> np.ndarray:
        wanted = np.array([trials.start, trials.stop])
        spans = np.clip(wanted - starts[:-1, None], 0, np.diff(starts)[:, None])
        pieces = zip(parts, orders, spans.tolist(), strict=True)
        return np.concatenate([part.read(slice(a, b))[:, order] for part, order, (a, b) in pieces if a < b])

    return replace(
        first,
        read=read,
        trials=pd.concat([part.trials for part in parts], ignore_index=True),
        sensors=amended(first.sensors, {}, [name for part in parts for name in part.sensors.bads]),
        files=tuple(dict.fromkeys(file for run in runs for file in run.files)),
        before_drops=tuple(map(_chained, zip(*(run.numberings[1:] for run in runs), strict=True))),
        history=history,
    )


def _no_trials(history: History) -> InputError:
    if history.events.keys() <= {NOT_CHOSEN, STORED}:
        found = listing(sorted(filter(None, history.events.get(NOT_CHOSEN, ()))))
        return InputError(f"It has no events to use (found: {found}). Check `events` and `event_id`.")
    assumed = [note for note in history.notes if not note.startswith("MNE:")]
    advice = " ".join(["Check `event_id`, `epoch` and `reject`.", *assumed])
    return InputError(f"No trial is left ({describe_losses(history.events)}). {advice}")


def _chained(numberings: Sequence[Numbering]) -> Numbering:
    offsets = np.cumsum([0, *(count for count, _ in numberings)])
    moved = [np.where(rows == UNLISTED, rows, rows + offsets[i]) for i, (_, rows) in enumerate(numberings)]
    return int(offsets[-1]), np.concatenate(moved)


def _channel_order(first: Epoched, part: Epoched, first_number: int, number: int) -> np.ndarray:
    if len(part.times) != len(first.times) or not np.allclose(part.times, first.times, 0, 0.01 / first.sfreq):
        this, that = (f"{p.times[0]:g} to {p.times[-1]:g} s at {p.sfreq:g} Hz" for p in (part, first))
        raise InputError(
            f"Run {number} has {this}, but run {first_number} {that}. Set `epoch` and `resample`."
        )
    both = f"Runs {first_number} and {number}"
    channels = [set(zip(p.sensors.names, p.sensors.types, strict=True)) for p in (first, part)]
    if differing := {name for name, _ in channels[0] ^ channels[1]}:
        raise InputError(
            f"{both} differ in the channels {listing(sorted(differing))}. Give all runs the same channels "
            "and types, and mark the unusable ones as bad."
        )
    if len(set(grades := [compensation_grade(p.sensors) for p in (first, part)])) > 1:
        raise InputError(
            f"{both} have the CTF compensation grades {grades[0]} and {grades[1]}, so their fields differ. "
            "Give them one grade with MNE's `apply_gradient_compensation`."
        )
    return pd.Index(part.sensors.names).get_indexer(first.sensors.names)
