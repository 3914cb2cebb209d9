"""Grouping by several arrays at once."""

import numpy as np
import pandas as pd


def codes(*keys: np.ndarray) -> np.ndarray:
    """One number from 0 for each combination of the keys' values, in their sorted order."""
    combined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        if len(key) and (key != key[0]).any():
            values = _ranks(key)
            combined = _ranks(combined * (values.max() + 1) + values)
    return combined


def _ranks(values: np.ndarray) -> np.ndarray:
    """Small whole numbers are counted, which is several times quicker than hashing and sorting them."""
    if values.dtype.kind == "i" and values.min() >= 0 and values.max() < 8 * len(values):
        return (np.cumsum(np.bincount(values) > 0) - 1)[values]
    return pd.factorize(values, sort=True)[0]


def same_within(values: np.ndarray, *keys: np.ndarray) -> bool:
    """Whether entries that agree in the keys have the same value."""
    groups = codes(*keys)
    return bool((values[firsts(groups)][groups] == values).all())


def firsts(groups: np.ndarray) -> np.ndarray:
    """The first entry of each group, in the groups' sorted order."""
    return np.unique(groups, return_index=True)[1]


def by_appearance(values: np.ndarray) -> np.ndarray:
    """One number from 0 for each value, in the order of their first entries."""
    return pd.factorize(values)[0]


def run_numbers(*keys: np.ndarray) -> np.ndarray:
    """A number from 0 that rises wherever one of the keys changes."""
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.append(0, np.cumsum(changes))


def most_common(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's most common value, and the lowest of several."""
    pairs = codes(groups, values)
    first = firsts(pairs)
    first = first[np.argsort(-np.bincount(pairs), kind="stable")]
    return values[first[firsts(groups[first])]]


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The entries of each group, with groups in the order of their first entries."""
    groups = by_appearance(groups)
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def sorted_names(names: np.ndarray | pd.Series) -> list[str]:
    """The distinct names, sorted as numbers if they all are."""
    distinct = pd.Series(names).drop_duplicates().sort_values()
    values = pd.to_numeric(distinct, errors="coerce")
    return list(distinct if values.isna().any() else distinct.iloc[values.argsort(kind="stable")])
