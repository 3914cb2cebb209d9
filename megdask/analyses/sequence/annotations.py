"""What is known of each sentence: its class, its partner and its words' states."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from megdask.analyses.sequence.sentences import SENTENCE
from megdask.design.selection import Tables, texts
from megdask.errors import InputError, listing
from megdask.numerics.resampling import shuffles
from megdask.spec.sequence import MAX_STATES, SequenceSpec


@dataclass(frozen=True)
class Annotations:
    """Per sentence, as numbers: its class, its partner, its words' states, and its group for shuffling."""

    classes: np.ndarray | None
    partners: np.ndarray | None
    states: np.ndarray | None
    groups: np.ndarray

    def permuted(self, seed: int, permutations: slice) -> list[Self]:
        """In each, a recording has all that is known of another sentence of its group."""
        orders = shuffles(self.groups, (seed,), range(permutations.start, permutations.stop))
        return [self._reordered(order) for order in orders]

    def _reordered(self, order: np.ndarray) -> Self:
        return replace(
            self,
            classes=None if self.classes is None else self.classes[order],
            partners=None if self.partners is None else order.argsort()[self.partners[order]],
            states=None if self.states is None else self.states[order],
        )


def pair_rank(rank: np.ndarray, sentences: int) -> np.ndarray:
    """1 where the partner is the nearest of the other sentences, and 0 where it is the furthest."""
    return 1 - (rank - 1) / (sentences - 2)


def of_sentences(tables: Tables, names: pd.Index, column: str) -> np.ndarray:
    """A column's one value for each sentence."""
    seen = (zip(table[SENTENCE].tolist(), texts(table, column), strict=True) for table in tables.values())
    sentences, labels = zip(*sorted({pair for pairs in seen for pair in pairs}), strict=True)
    values = pd.Series(labels, sentences)
    if not values.index.is_unique:
        name = values.index[values.index.duplicated()][0]
        raise InputError(
            f"The column {column!r} must have one value per sentence, but the trials of {name!r} have "
            f"{listing(values[name])}. Name another column, or another 'stimulus'."
        )
    return values[names].to_numpy(str)


def read_annotations(spec: SequenceSpec, tables: Tables, names: pd.Index) -> tuple[Annotations, np.ndarray]:
    """What is known of the sentences, and the labels of the states."""
    classes = _classes(of_sentences(tables, names, spec.target), spec.target) if spec.target else None
    partners = _partners(of_sentences(tables, names, spec.pairs), names, spec.pairs) if spec.pairs else None
    groups = np.zeros(len(names), int)
    if spec.permute_within:
        groups = np.unique(of_sentences(tables, names, spec.permute_within), return_inverse=True)[1]
        _check_movable(groups, classes, partners)
    if spec.state_columns:
        known = np.column_stack([of_sentences(tables, names, column) for column in spec.state_columns])
        labels, states = np.unique(known, return_inverse=True)
        if not 2 <= len(labels) <= MAX_STATES:
            raise InputError(
                f"'state_columns' must hold 2 to {MAX_STATES} states, but hold {listing(labels)}."
            )
        return Annotations(classes, partners, states, groups), labels
    most, words = max(spec.state_counts), len(names) * len(spec.word_onsets)
    if most > words:
        raise InputError(
            f"{most} states are more than the {words} words of the {len(names)} sentences. Lower 'n_states'."
        )
    return Annotations(classes, partners, None, groups), np.arange(most)


def _classes(values: np.ndarray, column: str) -> np.ndarray:
    labels, classes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(labels) < 2 or counts.min() < 2:
        raise InputError(
            f"The target {column!r} needs two or more classes of two or more sentences each, but "
            f"{str(labels[counts.argmin()])!r} has {counts.min()} of the {len(values)}. "
            "Change 'target' or 'where'."
        )
    return classes


def _partners(values: np.ndarray, names: pd.Index, column: str) -> np.ndarray:
    same = (values[:, None] == values) & ~np.eye(len(values), dtype=bool)
    for name, value, row in zip(names, values.tolist(), same, strict=True):
        if row.sum() != 1:
            found = f"{row.sum()} partners, {listing(names[row])}" if row.any() else "no partner"
            raise InputError(
                f"The sentence {name!r} has {found}: each value of {column!r}, here {value!r}, must mark "
                "exactly two sentences. Change 'pairs', or choose whole pairs with 'where'."
            )
    return same.argmax(axis=1)


def _check_movable(groups: np.ndarray, classes: np.ndarray | None, partners: np.ndarray | None) -> None:
    pairs = None if partners is None else np.minimum(partners, np.arange(len(partners)))
    for key, labels in {"target": classes, "pairs": pairs}.items():
        if labels is not None and pd.Series(labels).groupby(groups).nunique().max() == 1:
            raise InputError(
                f"No label of {key!r} can move within the groups of 'permute_within'. Remove either key."
            )
