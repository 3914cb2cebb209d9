"""Each item's label, also for a subject who lacks the item."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from megdask.design.codes import same_within
from megdask.design.options import Options
from megdask.design.units import Units, presence


class LabelTable(NamedTuple):
    """A design's `labels` and `presence`. For `revision`, see `Arrangement`."""

    labels: np.ndarray
    presence: np.ndarray
    revision: str = ""

    def has(self, side: int) -> np.ndarray:
        """Which items have a label on that side."""
        return self.presence & (1 << side) > 0


def label_table(units: Units, options: Options, items: int) -> LabelTable:
    target, segments = options.target, units.segments
    dtype = float if target.numeric else np.int16 if target.has_classes else np.int32
    labels = np.zeros((len(options.sides), items), dtype)
    labels[segments.side, units.item] = segments.label
    return LabelTable(labels, presence(units.item, segments.side, items))


def with_borrowed_labels(tables: Sequence[LabelTable], units: Units, options: Options) -> list[LabelTable]:
    """Give each subject a label for every item, so that all can follow one permutation.

    A borrowed label is never a sample's true one. Only a permutation moves it onto a sample.
    """
    segments, everyone = units.segments, label_table(units, options, units.items)
    if same_within(segments.label, units.item, segments.side):
        return [everyone] * len(tables)
    return [_borrowed(table, tables, everyone.presence, options.target.numeric) for table in tables]


def _borrowed(
    table: LabelTable, lenders: Sequence[LabelTable], wanted: np.ndarray, numeric: bool
) -> LabelTable:
    """Labels differ by subject, as ratings do, so each comes from the subject who agrees most."""
    if np.array_equal(table.presence, wanted):
        return table
    labels = table.labels.copy()
    for side, by_item in enumerate(table.labels):
        known = table.has(side)
        if not known.any():
            continue
        offers = [
            (_on_borrowers_scale(each.labels[side], each.has(side), by_item[known], numeric), each.has(side))
            for each in lenders
        ]
        offers.sort(key=lambda offer: _agreement(by_item, offer[0], known & offer[1], numeric))
        for offered, lent in offers:
            labels[side, lent & ~known] = offered[lent & ~known]
    return LabelTable(labels, wanted, "subjects whose labels differ now share their permutations fully")


def _on_borrowers_scale(
    labels: np.ndarray, known: np.ndarray, borrower: np.ndarray, numeric: bool
) -> np.ndarray:
    """Subjects use a scale differently, so a number becomes the borrower's number of the same rank."""
    if not (numeric and known.any()):
        return labels
    ranks = np.searchsorted(np.sort(labels[known]), labels).clip(max=known.sum() - 1)
    return np.sort(borrower)[ranks * len(borrower) // known.sum()]


def _agreement(first: np.ndarray, second: np.ndarray, both: np.ndarray, numeric: bool) -> float:
    if not both.any():
        return -np.inf
    return -np.mean((first[both] - second[both]) ** 2 if numeric else first[both] != second[both])
