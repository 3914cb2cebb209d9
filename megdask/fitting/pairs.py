"""Which pairs of classes have the same splits, and how their samples correspond."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from megdask.design.design import Design, Samples
from megdask.design.scheme import Partition


class _Order(NamedTuple):
    """One side's samples, sorted by class and then by all that a split knows of them: their `roles`."""

    labels: np.ndarray
    samples: np.ndarray
    starts: np.ndarray
    roles: np.ndarray


class ClassOrder:
    """A design's samples in an order in which those of classes with the same `layouts` correspond."""

    def __init__(self, design: Design) -> None:
        self.design, self._labels = design, [labels[:, 0] for labels in design.labellings(None)]
        self._orders: dict[bytes, list[_Order]] = {}

    def under(self, partition: Partition) -> list[_Order]:
        """The training side's order and the test side's."""
        key = partition.folds.tobytes()
        if key not in self._orders:
            sides = zip((self.design.train, self.design.test), self._labels, strict=True)
            self._orders[key] = [self._sort(samples, labels, partition) for samples, labels in sides]
        return self._orders[key]

    def _sort(self, samples: Samples, labels: np.ndarray, partition: Partition) -> _Order:
        units = self.design.scheme.units[samples.items]
        inner = np.zeros(len(units)) if partition.inner is None else partition.inner[units]
        roles = np.column_stack([partition.folds[units], inner, samples.weights])
        order = np.lexsort((*roles.T, labels))
        return _Order(labels, order, np.append(0, np.bincount(labels).cumsum()), roles[order])

    @cached_property
    def members(self) -> list[np.ndarray | None]:
        """Each repeat's groups of all classes."""
        return [partition.members for _, _, partition in self.design.scheme.partitions(None)]

    @cached_property
    def layouts(self) -> list[int]:
        """A number for each class. Two with the same number have the same roles under every partition."""
        orders = [order for _, _, each in self.design.scheme.partitions(None) for order in self.under(each)]
        by_order = [[roles.tobytes() for roles in np.split(each.roles, each.starts[1:-1])] for each in orders]
        numbers: dict[tuple[bytes, ...], int] = {}
        return [numbers.setdefault(roles, len(numbers)) for roles in zip(*by_order, strict=True)]


class Pairs:
    """(pair, 2) classes whose layouts are those of the first pair."""

    def __init__(self, order: ClassOrder, classes: np.ndarray) -> None:
        self._order, self._classes = order, classes
        self._labellings: list[np.ndarray] = []

    def members(self, repeat: int) -> np.ndarray | None:
        return self._order.members[repeat]

    def samples(self, partition: Partition) -> list[np.ndarray]:
        """For each side, (pair, sample): which of all samples stands for each of the first pair's."""
        return [self._corresponding(order) for order in self._order.under(partition)]

    def _corresponding(self, order: _Order) -> np.ndarray:
        first, second = self._classes[0]
        samples = np.flatnonzero((order.labels == first) | (order.labels == second))
        places = np.empty_like(order.samples)
        places[order.samples] = np.arange(len(places))
        ranks = places[samples] - order.starts[order.labels[samples]]
        classes = self._classes[:, (order.labels[samples] == second).astype(int)]
        return order.samples[order.starts[classes] + ranks]

    def labellings(self, which: range | None, samples: list[np.ndarray]) -> list[np.ndarray]:
        """For each side, the (sample, pair, labelling) labels of `samples`."""
        if not self._labellings:
            chosen = self._classes[:1] if which is None else self._classes
            by_pair = [self._order.design.between(*pair).labellings(which) for pair in chosen]
            self._labellings = [np.stack(side, axis=1) for side in zip(*by_pair, strict=True)]
        if which is None:
            return self._labellings
        # A pair's own design has its samples in rising order.
        positions = [side.argsort(1).argsort(1).T[..., None] for side in samples]
        return [np.take_along_axis(*side, axis=0) for side in zip(self._labellings, positions, strict=True)]
