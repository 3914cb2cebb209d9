"""Fit a fold under many labellings, each with its own nested search."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from megdask.numerics.classes import class_totals
from megdask.numerics.fold import Fold
from megdask.numerics.metrics import METRICS
from megdask.numerics.models.contract import Model
from megdask.numerics.ranking import rank_credit
from megdask.numerics.stacked.stack import Stack
from megdask.numerics.truth import Truth, targets_of

_TIE = 1e-6  # relative


class Inner(NamedTuple):
    """Each training sample's inner fold, and its weight in that fold's score."""

    folds: np.ndarray
    weights: np.ndarray


class Training:
    """A training set's (sample, labelling) labels, and what all windows share about them.

    `penalties` run from the strongest to the weakest. If there are several, `inner` splits
    the samples to choose among them.
    """

    def __init__(
        self,
        model: Model,
        penalties: Sequence[float],
        labels: np.ndarray,
        classes: int,
        inner: Inner | None = None,
    ) -> None:
        self._model, self._labels, self._classes = model, labels, classes
        self._penalties = np.repeat(np.array(penalties, float)[:, None], labels.shape[1], axis=1)
        self.absent = class_totals(labels, np.ones(len(labels)), classes) == 0
        self._searches = []
        if inner is not None and len(folds := np.unique(inner.folds)) > 1:
            self._searches = [_Search(model, penalties, labels, classes, inner, fold) for fold in folds]

    def fit(self, fold: Fold | Stack) -> tuple[np.ndarray, np.ndarray]:
        """The (row, output, labelling) decisions, and each labelling's penalty."""
        penalties = self._search(fold) if self._searches else self._penalties[0]
        return self.path(fold, penalties[None])[0], penalties

    def _search(self, fold: Fold | Stack) -> np.ndarray:
        """Each labelling's strongest penalty among those with the best score."""
        scores = np.sum([search.scores(fold) for search in self._searches], axis=0)
        best = scores.max(0)
        among_best = scores >= best - _TIE * np.abs(best)
        return self._penalties[among_best.argmax(0), 0]

    def path(self, fold: Fold | Stack, penalties: np.ndarray | None = None) -> np.ndarray:
        """(step, row, output, labelling) decisions. A class without training samples ranks last."""
        penalties = self._penalties if penalties is None else penalties
        decide: Callable = self._model.decide_stack if isinstance(fold, Stack) else self._model.decide
        decisions = np.ascontiguousarray(decide(fold, self._labels, self._classes, penalties))
        if self._classes > 2 and self.absent.any():
            decisions[:, :, self.absent] = -np.inf
        return decisions


class VectorTraining(Training):
    """Labels name rows of `vectors`. Each part is a regression with its own search, and an output."""

    def __init__(
        self, model: Model, penalties: Sequence[float], labels: np.ndarray, vectors: np.ndarray, inner: Inner
    ) -> None:
        super().__init__(model, penalties, targets_of(labels, vectors), 0, inner)
        self._parts = vectors.shape[1]

    def fit(self, fold: Fold | Stack) -> tuple[np.ndarray, np.ndarray]:
        decisions, penalties = super().fit(fold)
        return decisions.reshape(len(decisions), self._parts, -1), penalties.reshape(self._parts, -1)


class _Search:
    """One inner fold. Samples of a class that its training side lacks are left out of the score."""

    def __init__(
        self,
        model: Model,
        penalties: Sequence[float],
        labels: np.ndarray,
        classes: int,
        inner: Inner,
        fold: int,
    ) -> None:
        test = inner.folds == fold
        self._train, self._test = np.flatnonzero(~test), np.flatnonzero(test)
        self._training = Training(model, penalties, labels[~test], classes)
        self._truth = truth = Truth.pooled(labels[test], inner.weights[test], classes)
        if classes:
            absent = self._training.absent
            weights = np.where(np.take_along_axis(absent, truth.labels, axis=0), 0, truth.balanced)
            # Ranks among the classes present differ from ranks among all by this factor, and by a constant.
            rivals = classes - absent.sum(0) - 1
            scale = np.where(rivals > 0, (classes - 1) / np.maximum(rivals * weights.sum(0), 1e-12), 0)
            self._weights = (weights * scale).astype(np.float32)

    def scores(self, outer: Fold | Stack) -> np.ndarray:
        """(step, labelling); higher is better."""
        decisions = self._training.path(outer.inner(self._train, self._test))
        if self._truth.classes:
            return rank_credit(decisions, self._truth.labels, self._weights, False)
        return -METRICS["r2"].add(decisions, self._truth)
