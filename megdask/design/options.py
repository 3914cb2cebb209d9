"""What an analysis asks of its design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from megdask.spec.design import CrossValidatedSpec, Word


class Vectors(NamedTuple):
    """Sets of (row, column) predictors, and each trial's row. A stimulus's trials should share a row."""

    sets: Sequence[np.ndarray]
    rows: np.ndarray


@dataclass(frozen=True)
class Target:
    """Where labels come from: a `column`, the columns of `words`, or `vectors`.

    Attributes
    ----------
    numeric
        Whether the labels are numbers, not classes.
    classes
        The labels or tags to keep; by default all.
    contrast
        The column with each label's rival, for `binding`.
    vectors
        Reads the chosen trials of all subjects, given as one table. The label is then the number of a row.
    required
        Further columns without which a trial is left out.
    """

    column: str | None = None
    words: Sequence[Word] | None = None
    numeric: bool = False
    classes: Sequence[str] | None = None
    contrast: str | None = None
    vectors: Callable[[pd.DataFrame], Vectors] | None = None
    required: Sequence[str] = ()

    @property
    def has_classes(self) -> bool:
        return not self.numeric and self.vectors is None


@dataclass(frozen=True)
class Options:
    """The keys that every cross-validated analysis has, and those that only some do.

    Attributes
    ----------
    test
        The keys and the target of the test side.
    inner_folds
        1 where no penalty is searched.
    strata
        Numbers the chosen trials, given as one table, by the stratum of a confound. Labels then move within
        strata, unless they must keep their order in the recording.
    """

    spec: CrossValidatedSpec
    target: Target
    test: tuple[CrossValidatedSpec, Target] | None = None
    subjects: Literal["separate", "concatenate", "across"] = "separate"
    inner_folds: int = 1
    average_groups: int | None = None
    trials_per_class: int | None = None
    strata: Callable[[pd.DataFrame], np.ndarray] | None = None

    @property
    def sides(self) -> list[tuple[CrossValidatedSpec, Target]]:
        return [(self.spec, self.target), *([self.test] if self.test else [])]

    @property
    def two_targets(self) -> bool:
        return self.test is not None and self.test[1].column != self.target.column
