"""Which values of a column meet a condition of `where`, and which class a tag names."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing, unknown
from megdask.spec.where import Condition
from megdask.study.names import has_tags, label


def matcher(
    name: str, condition: Condition, known: pd.Series, tagged: bool
) -> Callable[[pd.Series], pd.Series]:
    """A test of a subject's column. `known` has the column's distinct values in all subjects."""
    if not isinstance(condition, Mapping):
        wanted = _resolved(name, condition, known, tagged)
        return lambda values: _among(values, wanted)
    excluded = _resolved(name, condition["not"], known, tagged) if condition.get("not") else []
    if not {"min", "max"} & set(condition):
        return lambda values: ~_among(values, excluded)
    low, high = condition.get("min", -np.inf), condition.get("max", np.inf)
    _check_range(name, known[~_among(known, excluded)], low, high)
    return lambda values: (
        pd.to_numeric(values, errors="coerce").between(low, high) & ~_among(values, excluded)
    )


def labels_with_tags(tags: str, labels: Iterable[str]) -> list[str]:
    """A label names itself alone."""
    labels = list(labels)
    if tags in labels:
        return [tags]
    return [name for name in labels if has_tags(name, tags)]


def classes_of_labels(classes: Sequence[str], labels: Sequence[str], tagged: bool) -> dict[str, str]:
    """The class of each label that has one."""
    class_of: dict[str, str] = {}
    for name in classes:
        members = labels_with_tags(name, labels) if tagged else [name] * (name in labels)
        if not members:
            raise unknown("class", name, sorted(labels))
        for member in members:
            if class_of.setdefault(member, name) != name:
                raise InputError(
                    f"{member!r} belongs to both of the classes {class_of[member]!r} and {name!r}. Choose "
                    "tags that exclude each other, or leave it out with 'where'."
                )
    return class_of


def _resolved(name: str, wanted: list, known: pd.Series, tagged: bool) -> list:
    """The values, with labels in place of tags. Each must occur, or it is probably misspelled."""
    if not wanted:
        raise InputError(f"where.{name} lists no value. Choices: {listing(known)}.")
    resolved = []
    for value in wanted:
        if _among(known, [value]).any():
            resolved.append(value)
        elif tagged and (labels := labels_with_tags(label(value), map(label, known))):
            resolved += labels
        else:
            raise InputError(f"where.{name} matches no trial. {unknown('value', value, map(label, known))}")
    return resolved


def _among(values: pd.Series, wanted: list) -> pd.Series:
    if pd.api.types.is_bool_dtype(values):
        return values.astype(str).str.lower().isin([str(value).lower() for value in wanted])
    if pd.api.types.is_numeric_dtype(values):
        return values.isin(pd.to_numeric(pd.Series(wanted), errors="coerce").dropna())
    return values.isin([label(value) for value in wanted])


def _check_range(name: str, known: pd.Series, low: float, high: float) -> None:
    numbers = pd.to_numeric(known, errors="coerce")
    if numbers.isna().any():
        raise InputError(
            f"where.{name} is a range, but the column holds {listing(known[numbers.isna()], 3)}. List the "
            "values to keep, or leave those out with 'not'."
        )
    if not numbers.between(low, high).any():
        raise InputError(
            f"where.{name} matches no trial: its values run from {numbers.min():g} to {numbers.max():g}. "
            "Check the range and its unit."
        )
