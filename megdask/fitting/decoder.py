"""Cross-validation of a block of windows under a block of labellings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from megdask.design.binding import balanced_splits
from megdask.design.design import Split
from megdask.design.scheme import Partition
from megdask.features.across import StackedFeatures
from megdask.features.places import Places
from megdask.features.reader import Features
from megdask.fitting.grams import FromGrams
from megdask.fitting.problem import Problem
from megdask.fitting.supply import FoldSupply, FromChain, FromSamples
from megdask.numerics.fold import Fold
from megdask.numerics.models.contract import Model
from megdask.numerics.models.table import MODELS
from megdask.numerics.pace import paced
from megdask.numerics.stacked.stack import is_tiny
from megdask.numerics.training import Inner, Training, VectorTraining
from megdask.numerics.truth import Truth
from megdask.plan.cells import frequency_of
from megdask.plan.stages import Region, Workspace
from megdask.spec.model import ModelSpec


def load_model(spec: ModelSpec) -> Model:
    """The model that a spec names."""
    if spec.estimator is not None:
        from megdask.numerics.models.estimator import from_estimator  # scikit-learn is slow to import

        return from_estimator(spec.estimator)
    return MODELS[spec.name]


class Step(NamedTuple):
    """One window of one split, ready to fit, for some of a round's labellings."""

    window: int
    split: Split
    fold: Fold
    training: Training
    truth: Truth
    lanes: np.ndarray


class Round(NamedTuple):
    """One partition: the labellings that it serves, their held-out labels, and its fits."""

    repeat: int
    lanes: np.ndarray
    truth: Truth
    steps: Iterator[Step]


@dataclass(frozen=True)
class Decoder:
    """All that a worker needs of a decoding. `classes` is 0 in a regression, and 2 if there are `pairs`.

    `grams` has the keys of the stored Gram matrices, if there are any. Where labels are also `permuted`, the
    true ones take the null's solver, so that a permutation test compares like with like.
    """

    model: ModelSpec
    metrics: tuple[str, ...]
    classes: int
    contrast: np.ndarray | None
    problems: tuple[Problem, ...]
    pairs: np.ndarray | None
    places: Places
    grams: tuple[str, ...] = ()
    permuted: bool = False
    generalize: bool = False
    by_frequency: bool = False

    def problem(self, cell: Region) -> Problem:
        """That of one subject, pair of classes, place and frequency."""
        problem = self.problems[cell["subject"].start if "subject" in cell else 0]
        if self.pairs is not None and "pair" in cell:
            problem = problem.between(*self.pairs[cell["pair"].start])
        return problem.at(self.places.at(cell), frequency_of(cell))

    def training_features(self) -> Iterator[Features]:
        """Those of each subject and place, at one frequency."""
        for problem in self.problems:
            for place in self.places.names or [None]:
                yield problem.train.at(place, 0 if self.by_frequency else None)

    @property
    def shares_folds(self) -> bool:
        """Whether, in every subject, one fold's work serves all labellings."""
        return all(problem.design.scheme.shares_folds for problem in self.problems)

    def stacks(self, samples: int, features: int) -> bool:
        """Whether problems of this size are fitted many at a time."""
        problem = self.problems[0]
        shared_splits = self.contrast is None and (self.shares_folds or not self.permuted)
        by_samples = problem.chain.plain and not (
            self.grams or self.generalize or isinstance(problem.train, StackedFeatures)
        )
        suited = shared_splits and by_samples and load_model(self.model).stacked is not None
        return suited and problem.vectors is None and is_tiny(samples, features, self.classes, self.permuted)

    def supply(self, problem: Problem, workspace: Workspace, cell: Region) -> FoldSupply:
        """Leaving a subject out needs its features, which stored Gram matrices have summed away."""
        if not problem.chain.plain:
            return FromChain(problem, workspace, cell)
        if self.grams and "left_out" not in cell:
            return FromGrams(problem, workspace, cell, self.grams)
        return FromSamples(problem, workspace, cell)

    def rounds(self, supply: FoldSupply, which: range | None) -> Iterator[Round]:
        """The partitions of some permutations, or with None of the true labels."""
        problem = supply.problem
        scheme = problem.design.scheme
        exact = not (self.permuted and scheme.shares_folds)
        lanes_in_all = len(which or [0]) * scheme.repeats
        for repeat, served, partition in paced(
            scheme.partitions(which), lanes_in_all, lambda drawn: len(drawn[1])
        ):
            if partition.members is not None:
                supply.regroup(repeat, partition.members)
            train_labels, test_labels = supply.labellings(which, partition)
            lanes = np.arange(train_labels.shape[1]).reshape(supply.members, -1)[:, served].ravel()
            truth = Truth.pooled(
                test_labels.take(lanes, 1), problem.design.test.weights, self.classes, self.contrast
            )
            if not self.classes:
                truth = replace(truth, stimuli=problem.design.test.cases, vectors=problem.vectors)
            yield Round(
                repeat,
                lanes,
                truth,
                self._steps(supply, partition, train_labels.take(lanes, 1), truth, exact),
            )

    def training(self, problem: Problem, labels: np.ndarray, inner: Inner) -> Training:
        """What all windows share about one training set."""
        model = problem.chain.model(load_model(self.model), problem.train)
        if problem.vectors is not None:
            return VectorTraining(model, self.model.penalties, labels, problem.vectors, inner)
        return Training(model, self.model.penalties, labels, self.classes, inner)

    def _steps(
        self, supply: FoldSupply, partition: Partition, labels: np.ndarray, truth: Truth, exact: bool
    ) -> Iterator[Step]:
        weights = supply.problem.design.train.weights
        for split, lanes in self._splits(supply.problem, partition, labels):
            training_labels = labels[split.train].take(lanes, 1)
            training = self.training(
                supply.problem, training_labels, Inner(split.inner, weights[split.train])
            )
            held_out = truth.part(split.test, lanes, training_labels)
            for window, fold in enumerate(paced(supply.folds(split, exact), supply.windows)):
                yield Step(window, split, fold, training, held_out, lanes)

    def _splits(
        self, problem: Problem, partition: Partition, labels: np.ndarray
    ) -> Iterator[tuple[Split, np.ndarray]]:
        for split in problem.design.splits(partition):
            if self.contrast is None:
                yield split, np.arange(labels.shape[1])
            else:
                yield from balanced_splits(split, problem.design.train.cases, labels, self.contrast)
