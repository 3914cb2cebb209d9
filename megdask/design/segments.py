"""The labelled stretches of recording that a decoding uses, as one table.

A row is one trial, or one word of a trial, on one side (0 trains, 1 is cross-decoding's test side). Its
columns are `subject`, `side`, `trial`, `word`, `stimulus`, `label` (a class code or a number), `origin` (see
`Windows`), and `fold_value`, `within`, `block` and `contrast` from the columns that the spec names.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from megdask.design.selection import (
    Tables,
    column,
    first_repetitions,
    numbers,
    select_trials,
    stimulus_column,
    texts,
)
from megdask.errors import InputError, listing, unknown
from megdask.features.spaces import usable_subjects
from megdask.features.windows import Windows, place_windows
from megdask.spec.decode import DecodeSpec, Word
from megdask.study.audit.design import target_findings
from megdask.study.store import Study
from megdask.study.tables import find_column

_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Side:
    """The windows of the training side or of the test side."""

    times: np.ndarray
    windows: dict[str, Windows]


def gather(spec: DecodeSpec, study: Study, notes: list[str]) -> tuple[pd.DataFrame, list[str], list[Side]]:
    """The segments, the names of the classes (none in a regression), and each side's windows."""
    specs = [spec]
    if spec.test:
        specs.append(spec.model_copy(update=spec.test.model_dump()))
    chosen = [_side_tables(side, study, notes) for side in specs]
    subjects = [name for name in chosen[0] if name in chosen[-1]]
    if not subjects:
        raise InputError("No subject has trials on both sides. Change 'where' or 'test.where'.")
    if (absent := [name for name in study.subjects if name not in subjects]) and "subject" not in spec.where:
        notes.append(f"Subjects without the chosen trials or sources are left out: {listing(absent)}.")
    parts, sides = [], []
    for number, (side, all_tables) in enumerate(zip(specs, chosen, strict=True)):
        tables = {name: all_tables[name] for name in subjects}
        aligned = side.words or side.align
        onsets = {name: table["onset"].to_numpy() if aligned else None for name, table in tables.items()}
        sides.append(Side(*place_windows(study, tables, onsets, side.times, side.window)))
        parts += [
            tables[name].assign(side=number, origin=sides[-1].windows[name].origins) for name in subjects
        ]
    segments = pd.concat(parts, ignore_index=True)
    classes = [] if spec.regression else _classes(segments, spec)
    if classes:
        segments["label"] = pd.Index(classes).get_indexer(segments["label"])
    return segments, classes, sides


def _side_tables(spec: DecodeSpec, study: Study, notes: list[str]) -> Tables:
    stimulus = stimulus_column(spec, study)
    required = [spec.target] if spec.target else []
    tables = select_trials(usable_subjects(spec, study), spec.where, required, notes)
    notes += target_findings(study, tables, find_column(next(iter(tables.values())), spec.target or "") or "")
    tables = first_repetitions(tables, stimulus, spec.repetitions)
    tables = {name: _subject_segments(spec, table, stimulus) for name, table in tables.items()}
    if spec.classes:
        present = set(pd.concat(tables.values())["label"])
        for label in set(spec.classes) - present:
            raise unknown("class", label, sorted(present))
        tables = {name: table[table["label"].isin(spec.classes)] for name, table in tables.items()}
    return {name: table for name, table in tables.items() if len(table)}


def _subject_segments(spec: DecodeSpec, table: pd.DataFrame, stimulus: str | None) -> pd.DataFrame:
    if not spec.words:
        onsets = numbers(table, spec.align) if spec.align else 0.0
        return _segments(spec, table, stimulus, str(spec.target)).assign(word=0, onset=onsets)
    parts = []
    for position, word in enumerate(spec.words):
        having = table[column(table, word.label).notna()]
        if len(having):
            parts.append(
                _segments(spec, having, stimulus, word.label).assign(
                    word=position, onset=_onsets(having, word)
                )
            )
    if not parts:
        raise InputError(
            f"Subject {table['subject'].iloc[0]!r} has no label for any of the 'words'. Fill the columns."
        )
    return pd.concat(parts).sort_values(["trial", "word"])


def _onsets(table: pd.DataFrame, word: Word) -> np.ndarray | float:
    seconds = pd.to_numeric(word.onset, errors="coerce")
    return numbers(table, word.onset) if word.onset in table or not np.isfinite(seconds) else float(seconds)


def _segments(spec: DecodeSpec, table: pd.DataFrame, stimulus: str | None, target: str) -> pd.DataFrame:
    named = {
        "fold_value": spec.cv.column,
        "within": spec.permute_within,
        "block": None if spec.blocks == "auto" else spec.blocks,
        "contrast": spec.contrast,
    }
    return pd.DataFrame(
        {
            "subject": table["subject"].to_numpy(),
            "trial": table.index,
            "stimulus": texts(table, stimulus) if stimulus else table.index,
            "label": (numbers if spec.regression else texts)(table, target),
            **{key: texts(table, name) if name else 0 for key, name in named.items()},
        }
    )


def in_order(names: pd.Series) -> list[str]:
    """The distinct names, sorted as numbers if they all are."""
    distinct = names.drop_duplicates().sort_values()
    values = pd.to_numeric(distinct, errors="coerce")
    return list(distinct if values.isna().any() else distinct.iloc[values.argsort(kind="stable")])


def _classes(segments: pd.DataFrame, spec: DecodeSpec) -> list[str]:
    classes = in_order(segments["label"][segments["side"] == 0])
    if len(classes) < 2:
        raise InputError(
            f"The chosen trials have one class only, {classes[0]!r}. Widen 'where' or change 'target'."
        )
    if len(classes) > _MOST_CLASSES:
        raise InputError(
            f"{spec.target!r} has {len(classes)} values; the limit is {_MOST_CLASSES} classes. For a "
            "regression use 'model: ridge' and 'metrics: [r]'."
        )
    if unseen := sorted(set(segments["label"]) - set(classes)):
        raise InputError(
            f"The test side has the labels {listing(unseen)}, which training lacks ({listing(classes)}). "
            "Narrow 'test.where', or choose 'classes'."
        )
    return classes
