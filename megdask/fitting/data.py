"""Where a task gets its folds: from the reduced samples, or from Gram matrices that other analyses share."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from megdask.design.design import Split
from megdask.features.reduce import content_key
from megdask.fitting.problem import Problem
from megdask.numerics.fold import Fold, GramFold, ScaledFold, TestRows
from megdask.plan.stages import Cost, Preparation, Region, Workspace

_SLAB = 16  # windows per file of Gram matrices


class Data:
    """One problem's block of windows. Under `generalize`, each is tested on all the region's test times."""

    def __init__(self, problem: Problem, region: Region, roi: str | None) -> None:
        self.problem, self.roi, self.generalize = problem, roi, "test_time" in region
        self.windows = region["time"].stop - region["time"].start

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        """Each window's fold."""
        raise NotImplementedError


class FromSamples(Data):
    def __init__(self, problem: Problem, workspace: Workspace, region: Region, roi: str | None) -> None:
        super().__init__(problem, region, roi)
        self._test = self._train = problem.train.load(workspace, region["time"], roi)
        if self.generalize or problem.test is not problem.train:
            self._test = problem.test.load(workspace, region.get("test_time", region["time"]), roi)

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        for window, samples in enumerate(self._train):
            if window == 0 or not self.generalize:
                test = (self._test if self.generalize else self._test[window : window + 1]).take(
                    split.test, 1
                )
                rows = TestRows(test.reshape(-1, test.shape[2]))
            yield ScaledFold(samples, split.train, rows, exact)


class FromGrams(Data):
    def __init__(self, problem: Problem, workspace: Workspace, region: Region, keys: tuple[str, ...]) -> None:
        super().__init__(problem, region, None)
        self._paths = [workspace.path(key) for key in keys]
        self._times, self._test_times = region["time"], region.get("test_time", slice(0, 1))

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        features, samples = self.problem.train.columns(None)[-1].stop, len(split.train)
        rows = slice(
            *(samples + len(split.test) * end for end in (self._test_times.start, self._test_times.stop))
        )
        for window in range(self._times.start, self._times.stop):
            slab, place = divmod(window, _SLAB)
            if place == 0 or window == self._times.start:
                with np.load(self._paths[slab]) as file:
                    products = file[str(split.fold)]
            yield GramFold(products[place, :samples], products[place, rows], features, exact)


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
        content_key(own.fold, own.train, own.test)
        for own in problem.design.splits(problem.design.scheme.partition)
    ]
    readers = [
        content_key(own.reduced.key, own.reduced.starts, own.reduced.width, own.averages, samples.rows)
        for samples in (problem.train, problem.test)
        for own in samples.readers
    ]
    key = content_key(splits, readers, test_times)
    slabs = [range(start, min(start + _SLAB, windows)) for start in range(0, windows, _SLAB)]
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
        data = FromSamples(problem, workspace, region, None)
        for split in splits:
            for fold in data.folds(split, exact=True):
                products[str(split.fold)].append(np.concatenate([fold.gram, fold.quick_cross()]))
    with path.open("wb") as file:
        np.savez(file, **products)  # type: ignore[arg-type]
