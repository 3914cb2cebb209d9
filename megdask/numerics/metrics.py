"""Scores as sums over folds, for all test times and labellings at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from megdask.numerics.classes import class_totals
from megdask.numerics.models.contract import one_vs_rest
from megdask.numerics.ranking import confusions, rank_credit, rank_sums

FEWEST_FOR_R = 4  # stimuli in each fold
_ROUNDING = 1e-12  # a variance below this share of the mean square


@dataclass(frozen=True)
class Truth:
    """Held-out rows. `labels` is (row, labelling); `weights` sum to 1 over all folds' rows.

    One fold of a regression also has its number of `stimuli`, and each labelling's `training_mean`.
    """

    labels: np.ndarray
    weights: np.ndarray
    classes: int
    class_weights: np.ndarray
    contrast: np.ndarray | None = None
    stimuli: int = 0
    training_mean: np.ndarray | float = 0.0

    @classmethod
    def pooled(
        cls, labels: np.ndarray, weights: np.ndarray, classes: int, contrast: np.ndarray | None = None
    ) -> Self:
        """All rows that are scored together."""
        weights = weights / weights.sum()
        return cls(labels, weights, classes, class_totals(labels, weights, classes), contrast)

    def part(self, rows: np.ndarray, lanes: np.ndarray) -> Self:
        """One fold's rows, under some of the labellings."""
        labels, totals = self.labels[rows].take(lanes, 1), self.class_weights.take(lanes, 1)
        return replace(self, labels=labels, weights=self.weights[rows], class_weights=totals)

    def alone(self) -> Self:
        """One fold's rows, scored without the other folds."""
        alone = self.pooled(self.labels, self.weights, self.classes, self.contrast)
        return replace(alone, stimuli=self.stimuli, training_mean=self.training_mean)

    @cached_property
    def plain(self) -> np.ndarray:
        """(row, labelling) weights."""
        return np.repeat(self.weights[:, None].astype(np.float32), self.labels.shape[1], axis=1)

    @cached_property
    def balanced(self) -> np.ndarray:
        """(row, labelling) weights under which each class counts equally."""
        class_weight = np.take_along_axis(self.class_weights, self.labels, axis=0)
        return (self.weights[:, None] / class_weight / (self.class_weights > 0).sum(0)).astype(np.float32)

    @cached_property
    def auc_shares(self) -> np.ndarray:
        """AUC = 1/2 + sum_ij positive_i w_j sign(d_i - d_j) / (2 W+ W-), averaged over the outputs."""
        positive = one_vs_rest(self.labels, self.classes) * self.weights[:, None, None]
        pairs = positive.sum(0) * (self.weights.sum() - positive.sum(0))
        return positive / np.where(pairs > 1e-15, 2 * pairs * positive.shape[1], np.inf)


@dataclass(frozen=True)
class Metric:
    """`add` gives a fold's (..., time, labelling) sums; `finish` makes the score from their total.

    `chance` is what the same decisions would score against unrelated labels: a function of the number of
    classes where that settles it, and else a metric of its own.
    """

    add: Callable[[np.ndarray, Truth], np.ndarray]
    chance: "Callable[[int], float] | Metric | None" = None
    finish: Callable[[np.ndarray, Truth], np.ndarray] = lambda total, _: total

    def of(self, decisions: np.ndarray, truth: Truth) -> np.ndarray:
        """The (..., time, labelling) score of rows that make up all of `truth`."""
        return self.finish(self.add(decisions, truth), truth)

    @property
    def expected(self) -> "Metric":
        """`chance`, in either case as a metric."""
        chance = self.chance
        assert chance is not None
        if isinstance(chance, Metric):
            return chance
        return Metric(
            lambda decisions, _: np.zeros((len(decisions), decisions.shape[-1])),
            finish=lambda total, truth: total + chance(truth.classes),
        )


def per_class(decisions: np.ndarray) -> np.ndarray:
    """One decision per class along the last axis but one: two classes have (-d, d)."""
    return np.concatenate([-decisions, decisions], axis=-2) if decisions.shape[-2] == 1 else decisions


def _auc(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    sums = rank_sums(decisions, truth.weights, truth.auc_shares)
    return np.stack([sums, np.ones_like(sums)])


def _f1_counts(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    counts = confusions(decisions, truth.labels, truth.weights, truth.classes)
    return np.stack([np.einsum("cc...->c...", counts), counts.sum(0)])


def _f1(total: np.ndarray, truth: Truth) -> np.ndarray:
    hits, either = total[0], total[1] + truth.class_weights[:, None]
    return (2 * hits / np.where(either > 0, either, 1)).sum(0) / (either > 0).sum(0)


def _binding(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    assert truth.contrast is not None
    both = np.stack([truth.contrast[truth.labels], truth.labels], axis=1)
    duel = np.ascontiguousarray(np.take_along_axis(per_class(decisions), both[None], axis=2))
    return rank_credit(duel, np.ones_like(truth.labels), truth.plain, False)


def _choices(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """(class, time, labelling): the weight of the rows that get each class."""
    return confusions(decisions, np.zeros_like(truth.labels), truth.weights, 1)[0]


def _unrelated_hits(choices: np.ndarray, truth: Truth) -> np.ndarray:
    return choices * truth.class_weights[:, None]


def _unrelated_f1(choices: np.ndarray, truth: Truth) -> np.ndarray:
    return _f1(np.stack([_unrelated_hits(choices, truth), choices]), truth)


def _moments(predicted: np.ndarray, truth: Truth) -> np.ndarray:
    return np.stack([truth.weights @ terms for terms in (predicted, predicted**2, predicted * truth.labels)])


def _variance(truth: Truth) -> np.ndarray:
    """NaN where the labels are constant, as in a fold of one stimulus."""
    variance = truth.weights @ (truth.labels - truth.weights @ truth.labels) ** 2
    return np.where(np.ptp(truth.labels, axis=0) > 0, variance, np.nan)


def _correlation(moments: np.ndarray, truth: Truth) -> np.ndarray:
    mean, square, product = moments
    variance = square - mean**2
    spread = np.sqrt(np.where(variance > _ROUNDING * square, variance, np.inf) * _variance(truth))
    return (product - mean * (truth.weights @ truth.labels)) / spread


def _r_sums(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """The fold's moments, its own correlation (NaN if it has too few stimuli or one value), and a count."""
    deviations = decisions[:, :, 0].astype(np.float64) - np.float32(truth.training_mean)
    moments, share = _moments(deviations, truth), truth.weights.sum()
    within = _correlation(moments / share, replace(truth, weights=truth.weights / share))
    within = within if truth.stimuli >= FEWEST_FOR_R else np.full_like(within, np.nan)
    return np.stack([*moments, within, np.ones_like(within)])


def _r(total: np.ndarray, truth: Truth) -> np.ndarray:
    """The mean over folds; where one has no correlation, that of all predictions less their training mean.

    With the means left in, a weak model would predict the opposite of each fold's mean.
    """
    moments, (within, folds) = total[:3], total[3:]
    return np.where(np.isnan(within), _correlation(moments, truth), within / folds)


def _prediction_sums(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    predicted = decisions[:, :, 0].astype(np.float64)
    return np.stack([truth.weights @ predicted, truth.weights @ predicted**2])


def _unrelated_r2(total: np.ndarray, truth: Truth) -> np.ndarray:
    (mean, square), target_mean = total, truth.weights @ truth.labels
    return -(square - 2 * mean * target_mean + target_mean**2) / _variance(truth)


def _squared_error(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    return truth.weights @ (decisions[:, :, 0] - truth.labels) ** 2


def _shares(total: np.ndarray, truth: Truth) -> np.ndarray:
    return total / np.where(truth.class_weights > 0, truth.class_weights, np.nan)[:, None, None]


METRICS = {
    "rank_accuracy": Metric(
        lambda d, truth: rank_credit(d, truth.labels, truth.balanced, False), lambda _: 0.5
    ),
    "accuracy": Metric(
        lambda d, truth: rank_credit(d, truth.labels, truth.plain, True),
        Metric(_choices, finish=lambda choices, truth: _unrelated_hits(choices, truth).sum(0)),
    ),
    "balanced_accuracy": Metric(
        lambda d, truth: rank_credit(d, truth.labels, truth.balanced, True), lambda n: 1 / n
    ),
    "auc": Metric(_auc, lambda _: 0.5, lambda total, _: 0.5 + total[0] / total[1]),
    "f1": Metric(_f1_counts, Metric(_choices, finish=_unrelated_f1), _f1),
    "binding": Metric(_binding, lambda _: 0.5),
    "r": Metric(_r_sums, lambda _: 0.0, _r),
    "r2": Metric(
        _squared_error,
        Metric(_prediction_sums, finish=_unrelated_r2),
        lambda total, truth: 1 - total / _variance(truth),
    ),
    "confusion": Metric(
        lambda d, truth: confusions(d, truth.labels, truth.weights, truth.classes),
        Metric(_choices, finish=lambda choices, truth: np.stack([choices] * truth.classes)),
        _shares,
    ),
}


class Tally:
    """One metric's running sums for a block of windows."""

    def __init__(self, metric: Metric, truth: Truth, windows: int) -> None:
        self._metric, self._truth, self._windows = metric, truth, windows
        self._totals: np.ndarray = np.empty(0)

    def add(self, window: int, decisions: np.ndarray, truth: Truth, lanes: np.ndarray) -> None:
        """Count one fold's (time, row, output, labelling) decisions."""
        sums, every = self._metric.add(decisions, truth), self._truth.labels.shape[1]
        if not self._totals.size:
            self._totals = np.zeros((self._windows, *sums.shape[:-1], every))
        self._totals[window][..., slice(None) if len(lanes) == every else lanes] += sums

    def scores(self) -> np.ndarray:
        """(labelling, ..., window, time)"""
        scores = np.stack([self._metric.finish(total, self._truth) for total in self._totals], axis=-3)
        return np.moveaxis(scores, -1, 0)
