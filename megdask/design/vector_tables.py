"""Each trial's vector of numbers, as a row of one table that holds every distinct vector once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.design.options import Vectors
from megdask.design.selection import column, is_numeric, numbers, stimulus_column, texts
from megdask.errors import InputError
from megdask.features.stimuli import Stimuli, numbers_first, read_features
from megdask.spec.design import CrossValidatedSpec
from megdask.spec.vector import Vector
from megdask.study.store import Study

_MOST_CATEGORIES = 5000


class Piece(NamedTuple):
    """Some of the parts: a (row, part) table, and each trial's row in it."""

    table: np.ndarray
    names: list[str]
    rows: np.ndarray

    def by_trial(self) -> np.ndarray:
        """(trial, part)"""
        return self.table[self.rows]


class VectorTable:
    """Reads some sets of numbers for `Target.vectors`, and then has them side by side.

    `table` is (row, part), and each part has its name and the number of its set.
    """

    table: np.ndarray
    names: list[str]
    sets: np.ndarray

    def __init__(self, sets: Sequence[Vector], stimulus: str | None, numeric: bool = False) -> None:
        """With `numeric`, a column is never taken for categories unasked."""
        self._sets, self._stimulus, self._numeric = sets, stimulus, numeric

    def __call__(self, trials: pd.DataFrame) -> Vectors:
        by_set = self._read([table for _, table in trials.groupby(_subject_sides(trials["subject"]))])
        pieces = [piece for of_set in by_set for piece in of_set]
        distinct, rows = np.unique([piece.rows for piece in pieces], axis=1, return_inverse=True)
        parts = (piece.table[taken] for piece, taken in zip(pieces, distinct, strict=True))
        widths = [sum(len(piece.names) for piece in of_set) for of_set in by_set]
        self.table = pieces[0].table if len(pieces) == 1 else np.hstack(list(parts))
        self.names = [name for piece in pieces for name in piece.names]
        self.sets = np.repeat(np.arange(len(widths)), widths)
        return Vectors(np.hsplit(self.table, np.cumsum(widths)[:-1]), rows.ravel())

    def _read(self, trials: list[pd.DataFrame]) -> list[list[Piece]]:
        return [_pieces(vector, trials, self._stimulus, self._numeric) for vector in self._sets]


class AngleTable(VectorTable):
    """The cosine and the sine of a column of angles."""

    def __init__(self, name: str, period: float) -> None:
        self._name, self._period = name, period

    def _read(self, trials: list[pd.DataFrame]) -> list[list[Piece]]:
        angles = numeric_column(self._name, trials)
        if not self._period / 20 < np.ptp(angles.table) < 3 * self._period:
            raise InputError(
                f"The values of {self._name!r} span {np.ptp(angles.table):g}, which does not suit 'circular: "
                f"{self._period:g}'. Give the period in their unit: 360 for degrees, 180 for orientations, "
                "6.2832 for radians."
            )
        radians = 2 * np.pi * angles.table / self._period
        return [[Piece(np.hstack([np.cos(radians), np.sin(radians)]), ["cos", "sin"], angles.rows)]]


def _subject_sides(subjects: pd.Series) -> np.ndarray:
    """Numbers each subject's rows on each side."""
    return (subjects != subjects.shift()).cumsum().to_numpy()


def words_as_stimuli(
    spec: CrossValidatedSpec, sets: Sequence[Vector], study: Study, notes: list[str]
) -> Mapping[str, str]:
    """The key that keeps a word out of its own training set, where no column names the stimuli."""
    columns = {name for vector in sets for name in vector.words or ()}
    if spec.stimulus != "auto" or stimulus_column(spec, study) or len(columns) != 1:
        return {}
    (name,) = columns
    notes.append(f"No column names the stimuli, so trials with one {name!r} count as one stimulus.")
    return {"stimulus": name}


def _pieces(vector: Vector, trials: list[pd.DataFrame], stimulus: str | None, numeric: bool) -> list[Piece]:
    if vector.words:
        return [_word_vectors(vector, trials)]
    if vector.table or vector.frame is not None:
        return [_from_table(vector, trials, stimulus)]
    pieces = [
        numeric_column(name, trials) if numeric or is_numeric(trials, name) else category_column(name, trials)
        for name in vector.columns or ()
    ]
    return pieces + [category_column(name, trials) for name in vector.categories or ()]


def numeric_column(name: str, trials: list[pd.DataFrame]) -> Piece:
    values = np.concatenate([numbers(table, name) for table in trials])
    distinct, rows = np.unique(values, return_inverse=True)
    return Piece(distinct[:, None], [name], rows)


def category_column(name: str, trials: list[pd.DataFrame], most: int = _MOST_CATEGORIES) -> Piece:
    """One part for each category, which is 1 in its trials."""
    labels = np.concatenate([texts(table, name) for table in trials])
    categories = numbers_first(labels)
    if len(categories) > most:
        raise InputError(
            f"The column {name!r} has {len(categories):,} categories; the limit is {most:,}. "
            "Name a coarser one."
        )
    names = [f"{name}={category}" for category in categories]
    return Piece(np.eye(len(categories)), names, categories.get_indexer(labels))


def _from_table(vector: Vector, trials: list[pd.DataFrame], stimulus: str | None) -> Piece:
    if stimulus is None:
        raise InputError(
            "A table has a row for each stimulus. Name the column that holds them in 'stimulus'."
        )
    if isinstance(vector.frame, str):
        raise InputError(
            "This analysis took a DataFrame, which a store does not hold. Give its table as a file."
        )
    labels = np.concatenate([texts(table, stimulus) for table in trials])
    features = read_features(vector.table or vector.frame, numbers_first(labels))
    return Piece(features.to_numpy(), list(map(str, features.columns)), features.index.get_indexer(labels))


def _word_vectors(vector: Vector, trials: list[pd.DataFrame]) -> Piece:
    assert vector.words and vector.vectors
    words = pd.concat(
        [pd.DataFrame({name: column(table, name) for name in vector.words}) for table in trials]
    )
    phrases = words.fillna("").astype(str).agg(" ".join, axis=1).to_numpy()
    stimuli = Stimuli(numbers_first(phrases), words.set_axis(phrases)[~pd.Index(phrases).duplicated()])
    table = stimuli.word_vectors(vector.words, vector.vectors)
    names = [f"{'+'.join(vector.words)} {number}" for number in range(1, table.shape[1] + 1)]
    return Piece(table, names, stimuli.labels.get_indexer(phrases))
