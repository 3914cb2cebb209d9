"""Make a study from recordings and tables."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from megdask.errors import InputError, listing
from megdask.spec.ingest import IngestSpec
from megdask.study.additions import Additions
from megdask.study.epoched import UNLISTED, Epoched
from megdask.study.history import NOT_CHOSEN, STORED, Counts, added, describe_losses
from megdask.study.names import find_column
from megdask.study.participants import Participant, find_subject, read_participants
from megdask.study.readers.naming import Run, gather
from megdask.study.readers.runs import read_subject
from megdask.study.sensors import check_types
from megdask.study.store import Study, open_study
from megdask.study.tables import Table
from megdask.study.telling import tell_losses, tell_notes
from megdask.study.writer import existing_study, write_study


def ingest(
    recordings: Any,
    path: str | os.PathLike[str],
    stimulus: str | None = None,
    stimuli: Table | None = None,
    *,
    trials: Table | Mapping[str, Table] | None = None,
    participants: Table | None = None,
    columns: Mapping[str, Any] | None = None,
    events: Any = None,
    montage: Any = None,
    append: bool = False,
    overwrite: bool = False,
    on_subject: Callable[[str], None] | None = None,
    **options: Any,
) -> Study:
    """Store recordings as a study, one subject at a time. A failure leaves `path` as it was.

    Parameters
    ----------
    recordings : recording, list, or dict
        A recording is a file, a BIDS folder, `mne.Epochs`, `mne.io.Raw`, an xarray object, a (trial,
        channel, time) array or the result of `from_array`. A dict gives each subject's recording or list of
        runs; otherwise subjects are named after the files.
    path : path
        The zarr store to make.
    stimulus : str, optional
        The column that says which trials repeat a stimulus; by default `stimulus`, if there is one.
    stimuli : DataFrame or path, optional
        One row per stimulus, joined on that column.
    trials : DataFrame, path, or dict of them by subject, optional
        One row per trial, with or without the dropped ones. One table for all needs a `subject` column.
    participants : DataFrame or path, optional
        One row per subject, named in `participant_id` or `subject`; by default a BIDS folder's.
    columns : dict, optional
        `{column: value}` for all trials of a recording: one value, a list with one for each recording, or a
        dict by subject.
    events : optional
        For continuous recordings: "annotations", a trigger channel's name, or for each recording an MNE
        array or file of events, or a table with `onset`.
    montage : str, path or mne.channels.DigMontage, optional
        The electrodes' positions, such as "standard_1020".
    append : bool, default False
        Add the subjects to the study at `path`.
    overwrite : bool, default False
        Replace the study at `path`, or with `append` its subjects of the same names.
    on_subject : callable, optional
        Called with each subject's name before it is read.
    **options
        `epoch`, `event_id`, `event_column`, `trigger_mask`, `bad_spans`, `filter`, `baseline`, `reference`,
        `reject`, `resample`, `channel_types`, `bads`, `entities`, `variable`, `units`, `encoding`,
        `trial_rows`, `sfreq` and `tmin`; see the manual's page on data.

    Returns
    -------
    Study
        Its `event_counts` say how many events were stored, and why the others were not.

    Examples
    --------
    >>> import mne, numpy as np, pandas as pd, megdask as md
    >>> data = np.random.default_rng(0).normal(size=(8, 2, 10))
    >>> words = pd.DataFrame({"word": ["dog", "door"] * 4})
    >>> epochs = mne.EpochsArray(data, mne.create_info(2, 100, "eeg"), metadata=words, verbose=False)
    >>> stimuli = pd.DataFrame({"word": ["dog", "door"], "animate": [True, False]})
    >>> study = md.ingest({"01": epochs}, "words.zarr", stimulus="word", stimuli=stimuli)
    >>> list(study.subjects["01"].trials.columns)
    ['word', 'condition', 'animate']
    """
    spec = IngestSpec.parse(options)
    check_types(spec.channel_types.values())
    subjects = gather(recordings, events, _by_column(columns), spec.entities)
    destination = partial(_destination, Path(path), list(subjects), append, overwrite)
    onto = destination()
    if onto and stimulus and not find_column([onto.stimulus or ""], stimulus):
        raise InputError(f"The study's stimulus column is {onto.stimulus!r}, not {stimulus!r}. Leave it out.")
    stimulus = onto.stimulus if onto else stimulus
    additions = Additions(list(subjects), spec, stimulus, stimuli, trials, participants, montage)
    _check_files(subjects, Path(path))
    notes = {} if participants is not None else _find_participants(subjects, additions)
    study = write_study(
        Path(path), _read_all(subjects, spec, additions, notes, on_subject), destination, stimulus
    )
    ingested = [study.subjects[name] for name in subjects]
    tell_losses(ingested)
    tell_notes(ingested)
    return study


def _by_column(columns: Any) -> dict[str, Any]:
    if not isinstance(columns, Mapping | None):
        raise InputError(
            f"columns: got {columns!r:.80}. Give names with values, as in {{'task': 'imagery'}}."
        )
    return {str(name): _plain(values) for name, values in (columns or {}).items()}


def _plain(values: Any) -> Any:
    """An array or a Series of values is a list."""
    if isinstance(values, Mapping):
        return {subject: _plain(each) for subject, each in values.items()}
    return list(values) if is_list_like(values) else values


def _destination(path: Path, names: list[str], append: bool, overwrite: bool) -> Study | None:
    """The study to add to, if any."""
    exists = existing_study(path) is not None
    if exists and not append and not overwrite:
        raise InputError(
            f"{path} is already a study. Add subjects to it with `append` (--append), or replace it with "
            "`overwrite` (--overwrite)."
        )
    if not exists or not append:
        return None
    study = open_study(path)
    if study.simulation:
        raise InputError(f"{path} is simulated, and recordings are never added to it. Choose another place.")
    if not overwrite and (taken := [name for name in names if name in study.subjects]):
        raise InputError(
            f"{path} already has subject {listing(taken)}. Choose other names, or replace them with "
            "`overwrite` (--overwrite) as well."
        )
    return study


def _check_files(subjects: Mapping[str, list[Run]], study: Path) -> None:
    """What can be refused at once, before the first subject is read."""
    for path in (run.recording for runs in subjects.values() for run in runs):
        if isinstance(path, Path):
            from megdask.study.readers.checks import check_file

            check_file(path)
            if path.resolve().is_relative_to(study.expanduser().resolve()):
                raise InputError(f"{path} lies in the study that would be replaced. Move it out.")


def _find_participants(subjects: Mapping[str, list[Run]], additions: Additions) -> dict[str, str]:
    """Add the rows of BIDS's table, and say for which subjects that failed. Nobody asked for them."""
    notes, read = {}, cache(read_participants)
    for name, (run, *_) in subjects.items():
        file = run.participants_file
        if file is None:
            continue
        try:
            rows = read(file)
        except InputError as error:
            notes[name] = f"The participants' table was not used. {error}"
            continue
        if found := find_subject(f"sub-{run.entities['sub']}", rows):
            additions.participants[name] = Participant(found, rows[found], file)
        else:
            notes[name] = f"{file} has no row for it."
    return notes


def _read_all(
    subjects: Mapping[str, list[Run]],
    spec: IngestSpec,
    additions: Additions,
    notes: Mapping[str, str],
    on_subject: Callable[[str], None] | None,
) -> Iterator[tuple[str, Epoched]]:
    counts: Counts = {}
    for name, runs in subjects.items():
        if on_subject:
            on_subject(name)
        try:
            epoched = additions.added_to(name, read_subject(runs, spec))
        except InputError as error:
            raise InputError(f"Subject {name!r}: {error}") from error.__cause__
        counts = added([counts, epoched.history.events])
        all_notes = [*epoched.history.notes, *filter(None, [notes.get(name)])]
        yield name, replace(epoched, history=replace(epoched.history, notes=all_notes, kept=_kept(epoched)))
        del epoched
    _check_all_stored(list(spec.event_id or ()), counts)


def _check_all_stored(conditions: list[str], counts: Counts) -> None:
    lacking = sorted(set(conditions).difference(counts.get(STORED, {})))
    if not lacking:
        return
    lost = {fate: {name: counts[fate][name] for name in counts[fate].keys() & lacking} for fate in counts}
    losses = describe_losses({fate: lost[fate] for fate in lost if lost[fate] and fate != NOT_CHOSEN})
    if losses:
        raise InputError(
            f"No subject has a trial of {listing(lacking)} left ({losses}). "
            "Check `event_id`, `epoch` and `reject`."
        )
    others = listing(sorted(filter(None, counts.get(NOT_CHOSEN, ())))) or "none"
    raise InputError(
        f"No subject has a trial of {listing(lacking)} (other events: {others}). Check `event_id`."
    )


def _kept(epoched: Epoched) -> list[str]:
    """What `update` needs to line up a table that still lists dropped trials. Reordered epochs have none."""
    masks = []
    for count, rows in epoched.before_drops:
        if count > len(rows) and (np.diff(rows, prepend=UNLISTED) > 0).all():
            masks.append("".join(np.where(np.isin(np.arange(count), rows), "1", "0")))
    return list(dict.fromkeys(masks))
