"""The held-out labels that decisions are scored against."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from megdask.numerics.classes import class_totals
from megdask.numerics.lazy import lazy
from megdask.numerics.models.contract import one_vs_rest


@dataclass(frozen=True)
class Truth:
    """Held-out rows. `labels` is (row, labelling); `weights` sum to 1 over all folds' rows.

    Attributes
    ----------
    stimuli
        In a regression, each row's stimulus.
    vectors
        A (label, part) table. The labels then name its rows, and decisions have one output for each part.
    training_mean, whole
        Of one fold of a regression: the mean training target of each labelling, and the truth of all folds.
    """

    labels: np.ndarray
    weights: np.ndarray
    classes: int
    class_weights: np.ndarray
    contrast: np.ndarray | None = None
    stimuli: np.ndarray | None = None
    vectors: np.ndarray | None = None
    training_mean: np.ndarray | float = 0.0
    whole: "Truth | None" = None

    @classmethod
    def pooled(
        cls, labels: np.ndarray, weights: np.ndarray, classes: int, contrast: np.ndarray | None = None
    ) -> Self:
        """All rows that are scored together."""
        weights = weights / weights.sum()
        return cls(labels, weights, classes, class_totals(labels, weights, classes), contrast)

    def part(self, rows: np.ndarray, lanes: np.ndarray, training: np.ndarray | None = None) -> Self:
        """One fold's rows, under some of the labellings. A regression needs its `training` labels too."""
        labels, totals = self.labels[rows].take(lanes, 1), self.class_weights.take(lanes, 1)
        part = replace(self, labels=labels, weights=self.weights[rows], class_weights=totals)
        if self.stimuli is None or training is None:
            return part
        mean = targets_of(training, self.vectors).mean(0)
        return replace(part, stimuli=self.stimuli[rows], training_mean=mean, whole=self)

    def alone(self) -> Self:
        """One fold's rows, scored without the other folds."""
        alone = self.pooled(self.labels, self.weights, self.classes, self.contrast)
        return replace(self, weights=alone.weights, class_weights=alone.class_weights, whole=None)

    @lazy
    def by_part(self) -> Self:
        """The truth of numbers in which each part of each labelling's vectors is a labelling."""
        return replace(self, labels=targets_of(self.labels, self.vectors), vectors=None, whole=None)

    @lazy
    def stimulus_count(self) -> int:
        return len(self.labels if self.stimuli is None else np.unique(self.stimuli))

    @lazy
    def mean(self) -> np.ndarray:
        """Of each labelling's numbers."""
        return self.weights @ self.labels / self.weights.sum()

    @lazy
    def variance(self) -> np.ndarray:
        """NaN where they are constant, as in a fold of one stimulus."""
        variance = self.weights @ (self.labels - self.mean) ** 2 / self.weights.sum()
        return np.where((self.labels != self.labels[0]).any(axis=0), variance, np.nan)

    @lazy
    def plain(self) -> np.ndarray:
        """(row, labelling) weights."""
        return np.repeat(self.weights[:, None].astype(np.float32), self.labels.shape[1], axis=1)

    @lazy
    def balanced(self) -> np.ndarray:
        """(row, labelling) weights under which each class counts equally."""
        class_weight = np.take_along_axis(self.class_weights, self.labels, axis=0)
        return (self.weights[:, None] / class_weight / (self.class_weights > 0).sum(0)).astype(np.float32)

    @lazy
    def auc_shares(self) -> np.ndarray:
        """AUC = 1/2 + sum_ij positive_i w_j sign(d_i - d_j) / (2 W+ W-), averaged over the outputs."""
        positive = one_vs_rest(self.labels, self.classes) * self.weights[:, None, None]
        pairs = positive.sum(0) * (self.weights.sum() - positive.sum(0))
        return positive / np.where(pairs > 1e-15, 2 * pairs * positive.shape[1], np.inf)


def targets_of(labels: np.ndarray, vectors: np.ndarray | None) -> np.ndarray:
    """The numbers that (row, labelling) labels stand for: with vectors, (row, part x labelling)."""
    return (
        labels
        if vectors is None
        else vectors[labels].transpose(0, 2, 1).reshape(len(labels), -1).astype(float)
    )
