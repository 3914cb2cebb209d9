"""A design with the features of its samples: all that one model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from megdask.design.assembly import Assembly, Pooling
from megdask.design.design import Design
from megdask.design.gathering import Side
from megdask.features.across import StackedFeatures
from megdask.features.chain import Chain
from megdask.features.measure import measure
from megdask.features.places import Space
from megdask.features.reader import Features, Reader
from megdask.fitting.confounds import Confounds
from megdask.fitting.transforms import chain_of
from megdask.plan.stages import Preparation
from megdask.spec.decode import DecodeSpec
from megdask.study.store import Subject


@dataclass(frozen=True)
class Problem:
    """`train` and `test` are one object where both sides have the same samples."""

    design: Design
    train: Features
    test: Features
    chain: Chain = field(default_factory=Chain)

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
    spec: DecodeSpec,
    subjects: Mapping[str, Subject],
    sides: Sequence[Side],
    spaces: Mapping[str, Space],
    confounds: Confounds | None,
) -> list[tuple[Problem, list[Preparation]]]:
    """Each assembly's problem, and the preparations that it reads."""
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
        if confounds:
            for regressors in train.confounds():
                confounds.check_against(design.labellings(None)[0][:, 0], regressors, assembly.name)
        read = {
            each.key: each for part in (*assembly.train, *assembly.test) for each in measured[id(part)][0]
        }
        return Problem(design, train, test, chain_of(spec)), list(read.values())

    return [problem(assembly) for assembly in assemblies]
