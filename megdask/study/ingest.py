"""Make a study from recordings and tables."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from megdask.errors import InputError, listing
from megdask.spec.ingest import IngestSpec
from megdask.study.epoched import Epoched
from megdask.study.joins import Tables
from megdask.study.readers.naming import Run, gather
from megdask.study.readers.runs import read_subject
from megdask.study.sensors import check_types
from megdask.study.store import Study, open_study
from megdask.study.tables import Table, find_column
from megdask.study.writer import existing_study, write_study


def ingest(
    recordings: Any,
    path: str | os.PathLike[str],
    stimulus: str | None = None,
    stimuli: Table | None = None,
    *,
    trials: Table | Mapping[str, Table] | None = None,
    events: Any = None,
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
    events : optional
        For continuous recordings: "annotations", a trigger channel's name, or for each recording an MNE
        array or file of events or a table with `onset` and `condition`.
    append : bool, default False
        Add the subjects to the study at `path`.
    overwrite : bool, default False
        Replace the study at `path`, or with `append` its subjects of the same names.
    on_subject : callable, optional
        Called with each subject's name before it is read.
    **options
        `epoch`, `event_id`, `filter`, `baseline`, `reject`, `resample`, `channel_types`, `bads`, `entities`,
        `variable`, `sfreq` and `tmin`; see the manual's page on data.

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
    subjects = gather(recordings, events, spec.entities)
    destination = partial(_destination, Path(path), list(subjects), append, overwrite)
    onto = destination()
    if onto and stimulus and not find_column([onto.stimulus or ""], stimulus):
        raise InputError(f"The study's stimulus column is {onto.stimulus!r}, not {stimulus!r}. Leave it out.")
    stimulus = onto.stimulus if onto else stimulus
    tables = Tables(stimulus, stimuli, trials, list(subjects))
    _check_files(subjects, Path(path))
    return write_study(Path(path), _read_all(subjects, spec, tables, on_subject), destination, stimulus)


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
            from megdask.study.readers.files import check_file

            check_file(path)
            if path.resolve().is_relative_to(study.expanduser().resolve()):
                raise InputError(f"{path} lies in the study that would be replaced. Move it out.")


def _read_all(
    subjects: Mapping[str, list[Run]],
    spec: IngestSpec,
    tables: Tables,
    on_subject: Callable[[str], None] | None,
) -> Iterator[tuple[str, Epoched]]:
    unseen = set(spec.event_id or ())
    for name, runs in subjects.items():
        if on_subject:
            on_subject(name)
        try:
            epoched = read_subject(runs, spec)
            for column in {"condition", "event"} & set(epoched.trials):
                unseen -= set(epoched.trials[column].astype(str))
            epoched = tables.joined(name, epoched)
        except InputError as error:
            raise InputError(f"Subject {name!r}: {error}") from error.__cause__
        yield name, epoched
        del epoched
    if unseen:
        raise InputError(f"No subject has a trial of {listing(sorted(unseen))}. Check `event_id`.")
