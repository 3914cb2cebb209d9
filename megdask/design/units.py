"""What stays together: units in a fold, and items under a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megdask.design.codes import by_appearance, codes, firsts, members, same_within
from megdask.design.segments import Segments
from megdask.errors import InputError
from megdask.numerics.streams import Stream, generator
from megdask.spec.design import CrossValidatedSpec

INDEPENDENT = "If trials are independent of each other, set 'stimulus: null'"
TRAIN_SIDE, TEST_SIDE, BOTH_SIDES = 1, 2, 3


@dataclass(frozen=True)
class Units:
    """Each segment's unit and item. Units are numbered as folds take them, and items by unit."""

    segments: Segments
    unit: np.ndarray
    item: np.ndarray

    @classmethod
    def with_items(cls, segments: Segments, unit: np.ndarray) -> Self:
        """An item is the largest part of a unit that has one label for each subject and side."""
        for parts in (
            (),
            (segments.stimulus, segments.word),
            (segments.subject, segments.trial, segments.word),
        ):
            item = codes(unit, *parts)
            if same_within(segments.label, item, segments.subject, segments.side):
                break
        return cls(segments, unit, item)

    def take(self, chosen: np.ndarray) -> "Units":
        return Units(self.segments.take(chosen), self.unit[chosen], self.item[chosen])

    def by_subject(self) -> list["Units"]:
        return [self.take(chosen) for chosen in members(self.segments.subject)]

    @property
    def count(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def items(self) -> int:
        return int(self.item.max()) + 1

    def of_units(self, values: np.ndarray) -> np.ndarray:
        """Each unit's value, taken from its first segment."""
        return values[firsts(self.unit)]

    def of_items(self, values: np.ndarray) -> np.ndarray:
        return values[firsts(self.item)]

    def fewest_in_a_class(self) -> int:
        """The number of units of the class that has fewest, on either side."""
        classes = codes(self.segments.side, self.segments.label)
        return int(np.bincount(classes[firsts(codes(classes, self.unit))]).min())


def presence(groups: np.ndarray, side: np.ndarray, count: int) -> np.ndarray:
    """For each unit or item: TRAIN_SIDE, TEST_SIDE, BOTH_SIDES or 0."""
    bits = np.zeros(count, int)
    for number in range(side.max() + 1):
        bits[groups[side == number]] |= 1 << number
    return bits


def find_units(segments: Segments, spec: CrossValidatedSpec, blocks: np.ndarray | None = None) -> Units:
    """Stimuli, joined where they share one of the `blocks`."""
    unit = codes(segments.stimulus)
    if blocks is not None:
        unit = _joined(unit, blocks)
    if spec.cv.column and same_within(segments.label, segments.fold_value, segments.subject, segments.side):
        unit = _joined(unit, codes(segments.fold_value))  # a fold of one class moves as a whole
    check_whole(segments, unit, "block", spec, "Choose other folds, or set 'blocks: null'.")
    if blocks is not None or same_within(segments.trial, segments.stimulus):
        return Units.with_items(segments, by_appearance(unit))
    shuffled = generator((spec.seed,), Stream.STIMULUS_ORDER).permutation(unit.max() + 1)
    return Units.with_items(segments, shuffled[unit])


def check_whole(
    segments: Segments, groups: np.ndarray, noun: str, spec: CrossValidatedSpec, fix: str
) -> None:
    """Refuse folds from a column that would split one of the groups."""
    if spec.cv.column and not same_within(segments.fold_value, groups):
        raise InputError(f"Folds from {spec.cv.column!r} would put a {noun} on both sides of a split. {fix}")


def _joined(units: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Units that share a block become one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = units, units.max() + 1 + blocks
    links = coo_array((np.ones(len(units)), ends), shape=(ends[1].max() + 1,) * 2)
    return connected_components(links, directed=False)[1][units]
