"""A design with the features of its samples: all that one model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from megdask.design.assembly import Assembly, Pooling
from megdask.design.design import Design
from megdask.design.segments import Side
from megdask.features.chain import Chain
from megdask.features.measure import measure
from megdask.features.places import Space
from megdask.features.reader import Features, Reader
from megdask.fitting.confounds import Confounds
from megdask.fitting.transforms import chain_of
from megdask.plan.stages import Preparation
from megdask.spec.decode import DecodeSpec
from megdask.study.store import Study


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
        train = replace(self.train, rows=design.train.rows)
        test = train if self.test is self.train else replace(self.test, rows=design.test.rows)
        return replace(self, design=design, train=train, test=test)


def pose(
    assembly: Assembly,
    spec: DecodeSpec,
    study: Study,
    sides: Sequence[Side],
    spaces: Mapping[str, Space],
    confounds: Confounds | None,
) -> tuple[Problem, list[Preparation]]:
    """An assembly's problem, and the preparations that it reads."""
    preparations = []

    def reader(pooling: Pooling) -> Reader:
        subject, space = study.subjects[pooling.subject], spaces[pooling.subject]
        windows = replace(sides[pooling.side].windows[subject.name], origins=pooling.origins)
        measuring, measured = measure(spec, subject, pooling.trials, pooling.rows, space, windows)
        preparations.extend(measuring)
        regressors = confounds.of(pooling) if confounds else None
        return replace(measured, averages=pooling.averages, confounds=regressors)

    design = assembly.design
    train = test = Features(tuple(map(reader, assembly.train)), design.train.rows)
    if design.test is not design.train:
        test = Features(tuple(map(reader, assembly.test)), design.test.rows)
    if confounds:
        for regressors in train.confounds():
            confounds.check_against(design.labellings(None)[0][:, 0], regressors, assembly.name)
    return Problem(design, train, test, chain_of(spec)), preparations
