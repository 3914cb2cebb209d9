"""Metrics, averaged over the repeats of a cross-validation."""

from collections.abc import Sequence

import numpy as np

from megdask.fitting.supply import FoldSupply
from megdask.numerics.metrics import Metric, Tally
from megdask.numerics.truth import Truth


class Scores:
    """`start` gives the tallies that one round's fits add to, and takes in those of the round before."""

    def __init__(self, metrics: Sequence[Metric], supply: FoldSupply, labellings: int = 1) -> None:
        self._metrics, self._supply, self._labellings = metrics, supply, labellings
        self._total = np.empty(0)
        self._round: tuple[list[Tally], np.ndarray] | None = None

    def start(self, truth: Truth, lanes: np.ndarray) -> list[Tally]:
        self._end_round()
        tallies = [Tally(metric, truth, self._supply.windows) for metric in self._metrics]
        self._round = tallies, lanes
        return tallies

    def _end_round(self) -> None:
        if self._round is not None:
            (tallies, lanes), self._round = self._round, None
            scores = np.stack([tally.scores() for tally in tallies], axis=1)
            if not self._total.size:
                self._total = np.zeros((self._supply.members * self._labellings, *scores.shape[1:]))
            self._total[lanes] += scores

    def mean(self, test_times: bool = True) -> np.ndarray:
        """(lane, metric, ..., window), and under generalization the test time unless told not to."""
        self._end_round()
        mean = self._total / self._supply.problem.design.scheme.repeats
        return mean if test_times and self._supply.generalize else mean[..., 0]
