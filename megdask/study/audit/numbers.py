"""What predicts a numeric target. Cutting it into quartiles, as Cramer's V needs, would hide much."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy import special

from megdask.study.audit.advice import confounds_advice
from megdask.study.audit.attributes import RUN_COLUMNS, SIGNIFICANT, STRONG, Attributes

_FEWEST = 4


def rank_association(target: pd.Series, other: pd.Series) -> tuple[float, float]:
    """The strength and its p-value: Spearman's |rho| for numbers, and for classes Kruskal and Wallis's test.

    Its strength is the root of the share of the ranks' variance that the classes explain beyond chance.
    """
    both = target.notna() & other.notna()
    ranks, other = target[both].rank(), other[both]
    count, classes = len(ranks), other.nunique()
    if count < _FEWEST or ranks.nunique() < 2 or classes < 2:
        return np.nan, np.nan
    if other.dtype.kind in "iuf":
        rho = min(abs(ranks.corr(other.rank())), 1)
        return rho, special.betainc((count - 2) / 2, 0.5, 1 - rho**2)
    if 2 * classes > count:
        return np.nan, np.nan
    explained = ranks.groupby(other).transform("mean").var() / ranks.var()
    beyond_chance = 1 - (1 - explained) * (count - 1) / (count - classes)
    return np.sqrt(max(beyond_chance, 0)), special.chdtrc(classes - 1, (count - 1) * explained)


def number_findings(design: Attributes, target: str, named: Collection[str]) -> Iterator[str]:
    """The columns that predict the target, other than those already `named`."""
    strengths = {}
    for name in design.table.columns.difference([target, *named], sort=False):
        by_design = design.is_of_stimulus(target) and design.is_of_stimulus(name)
        rows = design.table.iloc[design.first_trials] if by_design else design.table
        is_numbering = name in (design.stimulus, *RUN_COLUMNS)
        strength, p = rank_association(
            rows[target], rows[name].astype(object) if is_numbering else rows[name]
        )
        if strength >= STRONG and (by_design or p < SIGNIFICANT):
            strengths[name] = strength
    if strengths:
        strongest = sorted(strengths, key=lambda name: -strengths[name])
        listed = ", ".join(f"{name!r} (rank correlation {strengths[name]:.2f})" for name in strongest)
        yield f"{target!r} varies with {listed}."
        yield from confounds_advice(target, strengths)
