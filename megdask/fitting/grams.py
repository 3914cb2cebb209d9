"""Gram matrices that are stored once, for all analyses that differ only in target, model or metric."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from megdask.design.design import Split
from megdask.features.reduce import content_key
from megdask.fitting.problem import Problem
from megdask.fitting.supply import FoldSupply, FromSamples
from megdask.numerics.fold import Fold, GramFold
from megdask.numerics.slices import in_steps
from megdask.plan.stages import Cost, Preparation, Region, Workspace

_SLAB = 16  # windows per file


class FromGrams(FoldSupply):
    def __init__(self, problem: Problem, workspace: Workspace, region: Region, keys: tuple[str, ...]) -> None:
        super().__init__(problem, region)
        self._paths = [workspace.path(key) for key in keys]
        self._times, self._test_times = region["time"], region.get("test_time", slice(0, 1))

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        trained, held_out = len(split.train), len(split.test)
        test_rows = slice(
            trained + held_out * self._test_times.start, trained + held_out * self._test_times.stop
        )
        features = self.problem.train.size
        for window in range(self._times.start, self._times.stop):
            slab, position = divmod(window, _SLAB)
            if position == 0 or window == self._times.start:
                with np.load(self._paths[slab]) as file:
                    products = file[str(split.fold)]
            yield GramFold(products[position, :trained], products[position, test_rows], features, exact)


def store_grams(
    problem: Problem,
    windows: int,
    test_times: int | None,
    inputs: tuple[Preparation, ...],
    cost: Callable[[int], Cost],
    size: int,
) -> tuple[Preparation, ...]:
    """The preparations of each fold's `gram` and `cross`. They depend on no label, model or metric."""
    splits = [
        content_key(split.fold, split.train, split.test)
        for split in problem.design.splits(problem.design.scheme.partition)
    ]
    readers = [
        content_key(
            reader.reduced.key, reader.reduced.starts, reader.reduced.width, reader.averages, side.rows
        )
        for side in (problem.train, problem.test)
        for reader in side.readers
    ]
    key = content_key(splits, readers, test_times)
    slabs = [range(windows)[slab] for slab in in_steps(windows, _SLAB)]
    return tuple(
        Preparation(
            "gram",
            content_key(key, slab),
            partial(_write, problem, slab, test_times),
            cost(len(slab)),
            size * len(slab) // windows,
            inputs,
        )
        for slab in slabs
    )


def _write(
    problem: Problem, windows: range, test_times: int | None, workspace: Workspace, path: Path
) -> None:
    splits = list(problem.design.splits(problem.design.scheme.partition))
    products: dict[str, list[np.ndarray]] = {str(split.fold): [] for split in splits}
    regions = (
        [{"time": slice(windows.start, windows.stop), "test_time": slice(0, test_times)}]
        if test_times
        else [{"time": slice(window, window + 1)} for window in windows]
    )
    for region in regions:
        supply = FromSamples(problem, workspace, region)
        for split in splits:
            for fold in supply.folds(split, exact=True):
                products[str(split.fold)].append(np.concatenate([fold.gram, fold.quick_cross()]))
    with path.open("wb") as file:
        np.savez(file, **products)  # type: ignore[arg-type]
