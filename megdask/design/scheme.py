"""Folds and permutations, drawn over units and items so that subjects can share them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from megdask.design.nulls import Null
from megdask.numerics.resampling import dealt_folds, random_folds
from megdask.numerics.streams import Seed, Stream, generator

TRAIN_ONLY, UNUSED = -1, -2
"""In place of a fold."""


@dataclass(frozen=True)
class Partition:
    """Each unit's fold. `inner` is its inner fold, or None where those are unions of the other folds.

    Where groups of trials are drawn anew, `members` has the (sample, trial) rows that each sample averages.
    """

    folds: np.ndarray
    inner: np.ndarray | None
    inner_folds: int
    members: np.ndarray | None = None

    @classmethod
    def nested(cls, folds: np.ndarray, classes: np.ndarray, inner_folds: int, unions: bool) -> Self:
        """Add inner folds (none if `inner_folds` is 1), as unions where allowed and enough are left."""
        if inner_folds == 1 or (unions and folds.max() >= inner_folds):
            return cls(folds, None, inner_folds)
        return cls(folds, dealt_folds(classes, folds, inner_folds), inner_folds)

    def inner_of(self, units: np.ndarray, fold: int) -> np.ndarray:
        """The inner folds of a fold's training units."""
        if self.inner is not None:
            return self.inner[units]
        return (self.folds[units] - (self.folds[units] > fold)) % self.inner_folds


@dataclass(frozen=True)
class Scheme:
    """`units` gives each item's unit, and rises; `classes` each unit's usual label.

    All labellings have the partitions in `repeated`, one for each repeat.
    """

    units: np.ndarray
    classes: np.ndarray
    repeated: tuple[Partition, ...]
    null: Null

    shares_folds = True
    """Whether one fold's work serves all labellings."""

    @property
    def partition(self) -> Partition:
        return self.repeated[0]

    @property
    def repeats(self) -> int:
        return len(self.repeated)

    def sources(self, which: range | None, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(labelling, len(items)): the item whose label each takes. None is the true labelling."""
        return items[None] if which is None else self.null.sources(which, presence, items)

    def partitions(self, which: range | None) -> Iterator[tuple[int, np.ndarray, Partition]]:
        """Each partition, with its repeat and the labellings that it serves."""
        for repeat, partition in enumerate(self.repeated):
            yield repeat, np.arange(len(which or [0])), partition


@dataclass(frozen=True)
class RedrawnScheme(Scheme):
    """Each labelling draws partitions of its own, stratified by its labels. `repeated` gives their shape."""

    seed: Seed

    shares_folds = False

    def partitions(self, which: range | None) -> Iterator[tuple[int, np.ndarray, Partition]]:
        first_items = np.searchsorted(self.units, np.arange(len(self.classes)))
        sources = self.sources(which, np.ones(len(self.units), int), first_items)
        count, inner_folds = self.partition.folds.max() + 1, self.partition.inner_folds
        for lane, number in enumerate(which or [-1]):
            classes = self.classes[self.units[sources[lane]]]
            rng = generator(self.seed, Stream.REPEATED_FOLDS, number + 1)
            for repeat in range(self.repeats):
                folds = random_folds(classes, count, rng)
                yield repeat, np.array([lane]), Partition.nested(folds, classes, inner_folds, unions=True)
