"""Where a task gets its folds: from the reduced samples, or from Gram matrices that other analyses share."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from megdask.analyses.decode.problem import Problem, Split
from megdask.analyses.plan import Cost, Preparation, Region, Workspace
from megdask.analyses.reduce import content_key
from megdask.numerics.fold import Fold, GramFold, ScaledFold, TestRows

_SLAB = 8  # windows per file of Gram matrices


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
        self._products: list[dict[int, np.ndarray]] = []
        for slab in range(region["time"].start // _SLAB, (region["time"].stop - 1) // _SLAB + 1):
            with np.load(workspace.path(keys[slab])) as file:
                stored = {int(fold): products for fold, products in file.items()}
            windows = range(
                max(region["time"].start - slab * _SLAB, 0), min(region["time"].stop - slab * _SLAB, _SLAB)
            )
            self._products += [{fold: products[w] for fold, products in stored.items()} for w in windows]

    def folds(self, split: Split, exact: bool) -> Iterator[Fold]:
        features, samples = self.problem.train.columns(None)[-1].stop, len(split.train)
        for products in self._products:
            yield GramFold(products[split.fold][:samples], products[split.fold][samples:], features, exact)


def store_grams(
    problem: Problem, windows: int, inputs: tuple[Preparation, ...], window_cost: Cost, size: int
) -> tuple[Preparation, ...]:
    """The preparations of each fold's `gram` and `cross`. They depend on no label, model or metric."""
    splits = [content_key(own.fold, own.train, own.test) for own in problem.splits(problem.scheme.partition)]
    readers = [
        content_key(own.reduced.key, own.reduced.starts, own.reduced.width, own.averages, samples.rows)
        for samples in (problem.train, problem.test)
        for own in samples.readers
    ]
    key = content_key(splits, readers)
    cost = Cost(_SLAB * window_cost.seconds, window_cost.memory)
    slabs = [range(start, min(start + _SLAB, windows)) for start in range(0, windows, _SLAB)]
    return tuple(
        Preparation(
            "gram", content_key(key, slab), partial(_write, problem, slab), cost, size // len(slabs), inputs
        )
        for slab in slabs
    )


def _write(problem: Problem, windows: range, workspace: Workspace, path: Path) -> None:
    splits = list(problem.splits(problem.scheme.partition))
    products: dict[str, list[np.ndarray]] = {str(split.fold): [] for split in splits}
    for window in windows:
        data = FromSamples(problem, workspace, {"time": slice(window, window + 1)}, None)
        for split in splits:
            (fold,) = data.folds(split, exact=True)
            products[str(split.fold)].append(np.concatenate([fold.gram, fold.cross]))
    with path.open("wb") as file:
        np.savez(file, **products)  # type: ignore[arg-type]
