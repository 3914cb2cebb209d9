"""The columns that `confounds` names, as numbers for each sample."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from megdask.design.assembly import Assembly, Pooling
from megdask.design.codes import codes
from megdask.design.selection import is_numeric, numbers, stimulus_column, texts
from megdask.design.vector_tables import category_column, numeric_column
from megdask.errors import InputError, counted, listing
from megdask.numerics.confounds import ConfoundFit
from megdask.numerics.pooling import mean_matrix
from megdask.spec.analysis import AnalysisSpec
from megdask.study.names import with_subject
from megdask.study.store import Study

_MOST_CATEGORIES = 500
_STRATUM_UNITS = 8  # stimuli or independent trials, on average
_NOTHING_LEFT = 1e-9  # of the target's variance


class Confounds:
    """A column of numbers is one regressor, and any other has one for each category.

    `poolings` are those of all subjects and sides, so that the categories are coded alike for all.
    """

    def __init__(self, names: Sequence[str], study: Study, poolings: Iterable[Pooling]) -> None:
        self.names = list(names)
        trials = defaultdict(set)
        for pooling in poolings:
            trials[pooling.subject].update(pooling.trials.tolist())
        tables = {
            subject: with_subject(study.subjects[subject].trials, subject).iloc[sorted(chosen)]
            for subject, chosen in trials.items()
        }
        regressors = [_regressors(name, list(tables.values())) for name in names]
        index = pd.MultiIndex.from_tuples(
            [(name, trial) for name, table in tables.items() for trial in table.index]
        )
        self._values = pd.DataFrame(np.hstack([values for values, _ in regressors]), index)
        described = ", ".join(f"{name!r} ({how})" for name, (_, how) in zip(names, regressors, strict=True))
        self.note = f"Regressed out of the features in each training fold: {described}."

    def of(self, pooling: Pooling) -> np.ndarray:
        """(sample, regressor): the mean over each sample's trials, as its features are."""
        values = self._values.loc[pooling.subject].loc[pooling.trials].to_numpy()
        means = mean_matrix(pooling.rows, np.arange(len(values)), np.float64) @ values
        return means if pooling.averages is None else pooling.averages @ means

    def check_against(self, target: np.ndarray, regressors: np.ndarray, where: str) -> None:
        """Refuse confounds that leave nothing of a target: class codes, or numbers in floats."""
        classes = None if target.dtype.kind == "f" else np.unique(target)
        coded = target.reshape(len(target), -1) if classes is None else target[:, None] == classes
        fit = ConfoundFit(regressors)
        left = fit.remove(fit.slopes(coded), coded, regressors).var(0).sum()
        renamed = classes is not None and any(_same_groups(target, values) for values in regressors.T)
        if renamed or left <= _NOTHING_LEFT * coded.var(0).sum():
            raise InputError(
                f"In {where}, the target follows wholly from the confounds {listing(self.names)}, so no "
                "analysis can tell it from them. Remove the confound that repeats the target."
            )


def find_confounds(
    names: Sequence[str] | None, study: Study, assemblies: Sequence[Assembly], notes: list[str]
) -> Confounds | None:
    """None without `names`. `notes` is told how each column was read."""
    if not names:
        return None
    confounds = Confounds(
        names, study, (each for assembly in assemblies for each in assembly.train + assembly.test)
    )
    notes.append(confounds.note)
    return confounds


def find_strata(
    names: Sequence[str] | None, spec: AnalysisSpec, study: Study
) -> Callable[[pd.DataFrame], np.ndarray] | None:
    """A design's `Options.strata`; None without confounds."""
    return partial(confound_strata, names, stimulus_column(spec, study)) if names else None


def confound_strata(names: Sequence[str], stimulus: str | None, table: pd.DataFrame) -> np.ndarray:
    """Numbers all subjects' trials by their categories, and by their quantile of each numeric confound.

    Labels that move within these strata keep their link to the confounds. Too many strata would keep the
    labels in place, so the quantiles are as coarse, and the categories as few, as that takes.
    """
    subjects = table["subject"].to_numpy()
    units = pd.Series(texts(table, stimulus) if stimulus else table.index).groupby(subjects).nunique()
    most, strata = units.median() / _STRATUM_UNITS, np.zeros(len(table), int)
    numeric = [name for name in names if is_numeric([table], name)]
    for name in (name for name in names if name not in numeric):
        finer = codes(strata, pd.factorize(texts(table, name))[0])
        strata = finer if finer.max() < most else strata
    for position, name in enumerate(numeric):
        room = (most / (strata.max() + 1)) ** (1 / (len(numeric) - position))
        ranks = pd.Series(numbers(table, name)).groupby(subjects).rank(pct=True).to_numpy()
        strata = codes(strata, np.ceil(ranks * max(1, int(room))).astype(int))
    return strata


def _regressors(name: str, tables: list[pd.DataFrame]) -> tuple[np.ndarray, str]:
    """(trial, regressor), and how the column was read."""
    if is_numeric(tables, name):
        values = numeric_column(name, tables).by_trial()
        return (values - values.mean()) / (values.std() or 1), "numeric"
    indicators = category_column(name, tables, _MOST_CATEGORIES).by_trial()
    return indicators, counted(indicators.shape[1], "category", "categories")


def _same_groups(classes: np.ndarray, values: np.ndarray) -> bool:
    pairs = np.column_stack([classes, values.round(9)])
    return len(np.unique(pairs, axis=0)) == len(np.unique(classes)) == len(np.unique(pairs[:, 1]))
