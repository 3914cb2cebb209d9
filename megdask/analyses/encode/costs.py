"""Estimates of an encoding's time and memory, for cutting it into tasks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from megdask.plan.axes import separate_dims
from megdask.plan.stages import Cost

# On one core: of a call, and then of each element of the work.
_TASK_SECONDS, _CALL_SECONDS, _MATCH_SECONDS = 0.01, 5e-4, 2e-4
_SCALING_SECONDS, _SUM_SECONDS, _COSINE_SECONDS = 4e-9, 1e-9, 1e-8
_EIGEN_SECONDS, _GRAM_SECONDS, _PRODUCT_SECONDS = 2.5e-10, 6e-11, 2e-11


@dataclass(frozen=True)
class Workload:
    """The size of the largest subject. `rows` are its distinct vectors, and `models` the fits per labelling.

    `matched` outputs get a metric of vectors. Where `shares_axes`, all permutations of a block have one
    factorisation.
    """

    samples: int
    rows: int
    predictors: int
    features: int
    splits: int
    inner_folds: int
    bands: int
    matched: int
    shares_axes: bool
    models: int = 1

    def cost(self, block: Mapping[str, int]) -> Cost:
        cells = math.prod(block[dim] for dim in separate_dims(block))
        targets, labellings = block["time"] * self.features, block.get("permutation", 1)
        factorings = 1 if self.shares_axes else labellings
        scaling = _SCALING_SECONDS * self.samples * targets
        split = scaling + factorings * self._factoring() + labellings * self._fit(block["time"])
        seconds = _TASK_SECONDS + cells * self.models * self.splits * split
        scores = 8 * cells * labellings * targets
        return Cost(seconds, self._memory(targets, labellings) + scores)

    @property
    def _axes(self) -> int:
        return min(self.rows, self.predictors)

    @property
    def _passes(self) -> int:
        return self.bands * (1 + self.inner_folds)

    def _factoring(self) -> float:
        gram = _GRAM_SECONDS * self._axes * self.rows * self.predictors
        return self._passes * (_CALL_SECONDS + _EIGEN_SECONDS * self._axes**3 + gram)

    def _fit(self, windows: int) -> float:
        """The seconds of one labelling in one split."""
        products = _PRODUCT_SECONDS * self._passes * self._axes * (self.rows + self._axes)
        sums = _SUM_SECONDS * (1 + self.inner_folds) * self.samples
        matching = _MATCH_SECONDS + _COSINE_SECONDS * windows * (self.rows / self.splits) ** 2
        return _CALL_SECONDS + windows * self.features * (products + sums) + self.matched * matching

    def _memory(self, targets: int, labellings: int) -> int:
        signal, tallies = 40 * self.samples * targets, 80 * labellings * self.models * targets
        axes = 12 * self._axes * (self.rows + 3 * self._axes)
        return signal + tallies + axes
