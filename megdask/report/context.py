"""What a report takes from the study: where it is, what an analysis used, and when its words appear."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from megdask.design.matching import classes_of_labels
from megdask.design.selection import (
    Tables,
    column,
    first_repetitions,
    is_tagged,
    select_trials,
    stimulus_column,
    texts,
)
from megdask.errors import InputError
from megdask.features.across import shared_features
from megdask.features.spaces import select_features, usable_subjects
from megdask.report import PathLike
from megdask.spec.analysis import AnalysisSpec
from megdask.study.history import History
from megdask.study.store import Study, Subject, open_study


def find_study(store: Path, origins: Iterable[Mapping[str, Any]], given: PathLike | None) -> Study | None:
    """The given study, the recorded one, or one beside the store; only ever with the results' fingerprint."""
    origins = list(origins)
    fingerprints = {origin.get("study_fingerprint") for origin in origins}
    if given is not None:
        study = open_study(given)
        if origins and study.fingerprint not in fingerprints:
            raise InputError(f"These results were not made from {study.path} as it is now. Give their study.")
        return study
    recorded = [store / origin["study"] for origin in origins if "study" in origin]
    for path in dict.fromkeys([*recorded, *sorted(store.parent.glob("*.zarr"))]):
        with suppress(InputError, OSError):
            if (study := open_study(path)).fingerprint in fingerprints:
                return study
    return None


class Used(NamedTuple):
    """For each subject of an analysis: its chosen trials, its channels of each type, its sampling rate."""

    trials: list[int]
    channels: pd.DataFrame
    sfreqs: list[float]
    histories: list[History]


def used_data(study: Study, spec: AnalysisSpec) -> Used | None:
    """None if the study no longer has the sources that were analysed."""
    try:
        tables, subjects = _training_trials(study, spec)
        _, spaces = (
            shared_features(spec, subjects, []) if _is_across(spec) else select_features(spec, subjects)
        )
    except InputError:
        return None
    types = [
        subject.channels["type"].iloc[spaces[subject.name].channels].value_counts() for subject in subjects
    ]
    channels = pd.DataFrame(types).fillna(0).astype(int)
    return Used(
        [len(table) for table in tables.values()],
        channels,
        [subject.sfreq for subject in subjects],
        [subject.history for subject in subjects],
    )


def _is_across(spec: AnalysisSpec) -> bool:
    return getattr(spec, "subjects", None) == "across"


def _training_trials(study: Study, spec: AnalysisSpec) -> tuple[Tables, list[Subject]]:
    """With all subjects who are read. Unless models go across subjects, each needs trials on both sides."""
    train = _chosen_trials(study, spec)
    test = _chosen_trials(study, test_side) if (test_side := getattr(spec, "test_side", None)) else train
    names = {**train, **test} if _is_across(spec) else [name for name in train if name in test]
    return {name: train[name] for name in names if name in train}, [study.subjects[name] for name in names]


def _chosen_trials(study: Study, spec: AnalysisSpec) -> Tables:
    stimulus = stimulus_column(spec, study)
    required = stimulus if spec.kind == "rsa" else _target_column(spec) or getattr(spec, "pairs", None)
    tables = select_trials(usable_subjects(spec, study), spec.where, filter(None, [required]))
    if not getattr(spec, "state_columns", None):
        tables = first_repetitions(tables, stimulus, spec.repetitions)
    if required and (classes := getattr(spec, "classes", None)):
        labels = {name: texts(table, required) for name, table in tables.items()}
        present = list(set(np.concatenate(list(labels.values()))))
        chosen = list(classes_of_labels(classes, present, is_tagged(tables, required)))
        tables = {name: table[np.isin(labels[name], chosen)] for name, table in tables.items()}
    return {name: table for name, table in tables.items() if len(table)}


def _target_column(spec: AnalysisSpec) -> str | None:
    """A vector is no column, and leaves no trial out."""
    return target if isinstance(target := getattr(spec, "target", None), str) else None


def word_onsets(study: Study, spec: AnalysisSpec) -> dict[str, float]:
    """The columns named `..._onset` that give one time, after `align`, for all of an analysis's trials."""
    if getattr(spec, "words", None) or getattr(spec, "test", None):
        return {}
    tables = select_trials(study.subjects.values(), spec.where, filter(None, [_target_column(spec)]))
    onsets, align = pd.concat(tables.values()).filter(regex="_onset$").select_dtypes("number"), None
    if spec.align:
        zeros = pd.concat([column(table, spec.align) for table in tables.values()])
        onsets, align = onsets.sub(pd.to_numeric(zeros, errors="coerce").to_numpy(), axis=0), zeros.name
    found: dict[float, str] = {}
    for name, times in onsets.round(6).items():
        if times.nunique(dropna=False) == 1 and times.notna().all() and name != align:
            found.setdefault(times.iloc[0], str(name).removesuffix("_onset"))
    return {name: time for time, name in found.items()}
