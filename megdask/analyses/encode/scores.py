"""From the predictions of every target to a score for each channel, source, ROI or centre."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from megdask.analyses.encode.targets import Targets
from megdask.numerics.metrics import METRICS, Metric
from megdask.numerics.truth import Truth

OF_VECTORS = (METRICS["two_vs_two"], METRICS["retrieval"])
"""The metrics that take an output's features together. The others are means over them."""


@dataclass(frozen=True)
class Outputs:
    """What gets a score: for each, which of a subject's `channels` it has. Those may be sources.

    A window's features run over the channels, as often as each has values.
    """

    members: tuple[np.ndarray, ...]
    channels: int

    def features(self, output: int, count: int) -> np.ndarray:
        """An output's among a window's `count` features."""
        return (np.arange(0, count, self.channels)[:, None] + self.members[output]).ravel()

    @cached_property
    def _membership(self) -> csr_array:
        ends = np.cumsum([0, *map(len, self.members)])
        entries = np.ones(ends[-1]), np.concatenate(self.members), ends
        return csr_array(entries, shape=(len(self.members), self.channels))

    def means(self, scores: np.ndarray) -> np.ndarray:
        """(window, feature) -> (output, window), over the features that have a score."""
        scores = scores.reshape(len(scores), -1, self.channels)
        sums, counts = (
            self._membership @ each.sum(1).T for each in (np.nan_to_num(scores), np.isfinite(scores))
        )
        return sums / np.where(counts > 0, counts, np.nan)


class Tallies:
    """Some metrics' sums over the folds of one partition, for one model."""

    def __init__(self, metrics: Sequence[Metric], outputs: Outputs) -> None:
        self._metrics, self._outputs = metrics, outputs
        self._totals: list = [0.0] * len(metrics)

    def add(self, predictions: np.ndarray, targets: Targets) -> None:
        """One fold's z-scored (row, target) predictions."""
        decisions = targets.in_common_unit(predictions)
        for number, metric in enumerate(self._metrics):
            if metric in OF_VECTORS:
                self._totals[number] += self._by_output(metric, predictions, targets)
            else:
                self._totals[number] += metric.add(decisions, targets.truth)

    def _by_output(self, metric: Metric, predictions: np.ndarray, targets: Targets) -> np.ndarray:
        """(2, output, window)"""
        by_window = predictions.reshape(len(predictions), targets.windows, -1)
        sums = np.zeros((2, len(self._outputs.members), targets.windows))
        for output in range(sums.shape[1]):
            if len(features := self._outputs.features(output, by_window.shape[2])):
                decisions = by_window[:, :, features].swapaxes(1, 2)[None]
                sums[:, output] = metric.add(decisions, targets.truth_of(features))[:, 0]
        return sums

    def scores(self, whole: Truth, windows: int) -> np.ndarray:
        """(metric, output, window). `whole` has the held-out signal of all folds."""
        finished = [
            metric.finish(total, whole) for metric, total in zip(self._metrics, self._totals, strict=True)
        ]
        return np.stack(
            [
                scores if metric in OF_VECTORS else self._outputs.means(scores.reshape(windows, -1))
                for metric, scores in zip(self._metrics, finished, strict=True)
            ]
        )
