"""A design with the features of its samples: all that one model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from megdask.design.assembly import Assembly, Pooling
from megdask.design.design import Design
from megdask.design.gathering import Side
from megdask.features.across import StackedFeatures
from megdask.features.chain import Chain
from megdask.features.measure import measure
from megdask.features.places import Space
from megdask.features.reader import Features, Reader
from megdask.fitting.confounds import Confounds
from megdask.numerics.truth import targets_of
from megdask.plan.stages import Preparation
from megdask.spec.signal import SignalKeys
from megdask.study.store import Subject


@dataclass(frozen=True)
class Problem:
    """`train` and `test` are one object where both sides have the same samples.

    Where there are `vectors`, the design's labels name their rows.
    """

    design: Design
    train: Features
    test: Features
    chain: Chain = field(default_factory=Chain)
    vectors: np.ndarray | None = None

    def with_vectors(self, table: np.ndarray) -> Self:
        """It keeps just the rows that its labels name, so that it does not depend on other subjects."""
        design = self.design
        side_bits = 1 << np.arange(len(design.labels))
        present = (design.presence & side_bits[:, None]) > 0
        used = np.unique(design.labels[present]).astype(int)
        labels = np.where(present, np.searchsorted(used, design.labels), 0)
        vectors = table if len(used) == len(table) else table[used]
        return replace(self, design=replace(design, labels=labels), vectors=vectors)

    def outputs(self, classes: int) -> int:
        """How many values a sample's decision has: one for each class, or for each part of its target."""
        return max(classes, 1) if self.vectors is None else self.vectors.shape[1]

    def at(self, place: str | None, frequency: int | None = None) -> Self:
        """The problem in one ROI or searchlight, and at one frequency."""
        train = self.train.at(place, frequency)
        test = train if self.test is self.train else self.test.at(place, frequency)
        return replace(self, train=train, test=test)

    def without(self, subject: int) -> Self:
        """The problem of a concatenation that lacks one subject."""
        train, test = (
            replace(side, readers=side.readers[:subject] + side.readers[subject + 1 :])
            for side in (self.train, self.test)
        )
        return replace(self, train=train, test=train if self.test is self.train else test)

    def between(self, first: int, second: int) -> Self:
        """The problem of two classes alone, on the same folds."""
        design = self.design.between(first, second)
        (train_rows, test_rows), members = design.feature_rows(), design.members()
        train = replace(self.train, rows=train_rows, members=members)
        test = train if self.test is self.train else replace(self.test, rows=test_rows)
        return replace(self, design=design, train=train, test=test)


def pose(
    assemblies: Sequence[Assembly],
    spec: SignalKeys,
    subjects: Mapping[str, Subject],
    sides: Sequence[Side],
    spaces: Mapping[str, Space],
    confounds: Confounds | None,
    chain: Chain,
    vectors: np.ndarray | None = None,
) -> list[tuple[Problem, list[Preparation]]]:
    """Each assembly's problem, and the preparations that it reads. Labels may name rows of `vectors`."""
    measured: dict[int, tuple[list[Preparation], Reader]] = {}  # across subjects, assemblies share poolings

    def reader(pooling: Pooling) -> Reader:
        if id(pooling) not in measured:
            subject, space = subjects[pooling.subject], spaces[pooling.subject]
            windows = replace(sides[pooling.side].windows[subject.name], origins=pooling.origins)
            preparations, plain = measure(spec, subject, pooling.trials, pooling.rows, space, windows)
            regressors = confounds.of(pooling) if confounds else None
            measured[id(pooling)] = (
                preparations,
                replace(plain, averages=pooling.averages, confounds=regressors),
            )
        return measured[id(pooling)][1]

    def problem(assembly: Assembly) -> tuple[Problem, list[Preparation]]:
        design, features = assembly.design, StackedFeatures if assembly.stacked else Features
        train_rows, test_rows = design.feature_rows()
        train = test = features(tuple(map(reader, assembly.train)), train_rows, members=design.members())
        if design.test is not design.train:
            test = features(tuple(map(reader, assembly.test)), test_rows)
        posed = Problem(design, train, test, chain)
        posed = posed if vectors is None else posed.with_vectors(vectors)
        for regressors in train.confounds():
            assert confounds is not None
            target = targets_of(posed.design.labellings(None)[0], posed.vectors)
            confounds.check_against(target[:, 0] if vectors is None else target, regressors, assembly.name)
        read = {
            each.key: each for part in (*assembly.train, *assembly.test) for each in measured[id(part)][0]
        }
        return posed, list(read.values())

    return [problem(assembly) for assembly in assemblies]
