"""Sorting a block's cells into those that are fitted together, and those that are fitted alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from megdask.fitting.decoder import Decoder
from megdask.fitting.pairs import ClassOrder, Pairs
from megdask.fitting.stacks import LANES, Stacked, Table, count_labellings
from megdask.fitting.supply import FoldSupply
from megdask.numerics.lanes import WIDTH
from megdask.plan.stages import Region, Workspace

Group = tuple[Sequence[Region], FoldSupply]
_SOURCE_CELLS = 32  # whose sources are computed at once


def groups(decoder: Decoder, workspace: Workspace, cells: Sequence[Region]) -> Iterator[Group]:
    """Cells with their supply of folds. A cell without features is left out."""
    by_recording: dict[tuple[int, ...], list[Region]] = defaultdict(list)
    for cell in cells:
        shared = (part.start for dim, part in cell.items() if dim not in ("pair", decoder.places.dim))
        by_recording[tuple(shared)].append(cell)
    for alike in by_recording.values():
        yield from _Recording(decoder, workspace, alike).groups()


class _Recording:
    """Cells that differ only in their pair of classes and their place."""

    def __init__(self, decoder: Decoder, workspace: Workspace, cells: Sequence[Region]) -> None:
        self._decoder, self._workspace, self._cells = decoder, workspace, cells
        self._whole = decoder.problem({dim: part for dim, part in cells[0].items() if dim != "pair"})
        self._order = None if decoder.pairs is None else ClassOrder(self._whole.design)
        self._features = cache(lambda place: replace(self._whole.train, place=place).size)
        self._table: Table | None = None

    def groups(self) -> Iterator[Group]:
        by_shape: dict[tuple[int, ...], list[Region]] = defaultdict(list)
        for cell in self._cells:
            if features := self._features(self._decoder.places.at(cell)):
                by_shape[features, *self._layouts(cell)].append(cell)
        for cells in by_shape.values():
            yield from self._stacked(cells) if self._stacks(cells[0]) else self._alone(cells)

    def _layouts(self, cell: Region) -> list[int]:
        if self._order is None:
            return []
        return [self._order.layouts[code] for code in self._pair(cell).tolist()]

    def _pair(self, cell: Region) -> np.ndarray:
        assert self._decoder.pairs is not None
        return self._decoder.pairs[cell["pair"].start]

    def _stacks(self, cell: Region) -> bool:
        train = self._decoder.problem(cell).train
        return "left_out" not in cell and self._decoder.stacks(train.samples, train.size)

    def _alone(self, cells: Sequence[Region]) -> Iterator[Group]:
        for cell in cells:
            yield [cell], self._decoder.supply(self._decoder.problem(cell), self._workspace, cell)

    def _stacked(self, cells: Sequence[Region]) -> Iterator[Group]:
        of_sources = any(reader.space.sources for reader in self._whole.train.readers)
        lanes_each = max(count_labellings(cells[0]), LANES // _SOURCE_CELLS if of_sources else 1)
        count = WIDTH * max(LANES // lanes_each // WIDTH, 1)
        for first in range(0, len(cells), count):
            chosen = cells[first : first + count]
            # Places share their sensors, which are read once. All their sources might not fit in memory.
            if of_sources or self._table is None:
                self._table = self._read(chosen if of_sources else self._cells)
            columns = np.stack([self._table.columns[self._decoder.places.at(cell)] for cell in chosen])
            pairs = Pairs(self._order, np.array(list(map(self._pair, chosen)))) if self._order else None
            yield chosen, Stacked(self._decoder.problem(chosen[0]), chosen[0], self._table, columns, pairs)

    def _read(self, cells: Sequence[Region]) -> Table:
        places = list(dict.fromkeys(map(self._decoder.places.at, cells)))
        return Table.read(self._whole, places, self._workspace, cells[0]["time"])
