"""Scores as sums over folds, for all test times and labellings at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from megdask.numerics import matching, regression
from megdask.numerics.ranking import confusions, rank_credit, rank_sums
from megdask.numerics.truth import Truth


@dataclass(frozen=True)
class Metric:
    """`add` gives a fold's (..., time, labelling) sums; `finish` makes the score from their total.

    `chance` is what the same decisions would score against unrelated labels: a function of the number of
    classes where that settles it, and else a metric of its own. A score lies within `limits`. Figures call it
    by its `title`, or else by its name.
    """

    add: Callable[[np.ndarray, Truth], np.ndarray]
    chance: "Callable[[int], float] | Metric | None" = None
    finish: Callable[[np.ndarray, Truth], np.ndarray] = lambda total, _: total
    limits: tuple[float, float] = (-np.inf, np.inf)
    title: str = ""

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


def _shares(total: np.ndarray, truth: Truth) -> np.ndarray:
    return total / np.where(truth.class_weights > 0, truth.class_weights, np.nan)[:, None, None]


def _ratio(total: np.ndarray, _: Truth) -> np.ndarray:
    return total[0] / np.where(total[1] > 0, total[1], np.nan)


def _by_part(
    add: Callable, chance: Callable[[int], float] | Metric | None, finish: Callable, **shown: Any
) -> Metric:
    """A metric of numbers, which for vectors is the mean over the parts that vary."""

    def add_parts(decisions: np.ndarray, truth: Truth) -> np.ndarray:
        if truth.vectors is None:
            return add(decisions, truth)
        sums = add(decisions.reshape(*decisions.shape[:2], 1, -1), truth.by_part)
        return sums.reshape(*sums.shape[:-1], *decisions.shape[2:]).swapaxes(-2, -3)

    def finish_parts(total: np.ndarray, truth: Truth) -> np.ndarray:
        if truth.vectors is None:
            return finish(total, truth)
        parts, times, lanes = total.shape[-3:]
        scores = finish(total.swapaxes(-2, -3).reshape(*total.shape[:-3], times, -1), truth.by_part)
        scores = scores.reshape(times, parts, lanes)
        return _ratio(np.stack([np.nansum(scores, axis=1), np.isfinite(scores).sum(axis=1)]), truth)

    return Metric(add_parts, chance, finish_parts, **shown)


SHARE, CORRELATION = (0.0, 1.0), (-1.0, 1.0)
METRICS = {
    "rank_accuracy": Metric(
        lambda d, truth: rank_credit(d, truth.labels, truth.balanced, False), lambda _: 0.5, limits=SHARE
    ),
    "accuracy": Metric(
        lambda d, truth: rank_credit(d, truth.labels, truth.plain, True),
        Metric(_choices, finish=lambda choices, truth: _unrelated_hits(choices, truth).sum(0)),
        limits=SHARE,
    ),
    "balanced_accuracy": Metric(
        lambda d, truth: rank_credit(d, truth.labels, truth.balanced, True), lambda n: 1 / n, limits=SHARE
    ),
    "auc": Metric(_auc, lambda _: 0.5, lambda total, _: 0.5 + total[0] / total[1], SHARE, "ROC AUC"),
    "f1": Metric(_f1_counts, Metric(_choices, finish=_unrelated_f1), _f1, SHARE, "F1 score"),
    "binding": Metric(_binding, lambda _: 0.5, limits=SHARE, title="binding accuracy"),
    "r": _by_part(regression.r_sums, lambda _: 0.0, regression.r, limits=CORRELATION, title="Pearson r"),
    "r2": _by_part(
        regression.squared_error,
        _by_part(regression.moments, None, regression.unrelated_r2),
        regression.r2,
        limits=(-np.inf, 1),
        title="R²",
    ),
    "two_vs_two": Metric(matching.two_vs_two, lambda _: 0.5, _ratio, SHARE),
    "retrieval": Metric(matching.retrieval, lambda _: 0.5, _ratio, SHARE),
    "angular": Metric(matching.angular, Metric(matching.unrelated_angular), limits=CORRELATION),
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

    def add(self, windows: slice, decisions: np.ndarray, truth: Truth, lanes: np.ndarray) -> None:
        """Count one split's (window x test time, row, output, labelling) decisions."""
        sums, every = self._metric.add(decisions, truth), self._truth.labels.shape[1]
        sums = sums.reshape(*sums.shape[:-2], windows.stop - windows.start, -1, len(lanes))
        if not self._totals.size:
            self._totals = np.zeros((*sums.shape[:-3], self._windows, sums.shape[-2], every))
        self._totals[..., windows, :, :][..., slice(None) if len(lanes) == every else lanes] += sums

    def scores(self) -> np.ndarray:
        """(labelling, ..., window, time)"""
        *leading, windows, times, lanes = self._totals.shape
        scores = self._metric.finish(self._totals.reshape(*leading, windows * times, lanes), self._truth)
        scores = scores.reshape(*scores.shape[:-2], windows, times, lanes)
        return np.moveaxis(scores, -1, 0)
