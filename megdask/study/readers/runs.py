"""Read a subject's runs, whatever their kind, and join them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.spec.ingest import IngestSpec
from megdask.study.epoched import Epoched, Numbering, from_array, from_epochs, from_xarray
from megdask.study.readers.naming import Run
from megdask.study.sensors import amended


def read_subject(runs: Sequence[Run], spec: IngestSpec) -> Epoched:
    parts = [_read_run(run, spec) for run in runs]
    tables = [part.trials for part in parts]
    for column, values in _run_columns(runs).items():
        tables = _with_column(tables, column, values)
    whole = replace(parts[0], trials=tables[0]) if len(parts) == 1 else _join(parts, tables)
    return replace(whole, sensors=amended(whole.sensors, spec.channel_types, spec.bads or ()))


def _read_run(run: Run, spec: IngestSpec) -> Epoched:
    given = run.recording
    if isinstance(given, np.ndarray):
        if spec.sfreq is None:
            raise InputError("An array needs its sampling rate. Give `sfreq`.")
        given = from_array(given, None, spec.sfreq, spec.tmin)
    elif spec.sfreq or spec.tmin:
        raise InputError(
            "`sfreq` and `tmin` describe bare arrays. For recordings use `resample` and `epoch`."
        )
    if isinstance(given, Epoched) or hasattr(given, "dims"):
        if spec.changes_signal or run.events is not None:
            raise InputError("Arrays are taken as they are. To process one, wrap it in `mne.EpochsArray`.")
        return given if isinstance(given, Epoched) else from_xarray(given)
    if not isinstance(given, Path) and not hasattr(given, "info"):
        raise InputError(
            f"Got a {type(given).__name__} as a recording. Give a path, Epochs, Raw or an array."
        )
    return _read_with_mne(given, run.events, spec)


def _read_with_mne(given: Any, events: Any, spec: IngestSpec) -> Epoched:
    import mne

    from megdask.study.readers import files, signal
    from megdask.study.readers.events import event_file_beside, find_events

    is_file = isinstance(given, Path)
    name = given if is_file else f"The {type(given).__name__} object"
    recording, paths, own_events = files.open_file(given, spec.variable) if is_file else (given, [], None)
    if events is None and is_file and isinstance(recording, mne.io.BaseRaw):
        events = event_file_beside(given) if own_events is None else own_events
    if isinstance(events, str | os.PathLike) and Path(events).is_file():
        paths.append(Path(events))
    try:
        with mne.use_log_level("error"):
            if isinstance(recording, mne.io.BaseRaw):
                epochs = signal.cut_epochs(recording, find_events(recording, events, spec.event_id), spec)
            elif isinstance(recording, mne.BaseEpochs) and events is None:
                epochs = signal.adjust_epochs(recording, spec)
            else:
                raise InputError("Give epochs without `events`, or a continuous recording.")
    except (ValueError, TypeError, KeyError, RuntimeError, OSError) as error:
        raise InputError(f"{name}: {error}") from error
    epoched = from_epochs(epochs)

    def read(trials: slice) -> np.ndarray:
        with files.reading(name):
            return epoched.read(trials)

    return replace(epoched, read=read, files=tuple(dict.fromkeys(path.absolute() for path in paths)))


def _run_columns(runs: Sequence[Run]) -> dict[str, list]:
    """`run` tells all of a subject's recordings apart: by their names' numbers if these do, else by order."""
    columns: dict[str, list] = {}
    for entity, column in {"ses": "session", "task": "task", "run": "run"}.items():
        values = [run.entities.get(entity) for run in runs]
        if all(values):
            columns[column] = values
    numbers = [int(value) for value in columns.pop("run", ()) if value.isdigit()]
    if len(set(numbers)) == len(runs):
        return columns | {"run": numbers}
    return columns | ({"run": list(range(1, len(runs) + 1))} if len(runs) > 1 else {})


def _with_column(tables: list[pd.DataFrame], column: str, values: list) -> list[pd.DataFrame]:
    """The recordings' own column stands, unless it would merge runs of different recordings."""
    if all(column in table for table in tables):
        own = [value for table in tables for value in table[column].unique()]
        if column != "run" or len(own) == len(set(own)):
            return tables
    renamed = (table.rename(columns={column: f"{column}_in_file"}) for table in tables)
    return [table.assign(**{column: value}) for table, value in zip(renamed, values, strict=True)]


def _join(parts: list[Epoched], tables: list[pd.DataFrame]) -> Epoched:
    first = parts[0]
    orders = [_channel_order(first, part, number) for number, part in enumerate(parts, 1)]
    starts = np.cumsum([0, *map(len, tables)])

    def read(trials: slice) -> np.ndarray:
        spans = np.clip(
            np.array([trials.start, trials.stop]) - starts[:-1, None], 0, np.diff(starts)[:, None]
        )
        pieces = zip(parts, orders, spans.tolist(), strict=True)
        return np.concatenate([part.read(slice(a, b))[:, order] for part, order, (a, b) in pieces if a < b])

    sensors = amended(first.sensors, {}, [name for part in parts for name in part.sensors.bads])
    files = tuple(file for part in parts for file in part.files)
    before = (
        _chained([part.numberings[1] for part in parts]),
        _chained([part.numberings[2] for part in parts]),
    )
    return Epoched(
        read, pd.concat(tables, ignore_index=True), sensors, first.times, first.sfreq, files, before
    )


def _chained(numberings: list[Numbering]) -> Numbering:
    offsets = np.cumsum([0, *(count for count, _ in numberings)])
    return int(offsets[-1]), np.concatenate([rows + offsets[i] for i, (_, rows) in enumerate(numberings)])


def _channel_order(first: Epoched, part: Epoched, number: int) -> np.ndarray:
    if len(part.times) != len(first.times) or not np.allclose(part.times, first.times, 0, 0.01 / first.sfreq):
        spans = (f"{p.times[0]:g} to {p.times[-1]:g} s at {p.sfreq:g} Hz" for p in (part, first))
        raise InputError(f"Run {number} has {', but run 1 '.join(spans)}. Set `epoch` and `resample`.")
    channels = [set(zip(p.sensors.names, p.sensors.types, strict=True)) for p in (first, part)]
    if differing := {name for name, _ in channels[0] ^ channels[1]}:
        raise InputError(
            f"Runs 1 and {number} differ in the channels {listing(sorted(differing))}. Give all runs the "
            "same channels and types, and mark the unusable ones as bad."
        )
    return pd.Index(part.sensors.names).get_indexer(first.sensors.names)
