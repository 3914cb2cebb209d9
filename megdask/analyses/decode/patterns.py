"""What one linear model, fitted to all samples, says of the channels: its patterns and its weights."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from megdask.features.chain import ChainedFolds
from megdask.features.signals import SIGNALS
from megdask.fitting.decoder import Decoder
from megdask.fitting.problem import Problem
from megdask.numerics.fold import TestRows
from megdask.numerics.metrics import per_class
from megdask.numerics.training import Inner
from megdask.plan.stages import Region, Workspace

_PROBES = 2048  # features whose weights are read off one fit
_STEP = 1024  # standard deviations, so that the intercept costs a float32 decision no digits

Decide = Callable[[np.ndarray], np.ndarray]
"""(row, feature) samples -> (row, label) decisions"""


def _models(
    decoder: Decoder, problem: Problem, workspace: Workspace, windows: slice
) -> Iterator[tuple[np.ndarray, Decide]]:
    """Each window's (sample, feature) values, and the model of them all."""
    inner = Inner(problem.design.inner_folds_of_all(decoder.model.inner_folds), problem.design.train.weights)
    training = decoder.training(problem, problem.design.labellings(None)[0], inner)
    chained = ChainedFolds(problem.chain, problem.train, problem.train, workspace, windows)
    every = np.arange(problem.train.samples)
    for values, _ in chained.unscaled(every, every[:1]):

        def decide(rows: np.ndarray, values: np.ndarray = values) -> np.ndarray:
            decisions = training.fit(chained.fold(values, TestRows(rows), every, exact=True))[0]
            return (per_class(decisions) if decoder.classes else decisions)[:, :, 0].astype(np.float64)

        yield values.astype(np.float64), decide


def _pattern(values: np.ndarray, decide: Decide, regression: bool) -> np.ndarray:
    """(label, feature). Haufe et al. 2014: cov(X) w = cov(X, Xw), so cov(X) is never formed."""
    decisions = decide(values)
    decisions -= decisions.mean(0)
    if regression:  # per standard deviation of the prediction, so that the target's unit drops out
        deviations = decisions.std(0, ddof=1)
        decisions /= np.where(deviations > 0, deviations, 1)
    return decisions.T @ (values - values.mean(0)) / (len(values) - 1)


def _weights(values: np.ndarray, decide: Decide) -> tuple[np.ndarray, np.ndarray]:
    """(label, feature) and (label,), read off the decisions at the mean and one step along each feature."""
    mean, deviation = values.mean(0), values.std(0)
    steps, slopes = _STEP * np.where(deviation > 0, deviation, 1), []
    for features in np.array_split(np.arange(len(mean)), 1 + len(mean) // _PROBES):
        probes = np.tile(mean, (len(features) + 1, 1))
        probes[np.arange(len(features)), features] += steps[features]
        decisions = decide(probes)
        slopes.append((decisions[:-1] - decisions[-1]) / steps[features, None])
    weights = np.concatenate(slopes).T
    return weights, decisions[-1] - weights @ mean


@dataclass(frozen=True)
class WholeFit:
    """Computes one subject's, or the concatenation's, `pattern`, `weight` and `intercept`.

    `columns` gives each subject's channels among all `channels`.
    """

    decoder: Decoder
    columns: list[np.ndarray]
    channels: int
    wanted: tuple[str, ...]
    average: bool

    def __call__(self, workspace: Workspace, cell: Region) -> Mapping[str, np.ndarray]:
        problem, regression = self.decoder.problem(cell), not self.decoder.classes
        if SIGNALS[problem.chain.signal].component_patterns:
            return {"pattern": self._of_components(problem, workspace, cell)}
        patterns, weights = [], []
        for values, decide in _models(self.decoder, problem, workspace, cell["time"]):
            if "pattern" in self.wanted:
                patterns.append(_pattern(values, decide, regression))
            if "weight" in self.wanted:
                weights.append(_weights(values, decide))
        parts = {}
        if patterns:
            parts["pattern"] = self._by_channel(patterns, problem, cell).mean(-3)
        if weights:
            by_sample = self._by_channel([weight for weight, _ in weights], problem, cell)
            parts["weight"] = by_sample[..., 0, :, :] if self.average else by_sample
            parts["intercept"] = np.stack([intercept for _, intercept in weights], axis=-1)
        return parts

    def _columns_of(self, cell: Region) -> list[np.ndarray]:
        """Of the cell's subject, or of all in a concatenation."""
        return self.columns[cell.get("subject", slice(None))]

    def _of_components(self, problem: Problem, workspace: Workspace, cell: Region) -> np.ndarray:
        """([subject], component, channel, window); NaN for components beyond the data's rank."""
        of_block = SIGNALS[problem.chain.signal].component_patterns
        assert of_block is not None
        components, labels = int(problem.chain.components or 0), problem.design.labellings(None)[0][:, 0]
        windows = problem.train.load(workspace, cell["time"])
        subjects = list(zip(problem.train.blocks(), self._columns_of(cell), strict=True))
        patterns = np.full((len(subjects), components, self.channels, len(windows)), np.nan)
        for pattern, ((block,), columns) in zip(patterns, subjects, strict=True):
            for window, values in enumerate(windows):
                found = of_block(values, labels, block, components)
                pattern[: len(found), columns, window] = found
        return patterns[0] if "subject" in cell else patterns

    def _by_channel(self, windows: list[np.ndarray], problem: Problem, cell: Region) -> np.ndarray:
        """Each window's (label, feature) -> ([subject], label, sample of the window, channel, window)"""
        values, subjects = np.stack(windows, axis=-1), []
        for features, columns in zip(problem.train.columns(), self._columns_of(cell), strict=True):
            part = values[:, features].reshape(len(values), -1, len(columns), len(windows))
            subjects.append(np.full((*part.shape[:2], self.channels, len(windows)), np.nan))
            subjects[-1][:, :, columns] = part
        return subjects[0] if "subject" in cell else np.stack(subjects)
