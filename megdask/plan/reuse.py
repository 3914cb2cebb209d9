"""What a plan's fits are made from, so that a later run can tell which of the stored ones still hold.

A plan that says nothing depends on all its keys and on the whole study. `Reuse` narrows that down.
"""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pydantic import BaseModel


class Revision(NamedTuple):
    """A method that gives other numbers since a format version. Older results that used it are not extended.

    `what` is a clause for the user: `Revision(2, "r is now the mean over folds")`.
    """

    since: int
    what: str


@dataclass(frozen=True)
class Ingredient:
    """Some of the data behind the fits.

    Attributes
    ----------
    change
        What the user is told when its `digest` differs: "subject 07 was ingested again". It is also its name.
    at
        The cells that use it, such as `{"subject": "07"}`; by default all.
    preparations
        The keys of the preparations that no other cells read.
    """

    change: str
    digest: str
    at: Mapping[str, str] = field(default_factory=dict)
    preparations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reuse:
    """How a result may change and keep its fits.

    Attributes
    ----------
    ingredients
        All that the fits take from the study.
    choosing_keys
        The dotted keys that only choose cells or variables, or whose whole effect shows in the ingredients.
    independent
        The dimensions that may gain or lose labels, since no fit depends on which others there are.
    padded
        The dimensions whose labels are those of all cells together, with NaN where a cell lacks one.
    """

    ingredients: tuple[Ingredient, ...]
    choosing_keys: tuple[str, ...] = ()
    independent: tuple[str, ...] = ()
    padded: tuple[str, ...] = ()


def content_digest(*records: Any, without: tuple[type, ...] = ()) -> str:
    """A digest of every value in some records, at any depth, so that a new field counts unasked.

    Specs and paths are left out: keys are compared one by one, and a study may move.
    """
    total = hashlib.sha256()
    for piece in _pieces(records, (BaseModel, Path, *without)):
        total.update(piece.encode() if isinstance(piece, str) else piece)
        total.update(b"\0")
    return total.hexdigest()[:16]


def _pieces(value: Any, without: tuple[type, ...]) -> Iterator[str | bytes]:
    if isinstance(value, without):
        return
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield from (f"{value.dtype}{value.shape}", value.tobytes())
    elif isinstance(value, np.ndarray) and infer_dtype(value, skipna=False) == "string":
        yield repr(value.tolist())  # its bytes would depend on the longest text
    elif (parts := _parts(value)) is None:
        yield getattr(value, "__qualname__", None) or repr(value)
    else:
        yield "["
        for part in parts:
            yield from _pieces(part, without)
        yield "]"


def _parts(value: Any) -> Any:
    """What a record holds; None for a single value, or for code."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return [value.tolist()]
    if isinstance(value, pd.Series | pd.Index):
        return [value.to_numpy()]
    if isinstance(value, Mapping | pd.DataFrame):
        return value.items()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if hasattr(value, "__qualname__"):
        return None
    if dataclasses.is_dataclass(value):
        return [getattr(value, entry.name) for entry in dataclasses.fields(value)]
    return vars(value).items() if hasattr(value, "__dict__") else None
