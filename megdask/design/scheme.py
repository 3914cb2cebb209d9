"""Folds and permutations, drawn over units and items so that subjects can share them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from megdask.numerics.resampling import dealt_folds, shuffles, stratified_folds

TRAIN_ONLY = -1


@dataclass(frozen=True)
class Partition:
    """Each unit's fold. `inner` is its inner fold, or None where those are unions of the other folds."""

    folds: np.ndarray
    inner: np.ndarray | None
    inner_folds: int

    @classmethod
    def nested(cls, folds: np.ndarray, classes: np.ndarray, inner_folds: int, unions: bool) -> "Partition":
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
    """`units` gives each item's unit, and rises. Units move within `unit_cells`, items within `item_cells`.

    With one repeat, all labellings have `partition`. With more, each draws its own by the units' `classes`.
    """

    units: np.ndarray
    classes: np.ndarray
    partition: Partition
    repeats: int
    unit_cells: np.ndarray
    item_cells: np.ndarray
    seed: tuple[int, ...]

    def permutations(self, which: range | None) -> np.ndarray:
        """(labelling, item): the item whose label it takes. None is the true labelling."""
        items = np.arange(len(self.units))
        if which is None:
            return items[None]
        firsts = np.searchsorted(self.units, np.arange(len(self.classes)))
        moved = (
            firsts[shuffles(self.unit_cells, (*self.seed, 3), which)][:, self.units]
            + items
            - firsts[self.units]
        )
        if len(items) == len(firsts):
            return moved
        return np.take_along_axis(shuffles(self.item_cells, (*self.seed, 4), which), moved, axis=1)

    def partitions(self, which: range | None) -> Iterator[tuple[int, np.ndarray, Partition]]:
        """Each partition, with its repeat and the labellings that it serves."""
        permutations = self.permutations(which) if self.repeats > 1 else None
        if permutations is None:
            yield 0, np.arange(len(which or [0])), self.partition
            return
        firsts = np.searchsorted(self.units, np.arange(len(self.classes)))
        for lane, number in enumerate(which or [-1]):
            classes = self.classes[self.units[permutations[lane, firsts]]]
            rng = np.random.default_rng((*self.seed, 5, number + 1))
            for repeat in range(self.repeats):
                order, folds = rng.permutation(len(classes)), np.empty_like(classes)
                folds[order] = stratified_folds(classes[order], self.partition.folds.max() + 1)
                yield (
                    repeat,
                    np.array([lane]),
                    Partition.nested(folds, classes, self.partition.inner_folds, True),
                )
