"""Each subject's group or covariate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.errors import InputError, counted, listing, unknown
from megdask.numerics.welch import FEWEST_IN_GROUP
from megdask.spec.contrast import ContrastSpec
from megdask.study.names import find_column, label


def subjects_groups(spec: ContrastSpec, score: xr.DataArray, table: pd.DataFrame | None) -> pd.Series:
    """An ordered category for each subject who belongs to one of the two groups."""
    groups = _column("groups", spec.groups, score, table).map(label)
    present = sorted(set(groups))
    for level in set(spec.levels or ()) - set(present):
        raise unknown("group in 'levels'", level, present)
    if not spec.levels and len(present) != 2:
        fix = "Pick two with 'levels', or for numbers use 'covariate'." if present[2:] else "Give two."
        raise InputError(f"'groups' has {counted(len(present), 'value')}: {listing(present)}. {fix}")
    levels = spec.levels or present
    groups = groups[groups.isin(levels)].astype(pd.CategoricalDtype(levels, ordered=True))
    for level, count in groups.value_counts().items():
        if count < FEWEST_IN_GROUP:
            raise InputError(
                f"The group {level!r} has only {counted(count, 'subject')}, which cannot show how its "
                f"members vary. Each group needs at least {FEWEST_IN_GROUP}."
            )
    return groups


def subjects_covariate(spec: ContrastSpec, score: xr.DataArray, table: pd.DataFrame | None) -> pd.Series:
    given = _column("covariate", spec.covariate, score, table)
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    if len(wrong := given[~np.isfinite(numbers)]):
        raise InputError(
            f"The covariate of subject {wrong.index[0]!r} is {wrong.iloc[0]!r}, which is no number. Mend it, "
            "or compare categories with 'groups'."
        )
    if numbers.nunique() < 2:
        raise InputError(f"The covariate is {numbers.iloc[0]:g} in every subject. Give one that varies.")
    return numbers


def _column(key: str, given: Any, score: xr.DataArray, table: pd.DataFrame | None) -> pd.Series:
    if isinstance(given, Mapping):
        values = pd.Series(given, dtype=object)
    elif given in score.coords and score[given].dims == ("subject",):
        values = score[given].to_series()
    else:
        values = _from_table(key, given, table)
    values = values.reindex(score.subject.values)
    if len(lacking := values.index[values.isna()]):
        raise InputError(
            f"{key!r} has no value for {counted(len(lacking), 'subject')}: {listing(lacking)}. Give each a "
            "value, or select the others."
        )
    return values


def _from_table(key: str, name: str, table: pd.DataFrame | None) -> pd.Series:
    if table is None or table.columns.empty:
        cause = "no study was found for these scores" if table is None else "their study has none"
        raise InputError(
            f"{key!r} names the column {name!r} of the participants' table, but {cause}. Give "
            "{subject: value}, or add the table with md.update(study, participants=...)."
        )
    if (column := find_column(table.columns, name)) is None:
        raise unknown("column of the participants' table", name, table.columns)
    return table[column]
