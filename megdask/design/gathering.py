"""From a study's tables to an analysis's segments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from megdask.design.codes import sorted_names
from megdask.design.matching import classes_of_labels
from megdask.design.options import Options, Target
from megdask.design.segments import Names, Segments
from megdask.design.selection import (
    Tables,
    column,
    first_repetitions,
    is_tagged,
    numbers,
    select_trials,
    stimulus_column,
    texts,
)
from megdask.errors import InputError, listing
from megdask.features.spaces import usable_subjects
from megdask.features.windows import Windows, place_windows
from megdask.spec.design import CrossValidatedSpec, Word
from megdask.study.audit.design import target_findings
from megdask.study.names import find_column
from megdask.study.store import Study

MOST_CLASSES = 10_000
_PROFILE_COLUMNS = 64  # of each set of predictors: enough to tell whether it follows the order of the trials


@dataclass(frozen=True)
class Side:
    """The windows of the training side or of the test side."""

    times: np.ndarray
    windows: dict[str, Windows]


@dataclass(frozen=True)
class _Chosen:
    """One subject's segments on one side: their rows of the trial table, and their labels as written."""

    trials: pd.DataFrame
    labels: np.ndarray
    words: np.ndarray
    onsets: np.ndarray | None

    def take(self, rows: np.ndarray) -> "_Chosen":
        onsets = None if self.onsets is None else self.onsets[rows]
        return _Chosen(self.trials.iloc[rows], self.labels[rows], self.words[rows], onsets)


def gather(options: Options, study: Study, notes: list[str]) -> tuple[Segments, list[Side]]:
    """The segments, and each side's windows."""
    chosen = [_choose(spec, target, study, notes) for spec, target in options.sides]
    if options.subjects != "across":
        subjects = [name for name in chosen[0] if name in chosen[-1]]
        if not subjects:
            raise InputError(
                "No subject has trials on both sides. Change 'where' or 'test.where', or set 'subjects: "
                "across' to test on other subjects."
            )
        chosen = [{name: side[name] for name in subjects} for side in chosen]
    absent = [name for name in study.subjects if name not in chosen[0] and name not in chosen[-1]]
    if absent and "subject" not in options.spec.where:
        notes.append(f"Subjects without the chosen trials or sources are left out: {listing(absent)}.")
    sides = [_side(spec, side, study) for (spec, _), side in zip(options.sides, chosen, strict=True)]
    return _segments(options, chosen, sides, stimulus_column(options.spec, study)), sides


def _side(spec: CrossValidatedSpec, chosen: dict[str, _Chosen], study: Study) -> Side:
    tables = {name: part.trials for name, part in chosen.items()}
    onsets = {name: part.onsets for name, part in chosen.items()}
    return Side(*place_windows(study, tables, onsets, spec.times, spec.window))


def _choose(spec: CrossValidatedSpec, target: Target, study: Study, notes: list[str]) -> dict[str, _Chosen]:
    required = [name for name in (target.column, *target.required) if name]
    tables = select_trials(usable_subjects(spec, study), spec.where, required, notes)
    notes += target_findings(
        study, tables, find_column(next(iter(tables.values())), target.column or "") or ""
    )
    tables = first_repetitions(tables, stimulus_column(spec, study), spec.repetitions)
    read = _words if target.words else _whole_trials
    chosen = {name: read(table, spec, target) for name, table in tables.items()}
    return _of_classes(chosen, target, tables) if target.classes else chosen


def _labels(table: pd.DataFrame, name: str | None, target: Target) -> np.ndarray:
    if name is None:
        return np.zeros(len(table))
    return numbers(table, name) if target.numeric else texts(table, name)


def _whole_trials(table: pd.DataFrame, spec: CrossValidatedSpec, target: Target) -> _Chosen:
    onsets = numbers(table, spec.align) if spec.align else None
    return _Chosen(table, _labels(table, target.column, target), np.zeros(len(table), int), onsets)


def _words(table: pd.DataFrame, _: CrossValidatedSpec, target: Target) -> _Chosen:
    words = target.words or ()
    having = [table[column(table, word.label).notna()] for word in words]
    parts = [(trials, word) for trials, word in zip(having, words, strict=True) if len(trials)]
    if not parts:
        raise InputError(
            f"Subject {table['subject'].iloc[0]!r} has no label for any of the 'words'. Fill the columns."
        )
    chosen = _Chosen(
        pd.concat([trials for trials, _ in parts]),
        np.concatenate([_labels(trials, word.label, target) for trials, word in parts]),
        np.repeat(np.arange(len(words)), [len(trials) for trials in having]),
        np.concatenate([_onsets(trials, word) for trials, word in parts]),
    )
    return chosen.take(np.lexsort((chosen.words, chosen.trials.index)))


def _onsets(table: pd.DataFrame, word: Word) -> np.ndarray:
    seconds = pd.to_numeric(word.onset, errors="coerce")
    is_column = word.onset in table or not np.isfinite(seconds)
    return numbers(table, word.onset) if is_column else np.full(len(table), float(seconds))


def _of_classes(chosen: dict[str, _Chosen], target: Target, tables: Tables) -> dict[str, _Chosen]:
    present = list({label for part in chosen.values() for label in part.labels})
    tagged = target.column is not None and is_tagged(tables, target.column)
    class_of = classes_of_labels(target.classes or (), present, tagged)
    kept = {}
    for name, part in chosen.items():
        labels = pd.Series(part.labels).map(class_of)
        if labels.notna().any():
            relabelled = _Chosen(part.trials, labels.to_numpy(object), part.words, part.onsets)
            kept[name] = relabelled.take(np.flatnonzero(labels.notna()))
    return kept


def _segments(
    options: Options, chosen: list[dict[str, _Chosen]], sides: list[Side], stimulus: str | None
) -> Segments:
    spec, target = options.spec, options.target
    parts = [part for side in chosen for part in side.values()]
    lengths = [len(part.labels) for part in parts]

    def read(name: str | None) -> np.ndarray:
        return (
            np.concatenate([texts(part.trials, name) for part in parts]) if name else np.zeros(sum(lengths))
        )

    side = np.repeat([number for number, side in enumerate(chosen) for _ in side], lengths)
    trial = np.concatenate([part.trials.index for part in parts])
    participants = np.array([name for side in chosen for name in side], object)
    subject, subjects = pd.factorize(participants.repeat(lengths), sort=True)
    stimulus_numbers, stimuli = pd.factorize(read(stimulus), sort=True) if stimulus else (trial, None)
    fold_value, fold_values = pd.factorize(read(spec.cv.column), sort=True)
    label, profiles = np.concatenate([part.labels for part in parts]), None
    classes = _classes(label, side, target) if target.has_classes else []
    if classes:
        label = pd.Index(classes).get_indexer(label)
    table = pd.concat([part.trials for part in parts]) if target.vectors or options.strata else None
    if target.vectors:
        sets, label = target.vectors(table)
        profiles = np.hstack([values[:, :: -(-values.shape[1] // _PROFILE_COLUMNS)] for values in sets])
    return Segments(
        subject=subject,
        side=side,
        trial=trial,
        word=np.concatenate([part.words for part in parts]),
        origin=np.concatenate([windows.origins for side in sides for windows in side.windows.values()]),
        stimulus=stimulus_numbers,
        label=label,
        fold_value=fold_value,
        within=pd.factorize(read(spec.permute_within), sort=True)[0],
        block=pd.factorize(read(None if spec.blocks == "auto" else spec.blocks), sort=True)[0],
        stratum=options.strata(table) if options.strata else np.zeros(len(trial), int),
        contrast=pd.Index(classes, dtype=object).get_indexer(read(target.contrast)),
        names=Names(subjects, stimuli, fold_values, classes),
        profiles=profiles,
    )


def _classes(labels: np.ndarray, side: np.ndarray, target: Target) -> list[str]:
    classes = sorted_names(labels[side == 0])
    if len(classes) < 2:
        raise InputError(
            f"The chosen trials have one class only, {classes[0]!r}. Widen 'where' or change 'target'."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{target.column!r} has {len(classes):,} values; the limit is {MOST_CLASSES:,} classes. For a "
            "regression use 'model: ridge' and 'metrics: [r]'."
        )
    if unseen := sorted(set(labels) - set(classes)):
        raise InputError(
            f"The test side has the labels {listing(unseen)}, which training lacks ({listing(classes)}). "
            "Narrow 'test.where', or choose 'classes'."
        )
    return classes
