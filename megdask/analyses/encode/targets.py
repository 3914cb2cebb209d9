"""One fold of the signal, as the targets of a ridge: every feature of every window, side by side."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from megdask.design.design import Samples, Split
from megdask.features.chain import ChainedFolds
from megdask.numerics.fold import ScaledFold
from megdask.numerics.truth import Truth


class Scaling(NamedTuple):
    """Each target's mean and standard deviation. That of a constant one is 0."""

    mean: np.ndarray
    deviation: np.ndarray


class Targets:
    """`train` (sample, target) is z-scored. Targets run over features within windows.

    Scores that pool the folds need one unit for all of them: that of `common`, by default this fold's.
    """

    def __init__(
        self, folds: ChainedFolds, windows: int, split: Split, samples: Samples, common: Scaling | None = None
    ) -> None:
        for window, (train, test) in enumerate(folds.unscaled(split.train, split.test)):
            if window == 0:
                shape = windows, train.shape[1]
                scores = np.empty((len(train), *shape), np.float32)
                held_out, moments = np.empty((len(test.raw), *shape)), np.empty((2, *shape))
            fold = ScaledFold(train, np.arange(len(train)), test, exact=True)
            scores[:, window], held_out[:, window] = fold.train, test.raw
            moments[:, window] = fold.mean, _inverse(fold.scale)
        self.train, self._test = scores.reshape(len(scores), -1), held_out.reshape(len(held_out), -1)
        self.scaling, self.windows = Scaling(*moments.reshape(2, -1)), windows
        self.common = common or Scaling(
            self.scaling.mean, np.where(self.scaling.deviation > 0, self.scaling.deviation, 1)
        )
        self._weights = samples.weights[split.test] / samples.weights.sum()
        self._stimuli = samples.cases[split.test]

    @cached_property
    def _to_common(self) -> Scaling:
        offset = (self.scaling.mean - self.common.mean) / self.common.deviation
        return Scaling(
            offset.astype(np.float32), (self.scaling.deviation / self.common.deviation).astype(np.float32)
        )

    def in_common_unit(self, predictions: np.ndarray) -> np.ndarray:
        """Z-scored (row, target) predictions as the decisions that `truth` goes with."""
        decisions = predictions * self._to_common.deviation
        decisions += self._to_common.mean
        return decisions[None, :, None]

    @cached_property
    def truth(self) -> Truth:
        """The held-out signal, with each target as a labelling."""
        labels = (self._test - self.common.mean) / self.common.deviation
        return Truth(labels, self._weights, 0, np.empty(0), None, self._stimuli, None, self._to_common.mean)

    @cached_property
    def _z_scores(self) -> np.ndarray:
        scores = (self._test - self.scaling.mean) * _inverse(self.scaling.deviation)
        return scores.reshape(len(scores), self.windows, -1)

    def truth_of(self, features: np.ndarray) -> Truth:
        """The z-scores of some features as one vector, with each window as a labelling."""
        vectors = self._z_scores[:, :, features].reshape(-1, len(features))
        return replace(self.truth, labels=np.arange(len(vectors)).reshape(-1, self.windows), vectors=vectors)


def _inverse(values: np.ndarray) -> np.ndarray:
    return 1 / np.where(values > 0, values, np.inf)
