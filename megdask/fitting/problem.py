"""A design with the features of its samples: all that one model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from megdask.design.assembly import Assembly, Pooling
from megdask.design.design import Design
from megdask.design.segments import Side
from megdask.features.places import Space
from megdask.features.reader import Features, Reader
from megdask.features.reduce import reduce_trials
from megdask.plan.stages import Preparation
from megdask.study.store import Study


@dataclass(frozen=True)
class Problem:
    """`train` and `test` are one object where both sides have the same samples."""

    design: Design
    train: Features
    test: Features

    def at(self, place: str | None) -> Self:
        """The problem in one ROI or searchlight."""
        train = self.train.at(place)
        return replace(self, train=train, test=train if self.test is self.train else self.test.at(place))

    def between(self, first: int, second: int) -> Self:
        """The problem of two classes alone, on the same folds."""
        design = self.design.between(first, second)
        train = replace(self.train, rows=design.train.rows)
        test = train if self.test is self.train else replace(self.test, rows=design.test.rows)
        return replace(self, design=design, train=train, test=test)


def pose(
    assembly: Assembly, study: Study, sides: Sequence[Side], spaces: Mapping[str, Space]
) -> tuple[Problem, list[Preparation]]:
    """An assembly's problem, and the preparations that it reads."""
    preparations = []

    def reader(pooling: Pooling) -> Reader:
        subject, space = study.subjects[pooling.subject], spaces[pooling.subject]
        windows = replace(sides[pooling.side].windows[subject.name], origins=pooling.origins)
        preparation, reduced = reduce_trials(subject, pooling.trials, pooling.rows, space.channels, windows)
        preparations.append(preparation)
        return Reader(reduced, space, pooling.averages)

    design = assembly.design
    train = test = Features(tuple(map(reader, assembly.train)), design.train.rows)
    if design.test is not design.train:
        test = Features(tuple(map(reader, assembly.test)), design.test.rows)
    return Problem(design, train, test), preparations
