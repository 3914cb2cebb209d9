"""Tiny problems of one shape, supplied together: many places, pairs of classes and windows in each fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from megdask.design.design import Split
from megdask.design.scheme import Partition
from megdask.features.reader import Features
from megdask.fitting.pairs import Pairs
from megdask.fitting.problem import Problem
from megdask.fitting.supply import FoldSupply
from megdask.numerics.pooling import group_means
from megdask.numerics.stacked.stack import Stack
from megdask.plan.stages import Region, Workspace

LANES = 4096  # of one fit: enough to outweigh the calls from Python, while their labels stay in the cache


class Table(NamedTuple):
    """All samples of a block of windows. A window's test samples start at `test_start`."""

    values: np.ndarray
    test_start: int
    columns: dict[str | None, np.ndarray]

    @classmethod
    def read(
        cls, problem: Problem, places: Sequence[str | None], workspace: Workspace, windows: slice
    ) -> "Table":
        """(window, sample, feature) `values`, and each place's `columns` there."""
        train, columns = _joined(problem.train, places)
        values = replace(train, members=None).load(workspace, windows)
        if problem.test is problem.train:
            return cls(values, 0, columns)
        test = _joined(problem.test, places)[0].load(workspace, windows)
        return cls(np.concatenate([values, test], axis=1), values.shape[1], columns)


def _joined(
    features: Features, places: Sequence[str | None]
) -> tuple[Features, dict[str | None, np.ndarray]]:
    """Features that cover all the places, and each place's columns among them."""
    readers = tuple(replace(reader, space=reader.space.joined(places)) for reader in features.readers)
    joined = replace(features, readers=readers, place=None)
    # Each subject's features run through all its channels for one sample of the window after another.
    layouts = [
        np.arange(columns.start, columns.stop).reshape(-1, reader.space.size(None))
        for reader, columns in zip(readers, joined.columns(), strict=True)
    ]

    def columns_of(place: str | None) -> np.ndarray:
        chosen = [
            layout if place is None else layout[:, reader.space.groups[place]]
            for reader, layout in zip(readers, layouts, strict=True)
        ]
        return np.concatenate(chosen, axis=None)

    return joined, {place: columns_of(place) for place in places}


class Stacked(FoldSupply):
    """Cells that have the splits of `problem` and equally many features. A member is one cell's window.

    `columns` is (cell, feature) in the table. Each of `windows` is here a run of several, so that even a
    few cells fill the lanes.
    """

    def __init__(
        self, problem: Problem, region: Region, table: Table, columns: np.ndarray, pairs: Pairs | None
    ) -> None:
        super().__init__(problem, region)
        self._table, self._pairs, self._cells = table, pairs, len(columns)
        self.windows = math.ceil(
            len(table.values) / max(LANES // (len(columns) * count_labellings(region)), 1)
        )
        self._depth = math.ceil(len(table.values) / self.windows)
        self.members = len(columns) * self._depth
        self._columns = np.repeat(columns, self._depth, axis=0)
        self._samples = [np.arange(side.samples)[None] for side in (problem.train, problem.test)]
        self._values = table.values

    def regroup(self, repeat: int, members: np.ndarray) -> None:
        self._values = group_means(
            self._table.values, self._pairs.members(repeat) if self._pairs else members
        )

    def labellings(self, which: range | None, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
        if self._pairs is None:
            by_cell = [labels[:, None] for labels in super().labellings(which, partition)]
        else:
            self._samples = self._pairs.samples(partition)
            by_cell = self._pairs.labellings(which, self._samples)
        train, test = (
            np.broadcast_to(labels[:, :, None], (len(labels), self._cells, self._depth, labels.shape[2]))
            for labels in by_cell
        )
        return train.reshape(len(train), -1), test.reshape(len(test), -1)

    def folds(self, split: Split, exact: bool) -> Iterator[Stack]:  # type: ignore[override]
        windows, samples, features = self._values.shape
        train, test = self._samples[0][:, split.train], self._samples[1][:, split.test]
        rows = np.concatenate([train, test + self._table.test_start], axis=1)
        rows = np.broadcast_to(rows, (self._cells, rows.shape[1]))
        values = self._values.reshape(-1, features)
        for first in range(0, self.windows * self._depth, self._depth):
            run = np.minimum(first + np.arange(self._depth), windows - 1)  # the last fills up the last run
            by_member = (rows[:, None] + samples * run[:, None]).reshape(self.members, -1)
            yield Stack(values, by_member, self._columns, len(split.train), len(split.train), exact)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        by_run = values.reshape(self._cells, self._depth, -1, *values.shape[1:])
        by_window = np.moveaxis(by_run, 1, -1).reshape(
            self._cells, -1, *values.shape[1:-1], self.windows * self._depth
        )
        return by_window[..., : len(self._table.values)]


def count_labellings(region: Region) -> int:
    permutations = region.get("permutation", slice(0, 1))
    return permutations.stop - permutations.start
