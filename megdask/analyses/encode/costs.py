"""Estimates of an encoding's time and memory, for cutting it into tasks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from megdask.plan.axes import separate_dims
from megdask.plan.stages import Cost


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
        axes, passes = min(self.rows, self.predictors), self.bands * (1 + self.inner_folds)
        factoring = passes * (5e-4 + 2.5e-10 * axes**3 + 6e-11 * axes * self.rows * self.predictors)
        products = 2e-11 * passes * axes * (self.rows + axes) + 1e-9 * (1 + self.inner_folds) * self.samples
        matching = self.matched * (2e-4 + 1e-8 * block["time"] * (self.rows / self.splits) ** 2)
        fit = 5e-4 + targets * products + matching
        factorings = 1 if self.shares_axes else labellings
        split = 4e-9 * self.samples * targets + factorings * factoring + labellings * fit
        memory = targets * (40 * self.samples + 80 * labellings * self.models) + 12 * axes * (
            self.rows + 3 * axes
        )
        return Cost(
            0.01 + cells * self.models * self.splits * split, memory + 8 * cells * labellings * targets
        )
